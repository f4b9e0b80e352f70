from pathlib import Path

import pytest

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.transfer.specs import CollectSpec, PushSpec, parse_collect, parse_push


@pytest.mark.parametrize(
    ("text", "where", "path"),
    [
        ("/tmp/dump", "debug", "/tmp/dump"),
        ("dump", "debug", "dump"),
        ("target:/var/log/*.log", "target", "/var/log/*.log"),
        ("capture:/tmp/12:30.pcap", "capture", "/tmp/12:30.pcap"),
        ("/tmp/12:30.pcap", "debug", "/tmp/12:30.pcap"),
    ],
)
def test_collect_takes_a_place_and_a_path(text, where, path):
    assert parse_collect(text, ["capture"]) == CollectSpec(where, path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("target:", "empty"),
        ("captrue:/x", "Did you mean capture"),
        ("/tmp/../x", "without `..`"),
        ("target:x", "absolute"),
        ("/x\0", "NUL"),
        ("/x\udcff", "UTF-8"),
    ],
)
def test_a_bad_collect_says_what_is_wrong(text, words):
    with pytest.raises(UsageError) as raised:
        parse_collect(text, ["capture"])
    assert words in raised.value.message + raised.value.fix


@pytest.mark.parametrize(
    ("text", "local", "remote"),
    [
        ("./probe.sh:/tmp/x", "probe.sh", "/tmp/x"),
        ("tools/:/tmp/", "tools", "/tmp/tools"),
        ("12:30.log:/tmp/12:30", "12:30.log", "/tmp/12:30"),
        ("probe.sh:relative", "probe.sh", "relative"),
        ("~/probe.sh:/tmp/x", Path.home() / "probe.sh", "/tmp/x"),
    ],
)
def test_push_takes_a_local_and_a_remote_path(text, local, remote):
    assert parse_push(text) == PushSpec(Path(local), remote)


@pytest.mark.parametrize("text", ["probe.sh", ":/tmp/x", "probe.sh:", "a\0:/x"])
def test_a_bad_push_shows_the_form(text):
    with pytest.raises(UsageError) as raised:
        parse_push(text)
    assert "LOCAL:REMOTE" in raised.value.fix
