"""Public names, their signatures and keywords, and a program that was written against them."""

import inspect
import subprocess
import sys

import pytest

import kubectl_safedebug
from tests.compat import interface
from tests.compat.runs import new_web
from tests.support.cluster import images


def test_every_name_is_still_public_and_caught_by_the_same_except(release):
    for name, then in release.read("names.json").items():
        assert name.partition(".")[0] in kubectl_safedebug.__all__
        today = {base.__name__ for base in getattr(interface.public(name), "__mro__", ())}
        assert set(then.get("bases", [])) <= today, name


def test_every_call_that_fitted_a_signature_still_means_the_same(release):
    signatures = {name: then["parameters"] for name, then in release.read("names.json").items() if "parameters" in then}
    for name, then in signatures.items():
        function = interface.public(name)
        today = interface.parameters(function)
        in_order = [[each["name"] for each in side if each["positional"]] for side in (then, today)]
        assert in_order[1][: len(in_order[0])] == in_order[0], name

        inspect.signature(function).bind(**{each["name"]: None for each in then})
        inspect.signature(function).bind(**{each["name"]: None for each in then if "default" not in each})

        defaults = {each["name"]: each["default"] for each in then if each.get("default")}
        kept = {each["name"]: each.get("default") for each in today if each["name"] in defaults}
        assert kept.items() <= defaults.items(), name


@pytest.mark.parametrize("function", ["debug", "resume"])
def test_every_keyword_is_still_taken(release, function, offline_cli, monkeypatch):
    release.furnish(offline_cli)
    monkeypatch.chdir(offline_cli.folder)
    monkeypatch.setenv("KUBECONFIG", offline_cli.environment["KUBECONFIG"])
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    def error_of(keywords):
        with pytest.raises(kubectl_safedebug.SafedebugError) as caught, interface.public(function)("web", **keywords):
            pass
        return caught.value

    assert error_of({"never_a_keyword": 1}).code == "usage"
    for keywords in release.read("keywords.yaml")[function]:
        if "sidecars" in keywords:
            keywords["sidecars"] = [kubectl_safedebug.Sidecar(**each) for each in keywords["sidecars"]]
        error = error_of(keywords)
        assert error.code == "no-configuration", error.message


def test_a_program_still_runs(release, cli, cluster, namespace):
    web = new_web(cluster, namespace, cli)
    command = [sys.executable, release.folder / "program.py", images.busybox]
    done = subprocess.run(command, env=cli.environment, cwd=cli.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")
    web.wait_all_ended()
