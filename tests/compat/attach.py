"""What a release said to its containers: overheard once, and said again to bring new ones to the same state."""

import subprocess
from collections import defaultdict

from tests.support.waiting import wait_until

_STDIN, _STDERR = 0, 2


class Overhearing:
    """A fault for the proxy that only listens."""

    def __init__(self):
        self._streams = defaultdict(list)

    async def __call__(self, exchange):
        up, down = bytearray(), bytearray()
        self._streams[exchange.query["container"]].append((up, down))
        return await exchange.forward(_into(down), _into(up))

    def conversations(self):
        """By container: what it was told, and the verb and token of its last answer."""
        found = {}
        for container, streams in self._streams.items():
            # Attempts made before the container ran went nowhere.
            answered = [(up, down) for up, down in streams if _channel(down, _STDERR)]
            last = _channel(answered[-1][1], _STDERR).splitlines()[-1]
            told = "".join(_channel(up, _STDIN) for up, _ in answered)
            found[container] = {"told": told, "last_answer": " ".join(last.split()[:3])}
        return found


def repeat(pod, container, conversation, folder):
    heard = folder / f"{container}.heard"
    attach = ["kubectl", "--kubeconfig", pod.cluster.kubeconfig, "attach", *pod.arguments, "-c", container, "-qi"]
    with open(heard, "wb") as stderr, subprocess.Popen(attach, stdin=subprocess.PIPE, stderr=stderr) as kubectl:
        try:
            kubectl.stdin.write(conversation["told"].encode())
            kubectl.stdin.flush()
            wait_until(
                lambda: conversation["last_answer"] in heard.read_text(),
                lambda: f"the last answer of {container} after {heard.read_text()!r}",
            )
        finally:
            kubectl.kill()


def _into(buffer):
    async def note(data):
        buffer.extend(data)
        return data

    return note


def _channel(frames, number):
    """The text that one channel carried in these websocket frames."""
    text = b""
    while frames:
        binary, masked, length = frames[0] & 15 == 2, frames[1] >> 7, frames[1] & 127
        mask_at = 2 + {126: 2, 127: 8}.get(length, 0)
        length, start = int.from_bytes(frames[2:mask_at]) or length, mask_at + 4 * masked
        mask = frames[mask_at:start] or bytes(4)
        payload = bytes(byte ^ mask[index % 4] for index, byte in enumerate(frames[start : start + length]))
        if binary and payload[:1] == bytes([number]):
            text += payload[1:]
        frames = frames[start + length :]
    return text.decode()
