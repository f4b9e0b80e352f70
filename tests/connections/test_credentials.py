import base64
import http.server
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pexpect
import pytest
import yaml

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube.client import connect
from kubectl_safedebug.kube.pods import read_pod
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.model.request import Cluster
from tests.connections.probe import visit
from tests.connections.together import side_by_side
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("at_home")

LONG_AGO = "2001-01-01T00:00:00Z"


def tokens(world):
    return [seen.authorization.removeprefix("Bearer ") for seen in world.visits]


def certificate(world, name, **more):
    crt, key = ((world.keys / f"{name}.{part}").read_text() for part in ("crt", "key"))
    return {"clientCertificateData": crt, "clientKeyData": key, **more}


def test_a_plugin_runs_once_for_many_threads_even_with_little_time_left(world):
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 200))
    world.configure(user=world.plugin("sleep 0.2", {"token": "t", "expirationTimestamp": soon}))
    client = connect(Cluster())
    side_by_side({number: lambda: visit(client) for number in range(4)})
    assert (world.plugin_runs(), tokens(world)) == (1, ["t"] * 8)


def test_an_expired_certificate_is_replaced_on_open_connections_too(world):
    world.configure(user=world.plugin(status=certificate(world, "admin", expirationTimestamp=LONG_AGO)))
    visit(client := connect(Cluster()))
    world.issue(certificate(world, "alice"))
    visit(client)
    assert [seen.certificate for seen in world.visits] == ["admin", "admin", "alice", "alice"]


def test_a_rejected_token_is_renewed_for_requests_and_for_websockets(world, deadline):
    world.configure(user=world.plugin(status={"token": "1"}))
    visit(client := connect(Cluster()))
    world.issue({"token": "2"})
    world.a.accepts = lambda seen: seen.authorization == "Bearer 2"
    read_pod(client, "default", "web", deadline)
    world.issue({"token": "3"})
    world.a.accepts = lambda seen: seen.authorization == "Bearer 3"
    open_stream(client, StreamRequest("default", "web", "app", ["true"], stdin=False, tty=False), deadline).close()
    assert tokens(world) == ["1", "1", "1", "2", "2", "3"]


def test_a_token_file_that_was_replaced_is_read_again(world):
    world.configure(user={"tokenFile": world.write("token", "old")})
    client = connect(Cluster())
    world.write("token", "new")
    world.a.accepts = lambda seen: seen.authorization == "Bearer new"
    visit(client)
    assert tokens(world) == ["old", "new", "new"]


def test_a_token_that_stays_rejected_is_an_error_after_one_request(world):
    world.configure()
    world.a.accepts = lambda seen: False
    with pytest.raises(SafedebugError) as caught:
        visit(connect(Cluster()))
    assert (caught.value.code, len(world.visits)) == ("unauthorized", 1)


def test_a_plugin_that_fails_once_in_mid_session_is_tried_again(world, deadline):
    script = '[ "$(wc -l <"$0.runs")" != 2 ] || exit 1'
    world.configure(user=world.plugin(script, {"token": "t", "expirationTimestamp": LONG_AGO}))
    client = connect(Cluster())
    assert [read_pod(client, "default", "web", deadline).name for _ in range(2)] == ["web", "web"]
    assert world.plugin_runs() == 3


def test_a_slow_login_in_mid_session_is_not_cut_off_by_one_attempts_deadline(world, deadline):
    world.configure(user=world.plugin("sleep 0.5", {"token": "old", "expirationTimestamp": LONG_AGO}))
    read_pod(client := connect(Cluster()), "default", "web", deadline)
    world.issue({"token": "new"})
    with pytest.raises(DeadlineExceeded):
        read_pod(client, "default", "web", Deadline.after(0.1))
    read_pod(client, "default", "web", deadline)
    assert (world.plugin_runs(), tokens(world)) == (2, ["old", "new"])


@pytest.mark.parametrize("ending", [DeadlineExceeded, Cancelled])
def test_a_plugin_that_hangs_is_ended(world, ending):
    world.configure(user=world.plugin('echo $$ >"$0.pid"; exec sleep 1000'))
    deadline, noted = Deadline.after(2 if ending is DeadlineExceeded else None), world.folder / "plugin.pid"
    if ending is Cancelled:
        started = lambda: noted.exists() and noted.read_text()  # noqa: E731
        threading.Thread(target=lambda: wait_until(started) and deadline.cancellation.cancel()).start()
    with pytest.raises(ending):
        read_pod(connect(Cluster()), "default", "web", deadline)
    with pytest.raises(ProcessLookupError):
        os.kill(int(noted.read_text()), 0)


def test_a_client_that_is_not_interactive_keeps_its_plugin_quiet(world, capfd):
    world.configure(user=world.plugin("echo 'Open the browser' >&2"))
    visit(connect(Cluster(), interactive=False))
    assert (world.plugin_runs(), capfd.readouterr().err) == (1, "")


def test_on_a_terminal_a_plugin_may_ask_as_it_may_under_kubectl(world):
    script = 'printf "Code: " >&2; read -r code; sed -i "s/CODE/$code/" "$0.json"'
    for command in (world.kubectl_command(), world.our_command()):
        world.configure(user=world.plugin(script, {"token": "CODE"}, interactiveMode="IfAvailable"))
        child = pexpect.spawn(command[0], command[1:], env=world.environment, timeout=60)
        child.expect("Code: ")
        child.sendline("123")
        child.expect(pexpect.EOF)
        assert child.wait() == 0
        assert json.loads((world.folder / "plugin.info").read_text())["spec"] == {"interactive": True}
    assert set(tokens(world)) == {"123"}


def test_a_plugin_cannot_eat_piped_input(world):
    world.configure(user=world.plugin('cat >"$0.ate"', interactiveMode="IfAvailable"))
    subprocess.run(world.our_command(), input=b"the user's script", check=True, timeout=60)
    assert (world.folder / "plugin.ate").read_bytes() == b""


@pytest.mark.parametrize(("original", "expected"), [("/the/users", "/the/users"), (None, "unset")])
def test_in_a_bundle_a_plugin_gets_the_users_own_library_path(world, monkeypatch, original, expected):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/the/bundles")
    monkeypatch.setenv("_PYI_ARCHIVE_FILE", "/the/bundle")
    if original:
        monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", original)
    world.configure(
        user=world.plugin('echo "${LD_LIBRARY_PATH-unset}$LD_LIBRARY_PATH_ORIG$_PYI_ARCHIVE_FILE" >"$0.saw"')
    )
    visit(connect(Cluster()))
    assert (world.folder / "plugin.saw").read_text() == f"{expected}\n"


@pytest.mark.equipped("/proc")
@pytest.mark.parametrize("source", ["kubeconfig", "plugin"])
def test_a_private_key_is_in_no_file_while_in_use_or_after_sigkill(world, source):
    user = world.certificate("alice") if source == "kubeconfig" else world.plugin(status=certificate(world, "alice"))
    world.configure(user=user)
    scratch = world.folder / "scratch"
    scratch.mkdir()
    arrived, released = threading.Event(), threading.Event()
    world.a.accepts = lambda seen: arrived.set() or released.wait(60)
    environment = world.environment | {"HOME": str(scratch), "TMPDIR": str(scratch)}
    with subprocess.Popen(world.our_command(), env=environment, cwd=scratch) as process:
        assert arrived.wait(60)
        held = [str(link.readlink()) for link in Path(f"/proc/{process.pid}/fd").iterdir() if int(link.name) > 2]
        process.send_signal(signal.SIGKILL)
    released.set()
    assert world.visits[0].certificate == "alice"
    assert [target for target in held if target.startswith("/")] == []
    assert list(scratch.iterdir()) == []


def test_the_log_has_a_line_for_each_request_and_no_secret(world, caplog, deadline):
    world.configure(user={"token": "s3cret"})
    with caplog.at_level(logging.DEBUG, "kubectl_safedebug"):
        client = connect(Cluster())
        read_pod(client, "default", "web", deadline)
        open_stream(
            client, StreamRequest("default", "web", "app", ["login", "s3cret"], stdin=False, tty=False), deadline
        ).close()
    lines = [record.getMessage().split(" in ")[0] for record in caplog.records if record.levelno == logging.INFO]
    assert lines == ["GET /api/v1/namespaces/default/pods/web 200", "GET /api/v1/namespaces/default/pods/web/exec 101"]
    assert "s3cret" not in caplog.text


def id_token(seconds_left):
    return "e30." + base64.urlsafe_b64encode(b'{"exp": %d}' % (time.time() + seconds_left)).decode().strip("=") + ".x"


class TestOidc:
    @pytest.fixture
    def issuer(self, world):
        """Gives out `issuer.token`, and a new refresh token."""

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply({"token_endpoint": f"{server.url}/token"})

            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.reply({"access_token": "a", "id_token": server.token, "refresh_token": "second"})

            def reply(self, body):
                self.wfile.write(
                    b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + json.dumps(body).encode()
                )

        server = world.server("issuer")
        server.RequestHandlerClass, server.token = Handler, id_token(3600)
        return server

    def configure(self, world, issuer, token, **more):
        config = {"client-id": "c", "idp-issuer-url": issuer.url, "id-token": token, "refresh-token": "first", **more}
        return Path(world.configure(user={"auth-provider": {"name": "oidc", "config": config}}))

    def test_a_valid_token_is_used_as_it_is(self, world, issuer):
        self.configure(world, issuer, token := id_token(600))
        assert world.same().authorization == f"Bearer {token}"

    def test_an_expired_token_is_renewed_and_the_next_refresh_token_is_not_lost(self, world, issuer):
        path = self.configure(world, issuer, id_token(-60), **{"idp-certificate-authority": world.key_file("ca.crt")})
        visit(connect(Cluster()))
        assert tokens(world) == [issuer.token] * 2
        assert (
            yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]["refresh-token"] == "second"
        )

    def test_an_issuer_that_is_not_trusted_gives_no_token(self, world, issuer):
        self.configure(world, issuer, id_token(-60))
        assert "OIDC token" in world.both_refuse()
