"""What is answered with no cluster."""

import ast
import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kubectl_safedebug
from kubectl_safedebug.cli.arguments import parse
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.model.request import SUBCOMMANDS, flags_of
from tests.support.cli import PROGRAM

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("web -it", {"stdin": True, "tty": True}),
        ("web --stdin=true -t=false", {"stdin": True, "tty": False}),
        ("web --share-processes=false --share-processes", {"share-processes": True}),
        ("-n=shop web -itc app", {"namespace": "shop", "stdin": True, "tty": True, "container": "app"}),
        ("web -nshop -lapp=web -v=6", {"namespace": "shop", "selector": "app=web", "v": 6}),
        ("web --token --keep=x", {"token": "--keep=x"}),
        ("web --dry-run=server --ttl 1h30m", {"dry-run": True, "ttl": 5400}),
        ("web -- --keep=x", {}),
        ("web -it=false --keep --keep=0", {"stdin": True, "tty": False, "keep": False}),
        ("-itn=shop web --reason -t=false", {"stdin": True, "tty": True, "namespace": "shop", "reason": "-t=false"}),
        ("web -c -n=x -l=a=b --reason=--keep", {"container": "-n=x", "selector": "a=b", "reason": "--keep"}),
        ("web --env A=1,B=2 --env=C=a=1,x --dry-run=none", {"env": ("A=1", "B=2", "C=a=1,x"), "dry-run": False}),
    ],
)
def test_kubectls_spellings_are_understood(line, values):
    arguments = parse(line.split())
    assert (arguments.words, arguments.values, arguments.error) == (("web",), values, None)


def test_a_subcommand_may_follow_options_and_a_pod_may_have_its_name():
    assert parse(["-n", "shop", "list"]).subcommand == "list"
    assert [parse([word]).subcommand for word in ("pod/list", "debug")] == ["debug", "debug"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "No target"),
        ("web", "nothing to do"),
        ("web --imgae x", "Did you mean --image?"),
        ("web ls -la", "Both a name and -l"),
        ("web --image", "requires an argument"),
        ("web --timeout soon -- ls", "not a duration"),
        ("web --keep=maybe", "neither true nor false"),
        ("web --sidecar debug=x -- ls", "cannot name a sidecar"),
        ("web --sidecar a=x --sidecar a=y -- ls", "two sidecars"),
        ("web --sidecar cap=x --sidecar-ready capp=true -- ls", "Did you mean cap?"),
        ("web --direct --lease 1m -- ls", "cannot be honoured"),
        ("web --collect nobody:/x -- ls", "no container called"),
        ("web --no-target --target app -- ls", "needs a target"),
        ("web --env hunter2 -- ls", "takes NAME=VALUE"),
        ("web -- cat caf\udce9", "not UTF-8"),
        ("web --session x -- ls", "does not apply"),
        ("-l= -- ls", "would match every pod"),
        ("a b --parallel 0 -- ls", "at least 1"),
        ("web\x1b[2J -- ls", "web\\x1b[2J"),
    ],
)
def test_a_mistake_is_125_with_a_fix_and_a_report(offline_cli, line, words):
    done = offline_cli.run("--report", "report.json", *line.split())
    assert (done.code, done.out) == (125, "")
    assert words in done.err and "Fix: " in done.err
    assert not re.search("Traceback|hunter2|\x1b", done.err)
    assert json.loads((offline_cli.folder / "report.json").read_text())["error"]["code"] == "usage"


@pytest.mark.parametrize("mistake", ["--imgae x", "-Z", "--timeout soon", "--keep=maybe"])
def test_a_report_that_is_named_after_a_mistake_is_written(offline_cli, mistake):
    assert offline_cli.run("web", *mistake.split(), "--", "ls").error_code == "usage"


def test_a_report_that_cannot_be_written_or_would_overwrite_the_script_stops_the_run(offline_cli, tmp_path):
    assert "Cannot write the report" in offline_cli.run("web", "--report", "no/such/folder", "--", "ls").err
    (tmp_path / "job.yaml").write_text("version: 1")
    assert "would overwrite" in offline_cli.run("web", "--script", "job.yaml", "--report", "./job.yaml").err
    assert (tmp_path / "job.yaml").read_text() == "version: 1"


@pytest.mark.parametrize("words", [["--imgae=x"], ["--script", "-"], ["--recipe=capture", "--param=to=-"]])
def test_a_report_on_stdout_is_added_to_what_is_there_whatever_goes_wrong(offline_cli, tmp_path, words):
    (log := tmp_path / "log").write_text("earlier\n")
    with open(log, "a") as stdout:
        command = [PROGRAM, "web", "--report", "-", *words]
        subprocess.run(command, stdout=stdout, input=b"steps: []", env=offline_cli.environment, cwd=tmp_path)
    first, report = log.read_text().split("\n", 1)
    assert (first, json.loads(report)["error"]["code"]) == ("earlier", "usage") and not (tmp_path / "-").exists()


def test_a_signal_ends_a_run_that_waits_for_a_pipe(offline_cli, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    run = offline_cli.start("web", "--kubeconfig", pipe, "--", "ls")
    with open(pipe, "wb"):
        run.process.terminate()
        done = run.finish(seconds=30)
    assert (done.code, done.report["error"]["code"]) == (143, "interrupted")


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help_fits_a_screen_and_tells_how_to_see_every_option(offline_cli, subcommand):
    words = [] if subcommand == "debug" else [subcommand]
    short, whole = (offline_cli.run(*words, flag, report=False, env={"COLUMNS": 80}) for flag in ("-h", "--help-all"))
    assert (short.code, whole.code) == (0, 0)
    assert len(short.out.splitlines()) <= 60 and "--help-all" in short.out
    assert [name for name in flags_of(subcommand) if not re.search(rf"--{name}\s", whole.out)] == []


def test_help_has_examples_and_the_whole_of_it_is_grouped(offline_cli):
    short, whole = (offline_cli.run(flag, report=False).out for flag in ("--help", "--help-all"))
    assert "kubectl safedebug web" in short and "Sidecars:" in whole and "Exit codes:" in whole
    assert "--all-sessions" in offline_cli.run("stop", "--help").out


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["--nonsense"], ["web", "--lease=0", "--", "ls"]])
def test_what_needs_no_cluster_imports_nothing_slow(offline_cli, words):
    done = offline_cli.run(*words, report=False, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +([\w.]+)$", done.err, re.MULTILINE))
    assert "kubectl_safedebug.cli.arguments" in imported and not imported & {
        "kubernetes",
        "urllib3",
        "rich",
        "yaml",
        "websocket",
        "pexpect",
        "ssl",
    }


def test_every_module_imports_without_what_windows_lacks():
    modules = [each.name for each in pkgutil.walk_packages(kubectl_safedebug.__path__, "kubectl_safedebug.")]
    program = f"""
import importlib, os, signal, sys
# These choose by platform themselves.
import pexpect, rich.console, watchdog.observers, websocket, urllib3, socks, tarfile, tempfile, subprocess
sys.modules.update(dict.fromkeys(["termios", "tty", "pty", "fcntl", "pwd", "grp", "resource"]))
for name in ("SIGHUP", "SIGWINCH", "SIGKILL", "SIGPIPE", "SIGUSR1"):
    delattr(signal, name)
for name in ("getuid", "fork", "memfd_create", "O_NOFOLLOW", "O_DIRECTORY", "O_NONBLOCK", "O_CLOEXEC", "statvfs"):
    vars(os).pop(name, None)
for name in {modules}:
    importlib.import_module(name)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert len(modules) > 50 and done.returncode == 0, done.stderr


def test_every_exported_name_resolves():
    assert all(getattr(kubectl_safedebug, name).__name__ == name for name in kubectl_safedebug.__all__)


def test_every_error_code_is_in_the_docs():
    codes = set()
    for path in (ROOT / "kubectl_safedebug").rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            name = getattr(call.func, "id", "")
            place = {
                "SafedebugError": 0,
                "UsageError": 2,
                "DeadlineExceeded": 2,
                "ConnectionLost": 2,
                "Finding": 4,
                "AdmissionRefused": 0,
                "NotCollectable": 0,
            }.get(name)
            if place is not None:
                given = [*call.args[place : place + 1], *(each.value for each in call.keywords if each.arg == "code")]
                codes |= {each.value for each in given if isinstance(each, ast.Constant)}
    codes |= {kind.code for kind in ApiError.__subclasses__()}
    documented = set(re.findall(r"`([a-z-]+)`", (ROOT / "docs/errors.md").read_text()))
    assert "image-pull" in codes and codes - documented == set()


def test_both_completion_helpers_answer_as_the_command_does(offline_cli, tmp_path):
    printed = tmp_path / "kubectl_complete-safedebug"
    printed.write_text(offline_cli.run("completion", report=False).out)
    environment = offline_cli.environment | {"PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.defpath}"}
    for helper in (["sh", printed], [Path(PROGRAM).with_name(printed.name)]):
        done = subprocess.run([*helper, "--max-mem"], env=environment, capture_output=True, text=True, check=True)
        assert done.stdout.startswith("--max-memory"), done


def test_a_bug_of_ours_is_reported_as_one(tmp_path):
    program = "import kubectl_safedebug.kube.client as c, kubectl_safedebug.cli.main as m; c.resolve = None; m.main()"
    words = "web", f"--report={tmp_path / 'report'}", "--", "true"
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 125 and "A bug in kubectl-safedebug" in done.stderr and "Traceback" not in done.stderr
    assert json.loads((tmp_path / "report").read_text())["error"]["code"] == "internal"
