"""Recipes as files: their format, their shell, listing them, and what is refused with no cluster."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

import kubectl_safedebug
from kubectl_safedebug.documents.presets import SHIPPED, find_recipe
from kubectl_safedebug.plan.images import SHIPPED_IMAGES
from kubectl_safedebug.recipes.target.tools import LIBRARIES
from kubectl_safedebug.scripting.script import load_scripts
from schema.generate import FOLDER
from tests.support.cli import PROGRAM, exit_code
from tests.support.errors import failure

NAMES = ["capture", "heap", "memory", "profile", "reach", "snapshot", "threads", "until-crash"]
PACKAGE = Path(kubectl_safedebug.__file__).parent


@pytest.mark.parametrize("name", NAMES)
def test_each_meets_the_schema_names_an_image_and_passes_shellcheck(name):
    recipe = yaml.safe_load((SHIPPED / f"{name}.yaml").read_text())
    jsonschema.validate(recipe, json.loads((FOLDER / "script.schema.json").read_text()))
    assert recipe["description"] and ":" in recipe["options"]["image"]
    shellcheck = shutil.which("shellcheck", path=Path(sys.executable).parent)
    sourced = "".join(f". {PACKAGE}/recipes/target/{LIBRARIES[each]}\n" for each in recipe.get("include", []))
    for line in (step[key] for step in recipe["steps"] for key in ("run", "if", "pause-bytes") if key in step):
        words = [shellcheck, "--shell=sh", "--external-sources", "-"]
        done = subprocess.run(words, input=sourced + line, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_the_list_has_purposes_and_parameters_and_the_users_own_take_precedence(offline_cli):
    done = offline_cli.run("--list-recipes", report=False)
    assert [line.split()[0] for line in done.out.split("\n\n")[0].splitlines() if line[0] != " "] == NAMES
    assert done.code == 0 and "HOST:PORT, or an http or https URL (required)" in done.out

    (own := offline_cli.config_home / "kubectl-safedebug/recipes").mkdir(parents=True)
    (own / "heap.yml").write_text(text := 'description: "Ours \\e[2J"\nsteps: [run: ps]\n')
    (own / "broken.yaml").write_text("step: x")
    (own / "notes.txt").write_text("no recipe")
    done = offline_cli.run("--list-recipes", report=False)
    assert done.code == 125 and "broken.yaml, line 1" in done.err and "threads" in done.out and "notes" not in done.out
    assert "Ours \\x1b[2J" in done.out and str(own / "heap.yml") in done.out
    assert offline_cli.run("--list-recipes", "--recipe", "heap", report=False).out == text
    assert "would overwrite" in offline_cli.run("web", "--recipe", "heap", "--report", own / "heap.yml").err
    assert (own / "heap.yml").read_text() == text
    (own / "heap.json").write_text("{}")
    assert "two recipes called heap" in offline_cli.run("web", "--recipe", "heap").err


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--recipe thread", "Did you mean threads?"),
        ("--recipe ../recipes/heap", "For a file, use --script."),
        ("--recipe heap --script x.yaml", "Both a script and a recipe"),
        ("--recipe reach", "Parameter to is required."),
        ("--recipe capture --param second=3", "Did you mean seconds?"),
        ("--recipe capture --param seconds", "--param takes NAME=VALUE"),
        ("--recipe capture --param to=../x.pcap", "cannot name a file inside"),
        ("--recipe capture --param to=- other", "from one pod only"),
        ("--recipe capture --profile restricted", "restricted"),
        ("--recipe capture --run-as 1000", "Only root can use NET_RAW"),
        ("--capability cap_net_raw -- id", "Did you mean NET_RAW?"),
        ("--recipe threads --no-target", "needs a target"),
        ("--recipe heap --collect-to /dev/null/x", "Cannot collect into"),
        ("--param a=1 -- id", "no script to take it"),
    ],
)
def test_a_mistake_is_refused_with_no_cluster(offline_cli, words, expected):
    done = offline_cli.run("web", *words.split())
    assert done.code == 125 and expected in done.err, done


def test_packets_are_not_streamed_to_a_terminal(offline_cli):
    child = offline_cli.terminal("web", "--recipe", "capture", "--param", "to=-")
    child.expect("which is a terminal")
    assert exit_code(child) == 125


BAD_ADDRESSES = ["db", "db:0", "db:65536", "-k:80", "db:80/x", "db:80 -k", "$(id):80", "file:///etc/passwd", "db:80\n"]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *(("reach", {"to": to}) for to in BAD_ADDRESSES),
        *(("profile", {"seconds": each}) for each in ("", "0", "1.5", "3601", "1; id", "a[$(id)]", "\u0663")),
        ("threads", {"pid": "-1"}),
        ("threads", {"pid": ["1"]}),
        ("capture", {"filter": "-w /x"}),
        ("capture", {"filter": "a\0"}),
        ("capture", {"to": "-"}),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_refused_at_the_call(name, params):
    assert failure(kubectl_safedebug.recipe, name, "web", params, kubeconfig="/nowhere").code == "usage"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--recipe", "t"], ["threads", ":4"]),
        (["--recipe", "capture", "--param", ""], ["seconds=", "filter=", "to=", ":6"]),
    ],
)
def test_names_and_parameters_are_completed(offline_cli, words, expected):
    assert offline_cli.run("__complete", "web", *words, report=False).out.split() == expected


def test_a_recipe_can_be_copied_by_a_shell_into_the_folder_of_ones_own(offline_cli):
    (folder := offline_cli.config_home / "kubectl-safedebug/recipes").mkdir(parents=True)
    with open(folder / "capture.yaml", "w") as copy:
        command = [PROGRAM, "--list-recipes", "--recipe", "capture"]
        subprocess.run(command, stdout=copy, env=offline_cli.environment, check=True)
    assert (folder / "capture.yaml").read_text() == (SHIPPED / "capture.yaml").read_text()
    listed = offline_cli.run("--list-recipes", report=False)
    assert listed.code == 0 and f"Yours, in {folder / 'capture.yaml'}" in listed.out


def test_a_mirror_knows_every_image_that_a_recipe_uses():
    used = {yaml.safe_load(path.read_text())["options"]["image"] for path in SHIPPED.glob("*.yaml")}
    assert used == set(SHIPPED_IMAGES)


@pytest.mark.parametrize(("other", "file"), [("reach", "capture.pcap"), ("threads", "db:5432")])
def test_a_value_that_another_recipe_takes_too_names_no_file(other, file):
    script = load_scripts({name: find_recipe(name) for name in ("capture", other)}).with_params({"to": "db:5432"})
    assert script.steps[0].needs.saves == (file,)
