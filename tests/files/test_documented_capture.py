"""The capture in docs/files.md, as it is written there."""

import re
import shlex
from pathlib import Path

from tests.support.cluster import images

PAGE = Path(__file__).parents[2] / "docs/files.md"


def test_it_catches_a_short_exchange_on_loopback_without_net_admin(cli, pod):
    line = re.search(r"kubectl safedebug web-0 ([^`]*tcpdump[^`]*)", PAGE.read_text())[1]
    words = shlex.split(line.replace("\\\n", "").replace("nicolaka/netshoot", images.tools))
    done = cli.run(*pod.arguments, *words, "--", "wget", "-qO-", "localhost:8080/?planted")
    assert done.code == 0 and "Warning" not in done.err, done
    capture = (cli.folder / "incident/capture/tmp/net.pcap").read_bytes()
    assert b"GET /?planted" in capture and b"200 OK" in capture
    assert "NET_ADMIN" not in str(pod.ephemeral())
