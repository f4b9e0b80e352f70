"""The keys that turn a script into an answer: parameters, saved files, findings and going on after a failure."""

import errno
import json
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
import yaml

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.scripting.runner import run_steps
from kubectl_safedebug.scripting.script import load_script
from kubectl_safedebug.transfer.download.destination import SavedFile
from schema.generate import FOLDER
from tests.scripts.local_shell import LocalStage
from tests.support.errors import failure


class SavingStage(LocalStage):
    def __init__(self, folder):
        self.folder, self.events = folder, []
        self.notify = self.events.append

    def new_file(self, name, *, draft):
        return SavedFile(self.folder, name, draft=draft)

    def keep(self, file):
        return file.keep()


@pytest.fixture
def run(write, tmp_path):
    def run_script(*steps, params=None, given=None):
        script = load_script(write(json.dumps({"params": params or {}, "steps": steps}))).with_params(given or {})
        stage, results, output = SavingStage(tmp_path / "out"), [], {STDOUT: bytearray(), STDERR: bytearray()}
        show = lambda channel, data: output[channel].extend(data)  # noqa: E731
        run_steps(stage, script.steps, Deadline.after(60), stage.notify, output=show, on_result=results.append)
        files = {path.name: path.read_bytes() for path in stage.folder.rglob("*") if path.is_file()}
        passed = [result.ok for result in results]
        return SimpleNamespace(passed=passed, results=results, out=output[STDOUT], err=output[STDERR], files=files)

    return run_script


@pytest.mark.parametrize("value", ["$(touch x) `id`", "'; id; '", 'a"b\\', "two\nlines", "*", "-n", "", "é=1,b=2"])
def test_a_parameter_arrives_as_it_was_given(run, value):
    line = 'printf "%s|%s|%s" "$PARAM_MY_TEXT" "$PARAM_N" $#'
    params = {"my-text": {}, "n": {"default": "010", "min": 0}}
    done = run({"run": line, "save": "a"}, {"spawn": "test $PARAM_N = 10"}, params=params, given={"my-text": value})
    assert (done.passed, done.files) == ([True, True], {"a": f"{value}|10|0".encode()})


def test_after_on_failure_continue_later_steps_run_and_a_false_if_leaves_a_step_out(run):
    steps = [
        {"run": "false", "on-failure": "continue"},
        {"run": "echo no", "if": "false"},
        {"run": "echo yes", "if": ":"},
    ]
    done = run(*steps, {"run": "false"}, {"run": "echo never"})
    assert (done.passed, done.out) == ([False, True, False], b"yes\n")


def test_stdout_is_saved_byte_for_byte_and_replaces_nothing(run):
    first = {"run": r"printf '\377\0x'; echo note >&2", "save": "sub/a.bin", "match": "x"}
    done = run(first, {"run": "printf 2", "save": "sub/a.bin"}, {"run": ":", "save": "empty"})
    assert done.files == {"a.bin": b"\xff\0x", "a~2.bin": b"2", "empty": b""}
    assert (done.passed, done.out, done.err) == ([True] * 3, b"", b"note\n")


def test_a_failed_step_keeps_what_came_unless_that_is_nothing_or_of_no_use(run):
    on = {"on-failure": "continue"}
    done = run(
        {"run": "printf part; false", "save": "part", **on},
        {"run": "false", "save": "nothing", **on},
        {"run": ":", "save": "empty", "format": "threads", **on},
        {"run": "printf 'JAVA PROFILE 1.0.2'", "save": "cut", "format": "hprof", **on},
    )
    assert (done.passed, done.files) == ([False] * 4, {"part": b"part"})
    assert done.results[2].problem.endswith("empty is empty.") and "cut is cut short" in done.results[3].problem


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate memory")])
def test_a_file_that_could_not_be_checked_is_kept_unless_it_still_holds_secrets(run, monkeypatch, error):
    def failing(path, mode="r", *rest, real=Path.open, **more):
        if path.suffix == ".part":
            raise error
        return real(path, mode, *rest, **more)

    monkeypatch.setattr(Path, "open", failing)
    formats = ("hprof", "jfr", "jfr-profile", "flamegraph")
    done = run(*({"run": "printf data", "save": each, "format": each, "on-failure": "continue"} for each in formats))
    assert (done.passed, done.files) == ([False] * 4, {"hprof": b"data", "jfr": b"data"})
    assert "could not be checked" in done.results[0].problem and "cleared of secrets" in done.results[2].problem


def test_a_file_that_goes_to_stdout_has_it_to_itself(run):
    done = run({"run": "echo talk"}, {"run": "printf raw", "save": "$PARAM_TO"}, params={"to": {"default": "-"}})
    assert (done.out, done.err, done.files) == (b"raw", b"talk\n", {})


def test_a_secret_reaches_neither_a_saved_file_nor_a_finding(run, monkeypatch):
    monkeypatch.setenv("PASSWORD", "c0rrect-h0rse")
    saving = {"run": "printf 'disk: c0rrect-h0rse'", "save": "a", "findings": "^(?P<check>disk): (?P<message>.*)"}
    done = run({"spawn": "read word", "dialog": [{"send-env": "PASSWORD"}]}, saving)
    assert done.files == {"a": b"disk: ********"}
    assert [(each.check, each.message) for each in done.results[1].findings] == [("disk", "********")]


STEP = "\nsteps:\n- run: ps"
WRONG_SHAPE = [
    ("params: [a]" + STEP, "line 1: params must be a mapping"),
    ("params:\n  port: 8080" + STEP, "line 2: parameter port must be a mapping. Write `port: {default: VALUE}`"),
    ("params:\n  a b: {}" + STEP, "line 2: 'a b' cannot name a parameter"),
    ("params:\n  a: {defualt: 1}" + STEP, "Did you mean default?"),
    ("params:\n  a:\n    default:" + STEP, "line 3: default has no value"),
    ("params:\n  a: {min: few}" + STEP, "min is not a whole number"),
    ("include: jdk" + STEP, "include cannot be 'jdk'"),
    ("options: {recipe: heap}" + STEP, "recipe cannot be set"),
    (STEP + "\n  on-failure: go on", "line 4: on-failure cannot be 'go on'. Use one of: stop, continue"),
    (STEP + "\n  on_failure: continue", "Did you mean on-failure?"),
    (STEP + "\n  runtime: ruby", "Use one of: jvm, node, go, python"),
    (STEP + "\n  tools: [a b]", "is not the name of a program"),
    (STEP + "\n  pauses: long", "line 4: pauses: 'long' is not a duration"),
    ("steps:\n- spawn: sh\n  save: a", "'save' is not a key of `spawn`"),
]
WRONG_VALUE = [
    ("params: {a-b: {}, a_b: {}}" + STEP, "would both be $PARAM_A_B"),
    ("params: {a: {default: 9, max: 5}}" + STEP, "the default of a must be a whole number up to 5"),
    (STEP + "\n  format: pcap", "line 3: format describes a saved file"),
    (STEP + "\n  save: $PARAM_TO", "there is no such parameter"),
    (STEP + "\n  save: $HOME/a", "one $PARAM_NAME and nothing else"),
    *(
        (f"{STEP}\n  save: '{name}'", "inside the folder")
        for name in ("/a", "../a", "a/../../b", "..\\a", "C:a", "a/", "~/a", "")
    ),
]


@pytest.mark.parametrize(("text", "expected"), WRONG_SHAPE + WRONG_VALUE, ids=lambda text: text[-30:])
def test_a_mistake_is_named_with_its_line(tmp_path, text, expected):
    (tmp_path / "s.yaml").write_text(text)
    error = failure(load_script, str(tmp_path / "s.yaml"))
    assert expected in f"{error.message} {error.fix}"


def test_the_schema_flags_the_same_mistakes_of_shape():
    validator = jsonschema.Draft7Validator(json.loads((FOLDER / "script.schema.json").read_text()))
    assert [text for text, _ in WRONG_SHAPE if validator.is_valid(yaml.safe_load(text))] == []


def test_on_a_cluster_a_script_with_a_parameter_saves_goes_on_and_ends_with_1(cli, write, shared_pod):
    path = write("""
        params:
          words: {}
        steps:
          - {run: 'echo "$PARAM_WORDS"; false', save: said.txt, on-failure: continue}
          - run: echo later
        """)
    done = cli.run(*shared_pod.arguments, "--script", path, "--param", "words=a=1,b=$(id)", "--collect-to", "out")
    assert (done.code, done.out, (cli.folder / "out/said.txt").read_text()) == (1, "later\n", "a=1,b=$(id)\n"), done
    assert [file["local"] for file in done.pod["files"]] == ["out/said.txt"]
    assert "$(id)" not in json.dumps(shared_pod.read())
