"""What is refused with no cluster, and errors that cross a process's border."""

import os
import pickle

import pytest

import kubectl_safedebug as safedebug
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.kube.errors import Refused, from_answer
from kubectl_safedebug.model.request import Cluster, Request
from kubectl_safedebug.plan.status.failures import CommandNotRun


@pytest.mark.parametrize(
    "settings",
    [
        {"image": 7},
        {"timeout": "5"},
        {"timeout": None},
        {"env": ["A=1"]},
        {"env": {"A": 1}},
        {"sidecars": ["side"]},
        {"sidecars": [safedebug.Sidecar("side", None)]},
        {"mounts": [1]},
        {"keep": "no"},
        {"custom": "custom.yaml"},
        {"run_as": 1000},
        {"max_memory": ["64Mi"]},
        {"chunk_size": 1.5},
        {"notify": "print"},
        {"consent": True},
        {"cancellation": 5},
        {"contexts": ["a", "b"]},
        {"script": 7},
    ],
    ids=str,
)
def test_a_setting_of_the_wrong_type_is_a_usage_error(settings):
    with pytest.raises(safedebug.UsageError) as raised, safedebug.debug("web", kubeconfig="/nonexistent", **settings):
        pytest.fail("entered")
    assert raised.value.code == "usage"


@pytest.mark.parametrize(
    "call",
    [
        lambda: safedebug.each(None, print),
        lambda: safedebug.each([], print),
        lambda: safedebug.each("web", "print"),
        lambda: safedebug.each("web", print, parallel=0),
        lambda: safedebug.each("web", print, selector="app=web"),
        lambda: safedebug.doctor(None),
        lambda: safedebug.doctor(7),
        lambda: safedebug.stop("a b"),
        lambda: safedebug.sessions(image="x"),
    ],
)
def test_a_wrong_call_is_a_usage_error(call):
    with pytest.raises(safedebug.UsageError) as raised:
        call()
    assert raised.value.code == "usage"


@pytest.mark.parametrize(
    "error",
    [
        SafedebugError("code", "message", "fix"),
        safedebug.UsageError("message", "fix"),
        safedebug.DeadlineExceeded("message", "fix", "ttl"),
        safedebug.ConnectionLost("message", "fix"),
        safedebug.Cancelled(),
        CommandNotRun(127, "message"),
        from_answer(403, b"no").reworded(Refused, "message", "fix"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_survives_pickling(error):
    error.added = ("debug-abcde",)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), vars(copy), str(copy), copy.exit_code) == (
        type(error),
        vars(error),
        str(error),
        error.exit_code,
    )


def test_secrets_stay_out_of_a_requests_repr():
    request = Request(cluster=Cluster(token="hunter2"), env={"PASSWORD": "hunter2"})
    assert "hunter2" not in f"{request!r} {request} {request.cluster}"


@pytest.mark.parametrize(
    "words",
    [
        "--scirpt input --report input",
        "--scirpt=input --report=./input",
        "--timeout soon --script input --report input",
        "--push input:/tmp/x --report input -- ls",
        "--client-key input --report link -- ls",
        "--push input:/tmp/x --record input -- ls",
        "--script job.yaml --report input",
        "--script job.yaml --record link",
    ],
)
def test_no_input_file_is_overwritten(offline_cli, tmp_path, words):
    (tmp_path / "input").write_text("precious")
    os.link(tmp_path / "input", tmp_path / "link")
    (tmp_path / "job.yaml").write_text("steps:\n- push: input:/tmp/x")
    done = offline_cli.run("web", *words.split(), report=False)
    assert (done.code, "would overwrite" in done.err, (tmp_path / "input").read_text()) == (125, True, "precious"), done
