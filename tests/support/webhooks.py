"""Real admission webhooks. The API server cannot reach the tests, so a pod serves them."""

import base64
from pathlib import Path

from lab.keys import issue
from tests.support.cluster import images, unique
from tests.support.pods import LivePod
from tests.support.waiting import wait_until
from tests.support.webhook_server import KEYS


class WebhookServer:
    def __init__(self, cluster, namespace):
        command = ["/bin/python3", "-c", Path(__file__).with_name("webhook_server.py").read_text()]
        pod = LivePod.create(cluster, namespace, container={"image": images.python, "command": command})
        address = pod.wait(lambda found: found["status"].get("podIP"), "an address")
        (folder := cluster.folder / unique("keys")).mkdir()
        issue(folder, "ca", "CN=ca")
        issue(folder, "hook", "CN=hook", signer="ca", server_names=[f"IP:{address}"])
        keys = "".join((folder / f"hook.{end}").read_text() for end in ("crt", "key"))
        save = f"import os; print({keys!r}, file=open('{KEYS}~', 'w'), flush=True); os.rename('{KEYS}~', '{KEYS}')"
        pod.exec("/bin/python3", "-c", save)
        wait_until(lambda: b"serving" in pod.log(), lambda: f"the webhook: {pod.log()}")
        self._url, self._authority = f"https://{address}:8443", (folder / "ca.crt").read_bytes()

    def client_config(self, program):
        """`program` is Python that reads `request`, and may set `patch` or `refusal`."""
        return {"url": f"{self._url}/{program.encode().hex()}", "caBundle": base64.b64encode(self._authority).decode()}
