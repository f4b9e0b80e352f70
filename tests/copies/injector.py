"""A mutating webhook that injects a sidecar, as those of meshes do. It runs in a pod, once its keys are there."""

import base64
import json
import os
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEYS = "/dev/shm/keys.pem"


def patch_for(pod, sidecar):
    annotations, spec = pod["metadata"].get("annotations", {}), pod["spec"]
    if "mesh/status" in annotations:
        return []
    mount = {"name": "mesh", "mountPath": "/mesh"}
    first = {"name": "mesh-init", "image": sidecar["image"], "command": ["true"]}
    changed = {
        "/metadata/annotations": annotations | {"mesh/status": "injected"},
        "/spec/initContainers": [*spec.get("initContainers", []), first],
        "/spec/containers": [*spec["containers"], sidecar | {"volumeMounts": [mount]}],
        "/spec/containers/0/volumeMounts": [*spec["containers"][0].get("volumeMounts", []), mount],
        "/spec/volumes": [*spec.get("volumes", []), {"name": "mesh", "emptyDir": {}}],
    }
    return [{"op": "add", "path": path, "value": value} for path, value in changed.items()]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        patch = base64.b64encode(json.dumps(patch_for(request["object"], json.loads(sys.argv[1]))).encode()).decode()
        review["response"] = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


if __name__ == "__main__":
    while not os.path.exists(KEYS):
        time.sleep(0.1)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(KEYS)
    server = ThreadingHTTPServer(("", 8443), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
