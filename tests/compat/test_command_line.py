"""Flags, exit codes, error codes, JSON fields, scripts and presets."""

import re
from importlib.resources import files

import pytest

from tests.compat import interface
from tests.compat.release import RELEASES
from tests.compat.runs import carry_out, new_web

_SAMPLES = {"TIME": "90s", "N": "2", "LEVEL": "1", "UID[:GID]": "1:1", "K=V": "a=b"}


def each(entries):
    """Parameters `release` and `name`, for each name that `entries(release)` gives."""
    cases = [(release, name) for release in RELEASES for name in entries(release)]
    return pytest.mark.parametrize(("release", "name"), cases, ids=[f"{one.name}-{name}" for one, name in cases])


def sharing(release, name):
    """The releases that have this very run."""
    return [other for other in RELEASES if other.inputs(name) == release.inputs(name)]


def runs(*, offline):
    def names(release):
        wanted = [name for name, run in release.runs.items() if ("offline" in run) == offline]
        return [name for name in wanted if sharing(release, name)[0] == release]

    return each(names)


def lost_fields(release, name, cli):
    today = interface.fields(carry_out(release, release.runs[name], cli))
    return {field for other in sharing(release, name) for field in other.read("fields.json")[name]} - today


@each(lambda release: release.read("flags.json")["subcommands"])
def test_a_subcommand_keeps_its_flags(offline_cli, release, name):
    recorded = release.read("flags.json")
    flags, today = recorded["subcommands"][name], interface.flags(offline_cli, name)
    words = name.split()
    for flag, then in flags.items():
        assert flag in today
        assert then["short"] in (None, today[flag]["short"]), flag
        assert bool(then["value"]) == bool(today[flag]["value"]), flag
        value = recorded["choices"].get(flag, [_SAMPLES.get(then["value"], "a")])[:1] if then["value"] else []
        if flag not in ("help", "version", "report"):
            words += [f"--{flag}", *value, *([f"-{then['short']}", *value] if then["short"] else [])]

    assert offline_cli.run(*words, "--help", report=False).code == 0
    # The first unknown flag is the one that is named, so the parser knew all the others.
    refused = offline_cli.run(*words, "--never-a-flag", report=False)
    assert (refused.code, "--never-a-flag" in refused.err) == (125, True), refused


@each(lambda release: release.read("flags.json")["choices"])
def test_a_flag_keeps_its_choices(offline_cli, release, name):
    assert set(release.read("flags.json")["choices"][name]) <= set(interface.choices(offline_cli, name))


def test_every_error_code_is_still_documented_with_its_exit_code_and_still_in_the_package(release):
    codes = release.read("error-codes.json")
    source = "".join(path.read_text() for path in files("kubectl_safedebug").rglob("*.py"))
    assert dict(codes.items() - interface.error_codes().items()) == {}
    retired = re.findall(r"(?m)^\| The error `([a-z-]+)` is gone", (interface.DOCS.parent / "CHANGELOG.md").read_text())
    assert {code for code in codes if f'"{code}"' not in source} == set(retired) & codes.keys()


@each(lambda release: sorted(path.name for path in release.folder.glob("scripts/*")))
def test_a_script_is_still_valid(offline_cli, release, name):
    release.furnish(offline_cli)
    done = offline_cli.run("web", "--script", f"scripts/{name}")
    assert done.error_code == "no-configuration", done


@runs(offline=True)
def test_a_run_with_no_cluster_ends_as_it_did(offline_cli, release, name):
    assert lost_fields(release, name, offline_cli) == set()


@runs(offline=False)
def test_a_run_ends_as_it_did(cli, cluster, namespace, release, name):
    new_web(cluster, namespace, cli, limits="limits" in release.runs[name])
    assert lost_fields(release, name, cli) == set()
