"""The archive that `make krew` builds, installed by real krew and used with no Python on PATH."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import sys
import tarfile
import threading
from pathlib import Path

import pexpect
import pytest
import yaml

from kubectl_safedebug import __version__
from tests.install.programs import ROOT, bare_environment, commit_all, do_the_main_job, run
from tests.support.cluster import images, rule

pytestmark = pytest.mark.timeout(900)


class KrewUser:
    def __init__(self, home, cluster, tool):
        self.home, self.root = home, home / ".krew"
        self.environment = bare_environment(
            home, cluster.kubeconfig, self.root / "bin", kubectl=shutil.which("kubectl")
        )
        self._krew = tool("kubectl-krew")

    def krew(self, *arguments, code=0):
        """krew itself needs git."""
        path = f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}"
        environment = self.environment | {"PATH": path, "KREW_ROOT": str(self.root), "KREW_NO_UPGRADE_CHECK": "1"}
        return run(self._krew, *arguments, code=code, env=environment)

    def kubectl(self, *arguments, code=0, env=()):
        return run("kubectl", *arguments, code=code, env=self.environment | dict(env), cwd=self.home)

    def add_index(self, *manifests):
        """krew uninstalls nothing until it has an index, and with none it would fetch the central one."""
        (plugins := self.home / "index" / "plugins").mkdir(parents=True)
        (plugins.parent / "README").touch()
        for manifest in manifests:
            shutil.copy(manifest, plugins)
        commit_all(plugins.parent)
        self.krew("index", "add", "local", plugins.parent)

    def uninstall(self):
        self.krew("uninstall", "safedebug")
        assert not list(self.root.rglob("kubectl-safedebug"))
        self.kubectl("safedebug", "--version", code=1)


@pytest.fixture(scope="module")
def archive(dist):
    (found,) = dist.glob(f"kubectl-safedebug-{__version__}-*-*.tar.gz")
    return found


@pytest.fixture(scope="module")
def user(dist, archive, cluster, tool, tmp_path_factory):
    """One who installed from the manifest."""
    installed = KrewUser(tmp_path_factory.mktemp("home"), cluster, tool)
    installed.add_index()
    installed.krew("install", f"--manifest={dist / 'safedebug.yaml'}", f"--archive={archive}")
    yield installed
    installed.uninstall()


def test_the_manifest_has_the_archives_true_hash_and_a_loopback_address(dist, archive):
    spec = yaml.safe_load((dist / "safedebug.yaml").read_text())["spec"]
    (platform,) = spec["platforms"]
    assert spec["version"] == f"v{__version__}"
    assert platform["sha256"] == hashlib.sha256(archive.read_bytes()).hexdigest()
    assert platform["uri"] == f"http://127.0.0.1:8000/{archive.name}"


def test_the_archive_is_small_and_holds_plain_files_and_every_licence(archive):
    with tarfile.open(archive) as tar:
        members = tar.getmembers()
    names = {member.name for member in members}
    assert all(member.isreg() and ".." not in member.name for member in members)
    assert archive.stat().st_size < 30e6
    licensed = {name.split("/")[1] for name in names if name.startswith("licenses/")}
    assert {"python", "pyinstaller", "kubernetes", "rich", "pexpect", "watchdog", "urllib3", "pyyaml"} <= licensed
    assert "LICENSE" in names and "_internal/libgcc_s.so.1" not in names
    assert {f"_internal/{path.relative_to(ROOT)}" for path in (ROOT / "kubectl_safedebug").rglob("*.sh")} <= names


def test_it_does_the_main_job(user, shared_pod):
    do_the_main_job(shared_pod, user.environment)


def test_it_knows_the_fields_of_a_container(user, shared_pod):
    (user.home / "custom.yaml").write_text("env: [{name: A, value: 010}]\nsecurityContext: {runAsGroup: '77'}")
    words = ("safedebug", *shared_pod.arguments, "--custom=custom.yaml", "--", "sh", "-c", "echo $A; id -g")
    done = user.kubectl(*words)
    assert (done.stdout, "Warning:" in done.stderr) == ("010\n77\n", False)
    (user.home / "custom.yaml").write_text("securityContext: {runAsgroup: 77}")
    assert "Did you mean runAsGroup?" in user.kubectl(*words, code=125).stderr


def test_it_runs_a_script_with_a_dialog_and_collects(user, shared_pod):
    dialog = [{"expect": "name:"}, {"send": "krew"}, {"expect": "hello krew"}]
    steps = [
        {"spawn": 'printf name:; read -r name; echo "hello $name" | tee /tmp/greeting', "dialog": dialog},
        {"run": "ln -s greeting /tmp/link"},
        {"collect": "/tmp"},
    ]
    (user.home / "script.yaml").write_text(yaml.safe_dump({"version": 1, "steps": steps}))
    user.kubectl("safedebug", *shared_pod.arguments, "--script=script.yaml", "--collect-to=out", "--record=run.cast")
    assert (user.home / "out/debug/tmp/link").read_text() == "hello krew\n"


def test_it_pushes_and_watches_on_a_terminal_with_its_own_python(user, shared_pod):
    (user.home / "näme").write_text("first-version\n")
    show = "until grep second /tmp/file; do cat /tmp/file; sleep 0.2; done"
    words = ["safedebug", *shared_pod.arguments, "--push", "näme:/tmp/file", "--watch", "--", "sh", "-c", show]
    environment = user.environment | {"TERM": "xterm-256color"}
    with pexpect.spawn("kubectl", words, cwd=user.home, env=environment, timeout=60) as child:
        child.expect("first-version")
        if sys.platform == "linux":
            mapped = [line.split()[-1] for line in Path(f"/proc/{child.pid}/maps").read_text().splitlines()]
            pythons = [path for path in mapped if "python3" in path]
            assert pythons and all(Path(path).is_relative_to(user.root) for path in pythons)
        (user.home / "näme").write_text("second-version\n")
        child.expect("second-version")
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0


def test_subcommands_that_are_loaded_by_name_are_in_the_bundle(user, shared_pod):
    assert json.loads(user.kubectl("safedebug", "doctor", *shared_pod.arguments, "-o", "json").stdout)
    user.kubectl("safedebug", "list", *shared_pod.arguments)
    user.kubectl("safedebug", "repair", *shared_pod.arguments)
    assert yaml.safe_load(
        user.kubectl("safedebug", *shared_pod.arguments, "--dry-run", "-o", "yaml", "--", "id").stdout
    )
    assert "kubectl safedebug" in user.kubectl("safedebug", "-h").stdout
    briefly = ("--recipe", "until-crash", "--param", "seconds=1", "--image", images.busybox)
    assert "memory_bytes: from" in user.kubectl("safedebug", *shared_pod.arguments, *briefly).stdout


def test_following_the_caveats_gives_completion(user, dist):
    caveats = yaml.safe_load((dist / "safedebug.yaml").read_text())["spec"]["caveats"]
    commands = "\n".join(line for line in caveats.splitlines() if line.startswith("  "))
    path = f"{user.environment['PATH']}:{user.home}/.local/bin"
    run("/bin/sh", "-ec", commands, env=user.environment | {"PATH": f"{path}:{os.defpath}"})
    offered = user.kubectl("__complete", "safedebug", "--profile", "net", env={"PATH": path})
    assert offered.stdout.split() == ["netadmin", ":4"]


@pytest.mark.parametrize("own", [{}, {"LD_LIBRARY_PATH": "/opt/mine", "VIRTUAL_ENV": "/opt/env"}], ids=["unset", "set"])
def test_a_credential_plugin_gets_the_users_own_environment(user, cluster, module_namespace, tmp_path, own):
    token = cluster.create_user(module_namespace, [rule("pods", "list")], ())
    version = "client.authentication.k8s.io/v1"
    (tmp_path / "answer").write_text(
        json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
    )
    line = f'{shutil.which("env")} -0 >"$0/seen"; {shutil.which("cat")} "$0/answer"'
    plugin = {
        "apiVersion": version,
        "interactiveMode": "Never",
        "command": "/bin/sh",
        "args": ["-c", line, str(tmp_path)],
    }
    given = own | {"LANG": "C.UTF-8", "KUBECONFIG": str(cluster.write_kubeconfig(user={"exec": plugin}))}
    user.kubectl("safedebug", "list", "-n", module_namespace, env=given)
    seen = dict(item.split("=", 1) for item in (tmp_path / "seen").read_text().split("\0") if item)
    from_the_shell = ("PWD", "SHLVL", "_", "KUBERNETES_EXEC_INFO", "KUBECTL_PATH")
    assert {name: value for name, value in seen.items() if name not in from_the_shell} == user.environment | given


def test_it_installs_through_a_git_index_from_a_served_archive(archive, cluster, tool, shared_pod, tmp_path):
    user, served = KrewUser(tmp_path, cluster, tool), tmp_path / "served"
    served.mkdir()
    shutil.copy(archive, served)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            run(sys.executable, "-m", "krew", "--manifest-only", "--dist", served, "--url", url, cwd=ROOT)
            user.add_index(served / "safedebug.yaml")
            user.krew("install", "local/safedebug")
        finally:
            server.shutdown()
    do_the_main_job(shared_pod, user.environment)
    user.uninstall()
