"""A sample pod in a namespace of its own, and the main job on it. The demo and the README's picture share these."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lab.images import IMAGES, variable

MEMORY_LIMIT = "256Mi"


def image(name: str) -> str:
    return os.environ.get(variable(name), IMAGES[name])


def main_job(sidecar_image: str) -> list[list[str]]:
    """The command line, in the pieces that are shown one to a line."""
    return [
        ["kubectl", "safedebug", "web", "--sidecar", f"probe={sidecar_image}", "--collect", "probe:/tmp/probe.log"],
        ["--sidecar-command", "probe=while sleep 1; do wget -qO- localhost:8080; done >/tmp/probe.log"],
        ["--sidecar-ready", "probe=test -s /tmp/probe.log"],
    ]


@contextmanager
def sample_pod(folder: str) -> Iterator[dict[str, str]]:
    """Yields an environment in which `web` runs. Only the cluster that was named is used, never the current context."""
    named = os.environ.get("SAFEDEBUG_TEST_KUBECONFIG") or sys.exit("Run this through make, which starts a cluster.")
    namespace = f"safedebug-demo-{secrets.token_hex(3)}"
    kubeconfig = os.path.join(folder, "kubeconfig")
    environment = os.environ | {
        "KUBECONFIG": kubeconfig,
        "KUBECACHEDIR": os.path.join(folder, "cache"),
        "XDG_CONFIG_HOME": folder,
        "KUBECTL_SAFEDEBUG_IMAGE": image("busybox"),
    }

    def kubectl(*words: str) -> bytes:
        try:
            done = subprocess.run(["kubectl", *words], env=environment, capture_output=True)
        except FileNotFoundError:
            sys.exit("kubectl is not on PATH.")
        return done.stdout if done.returncode == 0 else sys.exit(done.stderr.decode().strip())

    with open(kubeconfig, "wb") as copy:
        copy.write(kubectl("--kubeconfig", named, "config", "view", "--minify", "--flatten", "--raw"))
    kubectl("config", "set-context", "--current", "--namespace", namespace)
    kubectl("create", "namespace", namespace)
    try:
        kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
        resources = {"limits": {"memory": MEMORY_LIMIT}, "requests": {"memory": "16Mi"}}
        spec = {"terminationGracePeriodSeconds": 1, "containers": [{"name": "web", "resources": resources}]}
        overrides = ["--override-type=strategic", "--overrides", json.dumps({"spec": spec})]
        kubectl("run", "web", "--image", image("distroless"), *overrides)
        kubectl("wait", "--for=condition=Ready", "pod/web", "--timeout=120s")
        yield environment
    finally:
        kubectl("delete", "namespace", namespace, "--wait=false")
