"""A user's program, which uses every documented member. It needs a pod `web`, and prints `done`."""

import hashlib
import os
import sys
from pathlib import Path

import kubectl_safedebug
from kubectl_safedebug import (
    Cancellation,
    Cancelled,
    Caution,
    CollectedFile,
    DeadlineExceeded,
    Notice,
    Result,
    SafedebugError,
    Session,
    Sidecar,
    UsageError,
)

image, events = sys.argv[1], []


def raised(kind, function):
    try:
        function()
    except kind as error:
        assert isinstance(error, SafedebugError) and error.message and error.fix
        return error
    raise AssertionError(f"no {kind.__name__}")


def enter(target, **settings):
    with kubectl_safedebug.debug(target, image=image, **settings):
        pass


probe = Sidecar("probe", image, command="echo up >/tmp/up; sleep 600", ready="test -s /tmp/up")
settings = {"image": image, "sidecars": [probe], "keep": True, "notify": events.append, "consent": lambda harm: False}
with kubectl_safedebug.debug("web", **settings) as session:
    assert isinstance(session, Session) and session.pod == "web" and session.namespace
    assert (session.host.state, session.host.pod, list(session.host.differences)) == ("not-virtual", None, [])

    result = session.run("cat; echo complaint >&2; exit 3", input=b"typed")
    assert isinstance(result, Result)
    assert (result.exit_code, result.stdout, result.stderr) == (3, b"typed", b"complaint\n")
    assert session.run(["cat", "/tmp/up"], container="probe", timeout=60).stdout == b"up\n"
    assert raised(DeadlineExceeded, lambda: session.run("sleep 600", timeout=1)).code == "command-timeout"

    child = session.spawn("sh", container="debug", timeout=60, encoding="utf-8", dimensions=(30, 90))
    child.sendline("echo $((6 * 7)) $(stty size)")
    child.expect("42 30 90")
    child.close()

    Path("note").write_text("pushed")
    session.push("note:/tmp/note", container="probe")
    (file,) = session.collect("probe:/tmp/note", to="out")
    assert isinstance(file, CollectedFile) and os.path.samefile(file.local, "out/probe/tmp/note")
    assert (file.remote, file.bytes, file.sha256) == ("/tmp/note", 6, hashlib.sha256(b"pushed").hexdigest())

with kubectl_safedebug.resume("web", session.id) as again:
    assert (again.id, again.run("cat /tmp/note", container="probe").stdout) == (session.id, b"pushed")
    again.close()

texts = [event.text for event in events if isinstance(event, Notice | Caution)]
assert texts and all(isinstance(text, str) for text in texts)

absent = raised(SafedebugError, lambda: enter("absent"))
assert (absent.code, list(absent.added)) == ("no-such-pod", [])
assert raised(UsageError, lambda: enter("web", profile="absent")).code == "usage"
cancellation = Cancellation()
cancellation.cancel()
assert raised(Cancelled, lambda: enter("web", cancellation=cancellation)).code == "interrupted"
print("done")
