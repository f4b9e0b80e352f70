"""What `kubectl exec web -- true` does, through our cluster layer: one request and one websocket."""

import json
import sys

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.kube.client import connect
from kubectl_safedebug.kube.pods import read_pod
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.model.request import Cluster


def visit(client):
    deadline = Deadline.after(30)
    read_pod(client, client.namespace, "web", deadline, retry=False)
    stream = open_stream(
        client, StreamRequest(client.namespace, "web", "app", ["true"], stdin=False, tty=False), deadline
    )
    assert (stream.read(deadline), stream.exit_code) == (None, 0)


if __name__ == "__main__":
    try:
        visit(connect(Cluster(**json.loads(sys.argv[1]))))
    except SafedebugError as error:
        print(f"{error.code}: {error.message} {error.fix}", file=sys.stderr)
        sys.exit(error.exit_code)
