"""A user's machine with kubeconfigs and recording servers, in which kubectl and we are run in turn."""

import base64
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from tests.connections.recording import Proxy, Recorder, server_tls

_FLAG_NAMES = {"as_user": "as", "as_groups": "as-group"}
_PLUGIN = """#!/bin/sh
echo run >>"$0.runs"
printf %s "$KUBERNETES_EXEC_INFO" >"$0.info"
{script}
cat "$0.json"
"""


@dataclass
class Outcome:
    code: int
    err: str
    visits: set


def command_line(flags):
    """Cluster's fields as the flags that kubectl and our command share."""
    return [
        f"--{_FLAG_NAMES.get(name, name.replace('_', '-'))}" + ("" if each is True else f"={each}")
        for name, value in flags.items()
        for each in (value if isinstance(value, list) else [value])
    ]


class World:
    def __init__(self, folder, keys):
        self.folder, self.keys = folder, keys
        self.visits, self._routes, self._servers = [], {}, []
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "config")}
        self.environment |= {name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")}
        self.a = self.server("a")

    def server(self, name, certificate="api"):
        tls = server_tls(self.keys, certificate) if certificate else None
        self._servers.append(Recorder(name, tls, self.visits, self._routes))
        return self._servers[-1]

    def proxy(self, scheme="http"):
        self._servers.append(Proxy(scheme, server_tls(self.keys) if scheme == "https" else None, self._routes))
        return self._servers[-1]

    def close(self):
        for server in self._servers:
            server.close()

    def key_file(self, name):
        return str(self.keys / name)

    def key_data(self, name):
        return base64.b64encode((self.keys / name).read_bytes()).decode()

    def certificate(self, name):
        return {
            "client-certificate-data": self.key_data(f"{name}.crt"),
            "client-key-data": self.key_data(f"{name}.key"),
        }

    def document(self, name="main", *, cluster=None, user=None, context=None):
        """A kubeconfig for server `a`. The cluster's fields are added to that; None removes one."""
        fields = {"server": self.a.url, "certificate-authority-data": self.key_data("ca.crt")} | (cluster or {})
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": {key: value for key, value in fields.items() if value is not None}}],
            "users": [{"name": name, "user": {"token": f"{name}-token"} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name} | (context or {})}],
        }

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return str(path)

    def configure(self, **parts):
        return self.write("config", self.document(**parts))

    def plugin(self, script="", status=None, *, name="plugin", **fields):
        """A kubeconfig user. The plugin runs `script`, then prints NAME.json; it notes NAME.runs and NAME.info."""
        Path(path := self.write(name, _PLUGIN.format(script=script))).chmod(0o700)
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": path, "interactiveMode": "Never"} | fields
        self.issue(status or {"token": "from-plugin"}, name, plugin["apiVersion"])
        return {"exec": {key: value for key, value in plugin.items() if value is not None}}

    def issue(self, status, name="plugin", version="client.authentication.k8s.io/v1"):
        self.write(f"{name}.json", json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))

    def plugin_runs(self):
        path = self.folder / "plugin.runs"
        return len(path.read_text().split()) if path.exists() else 0

    def kubectl_command(self, **flags):
        return ["kubectl", *command_line(flags), "exec", "web", "--", "true"]

    def our_command(self, **flags):
        return [sys.executable, str(Path(__file__).with_name("probe.py")), json.dumps(flags)]

    def run(self, command, env=None, within=()):
        """`within` is a command that sets the scene and then runs its arguments."""
        self.visits.clear()
        environment = {name: value for name, value in (self.environment | (env or {})).items() if value is not None}
        done = subprocess.run(
            [*within, *command], env=environment, cwd=self.folder, input="", capture_output=True, text=True, timeout=90
        )
        return Outcome(done.returncode, done.stderr, set(self.visits))

    def both(self, env=None, within=(), **flags):
        return (self.run(command(**flags), env, within) for command in (self.kubectl_command, self.our_command))

    def same(self, env=None, within=(), **flags):
        """Both succeed, and the server cannot tell their request or their websocket apart. Returns the request."""
        theirs, ours = self.both(env, within, **flags)
        assert theirs.code == 0, theirs.err
        assert ours.code == 0, ours.err
        assert ours.visits == theirs.visits
        (request,) = (visit for visit in ours.visits if not visit.websocket)
        assert ours.visits == {request, replace(request, websocket=True)}
        return request

    def both_refuse(self, env=None, **flags):
        """Neither asks the server about a pod. Returns our message."""
        theirs, ours = self.both(env, **flags)
        assert (theirs.code != 0, theirs.visits) == (True, set()), theirs.err
        assert (ours.code, ours.visits) == (125, set()), ours.err
        return ours.err
