"""The parts of a release that need no build."""

import hashlib
import os
import sys
import tarfile
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from krew import BuildError
from krew.archive import PLATFORMS, archive_name, pack
from krew.portability import require_glibc
from tests.install.programs import ROOT, run


def merge(folder, *more, code=0):
    return run(sys.executable, "-m", "krew", "--manifest-only", "--dist", folder, *more, code=code, cwd=ROOT)


def test_four_archives_merge_into_one_manifest(tmp_path):
    for platform in PLATFORMS:
        (tmp_path / archive_name(*platform)).write_text(str(platform))
    (tmp_path / "kubectl-safedebug-0.0.0-linux-amd64.tar.gz").write_text("of an older version")
    merge(tmp_path, "--url", "https://files.example/v1/", "--homepage", "https://home.example")
    spec = yaml.safe_load((tmp_path / "safedebug.yaml").read_text())["spec"]
    assert spec["homepage"] == "https://home.example" and len(spec["shortDescription"]) <= 50
    assert spec["platforms"] == [
        {
            "selector": {"matchLabels": {"os": system, "arch": arch}},
            "uri": f"https://files.example/v1/{archive_name(system, arch)}",
            "sha256": hashlib.sha256(str((system, arch)).encode()).hexdigest(),
            "bin": "kubectl-safedebug",
        }
        for system, arch in PLATFORMS
    ]


@pytest.mark.parametrize(("more", "words"), [((), "no archive"), (("--url", "file:///dist"), "not an http")])
def test_no_manifest_is_written_that_krew_could_not_use(tmp_path, more, words):
    assert words in merge(tmp_path, *more, code=1).stderr
    assert os.listdir(tmp_path) == []


def test_links_become_copies_in_the_archive(tmp_path):
    (tmp_path / "in/lib").mkdir(parents=True)
    (tmp_path / "in/lib/real").write_text("content")
    (tmp_path / "in/soft").symlink_to("lib/real")
    (tmp_path / "in/current").symlink_to("lib")
    os.link(tmp_path / "in/lib/real", tmp_path / "in/hard")
    pack(tmp_path / "in", tmp_path / "out.tar.gz")
    with tarfile.open(tmp_path / "out.tar.gz") as tar:
        found = {member.name: member.isreg() and tar.extractfile(member).read() for member in tar}
    assert found == dict.fromkeys(["current/real", "hard", "lib/real", "soft"], b"content")


def test_a_library_that_needs_a_newer_glibc_fails_the_release(tmp_path):
    (tmp_path / "libnew.so").write_bytes(b"\x7fELF\0GLIBC_2.2.5\0GLIBC_2.34\0")
    require_glibc(tmp_path, "2.34")
    with pytest.raises(BuildError, match=r"libnew\.so \(2\.34\)"):
        require_glibc(tmp_path, "2.17")


def test_every_dependency_is_pinned_within_its_declared_range():
    lines = (ROOT / "krew/requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if line and not line.startswith("#")]
    assert all(str(pin.specifier).startswith("==") for pin in pins)
    versions = {pin.name: str(pin.specifier)[2:] for pin in pins}
    for wanted in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert versions[wanted.name] in wanted.specifier


def test_the_workflows_pass_actionlint(tool):
    scripts = os.path.dirname(sys.executable)
    environment = os.environ | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
    assert run(tool("actionlint"), *ROOT.glob(".github/workflows/*.yml"), cwd=ROOT, env=environment).stdout == ""
