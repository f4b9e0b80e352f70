"""Pods with real runtimes, and readers of the recipes' files that share no code with the product."""

import struct
from pathlib import Path

from tests.support.cluster import images
from tests.support.pods import RESTRICTED, LivePod
from tests.support.waiting import PATIENCE, wait_until

JAVA = ["/jre/bin/java", "-Xmx64m", "-cp", "/app", "Shop"]
TOOLS = ("--image", images.tools)
SHARED = {"name": "shared", "mountPath": "/shared"}


def limits(memory="256Mi", cpu="1"):
    return {"limits": {"memory": memory, "cpu": cpu, "ephemeral-storage": "100Mi"}, "requests": {"cpu": "100m"}}


def logged(pod, text):
    wait_until(lambda: text in pod.log(), lambda: f"{text} in {pod.log()}", 120)
    return pod


def python_app(cluster, namespace, name, says, container=None, **spec):
    """One of apps/, once it `says` that it is ready."""
    program = Path(__file__).with_name("apps").joinpath(name).read_text()
    app = {"image": images.python, "command": ["python3", "-c", program], **(container or {})}
    return logged(LivePod.create(cluster, namespace, container=app, **spec), says)


def ready(pod):
    pod.wait(lambda _: pod.statuses()["app"]["ready"], "the application to be ready", 120)
    return pod


def server(cluster, namespace, image, container=None, **spec):
    """Ready once it listens, and with probes that allow a long pause."""
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 90 * PATIENCE}
    app = {"image": image, "readinessProbe": probe, "resources": limits(), **(container or {})}
    return ready(LivePod.create(cluster, namespace, container=app, **spec))


def below_a_shell(cluster, namespace, image, command, line='"$@"; exit', **container):
    """Under Pod Security `restricted`. /shared also gets dash and bash, each as `sh` in a folder of its own."""
    copy = {"volumeMounts": [SHARED], "securityContext": RESTRICTED, "resources": limits()}
    shells = "cd /shared; mkdir dash bash; cp /bin/dash dash/sh; cp /bin/bash bash/sh; cp /lib/*/libtinfo* . || :"
    shells += "; cp /usr/lib/*/libtinfo* . || :"
    app = {
        "command": ["/shared/busybox", "sh", "-c", line, "sh", *command],
        "ports": [{"containerPort": 8080}],
        "volumeMounts": [SHARED],
        # As most images leave it: only a scout can tell the group.
        "securityContext": RESTRICTED,
        **container,
    }
    init = [
        {"name": "busybox", "image": images.busybox, "command": ["cp", "/bin/busybox", "/shared"], **copy},
        {"name": "shells", "image": images.debian, "command": ["sh", "-c", shells], **copy},
    ]
    return server(cluster, namespace, image, app, initContainers=init, volumes=[{"name": "shared", "emptyDir": {}}])


def hprof_records(data):
    """The tag and the whole of each record."""
    assert data.startswith(b"JAVA PROFILE 1.0.2\0")
    at, records = 31, []
    while at < len(data):
        tag, _, length = struct.unpack_from(">BII", data, at)
        records.append((tag, data[at : at + 9 + length]))
        at += 9 + length
    assert at == len(data)
    return records
