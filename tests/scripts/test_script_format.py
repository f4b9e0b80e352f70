import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.request import OPTIONS, Request, Sidecar
from kubectl_safedebug.scripting.dialog import Send
from kubectl_safedebug.scripting.script import load_script
from kubectl_safedebug.session.checks import check_locally
from schema.generate import FOLDER, KEYWORDS_FILE, keywords, schemas

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
EVERYTHING = """
version: 1
options:
  image: nicolaka/netshoot
  keep: yes
  lease: 1m30s
  parallel: 3
  sidecar: [capture=nicolaka/netshoot]
  env: {MODE: 010}
  collect: capture:/tmp/net.pcap
steps:
  - name: the app answers
    run: true
    exit: [0, 7]
    match: '"ok"'
    timeout: 10
  - run: ls
    in: capture
    exit: any
  - spawn: redis-cli
    dialog:
      - expect: '> $'
        timeout: 2s
      - send: no
      - send: ''
      - send-env: PASSWORD
  - push: ./probe.sh:/tmp/probe.sh
  - collect: target:/var/log/app.log
"""


def schema_accepts(text, name="script.schema.json"):
    return jsonschema.Draft7Validator(json.loads((FOLDER / name).read_text())).is_valid(yaml.safe_load(text))


def test_every_part_of_the_format_is_read(write):
    script = load_script(write(EVERYTHING))
    assert script.options == {
        "image": "nicolaka/netshoot",
        "keep": True,
        "lease": 90,
        "parallel": 3,
        "sidecar": ("capture=nicolaka/netshoot",),
        "env": ("MODE=010",),
        "collect": ("capture:/tmp/net.pcap",),
    }
    first, second, dialog, *_ = script.steps
    assert (first.name, first.command, first.exits, first.timeout) == ("the app answers", "true", (0, 7), 10)
    assert first.origin.endswith("script.yaml, line 11")
    assert (second.name, second.where, second.exits) == ("ls", "capture", None)
    assert (dialog.turns[0].timeout, *dialog.turns[1:3], dialog.turns[3].variable) == (
        2,
        Send("no"),
        Send(""),
        "PASSWORD",
    )
    needs = Needs.of(Request(script=script))
    assert (needs.pushes, needs.collects) == (("./probe.sh:/tmp/probe.sh",), ("target:/var/log/app.log",))
    assert schema_accepts(EVERYTHING)


WRONG_SHAPE = [
    ("step:\n- run: ps", "line 1: 'step' is not a key of a script. Did you mean steps?"),
    ("steps:\n- run: ps\n  timout: 1s", "line 3: 'timout' is not a key of a step. Did you mean timeout?"),
    ("steps:\n- RUN: ps", "Did you mean run?"),
    ("options:\n  imgae: x", "line 2: 'imgae' is not a key of a script's options. Did you mean image?"),
    ("options:\n  --image: x", "Did you mean image?"),
    ("options:\n  lease: soon", "line 2: lease: 'soon' is not a duration"),
    ("options:\n  profile: root", "line 2: profile: 'root' is not one of auto"),
    ("options:\n  image: [a, b]", "line 2: image must be text"),
    ("options:\n  env:\n  - A", "line 3: this item of env has no `=`"),
    ("options:\n  script: other.yaml", "line 2: script cannot be set"),
    ("version: 2\nsteps:\n- run: ps", "line 1: version '2' is not known"),
    ("steps: []", "line 1: the script has no steps"),
    ("steps:\n  run: ps", "line 2: steps must be a list"),
    ("steps:\n- ps", "line 2: a step must be a mapping"),
    ("steps:\n- name: x", "line 2: a step has nothing to do"),
    ("steps:\n- run: a\n  spawn: b", "line 3: a step has both run and spawn"),
    ("steps:\n- run: [ -f /x ]", "line 2: run must be text, and this is a list. Put text in single quotes"),
    ("steps:\n- run: a\n  exit: 256", "line 3: exit is not an exit code"),
    ("steps:\n- run: a\n  exit: []", "line 3: exit is not an exit code"),
    ("steps:\n- push: a:/b\n  in: c", "line 3: 'in' is not a key of `push`"),
    ("steps:\n- spawn: a\n  dialog:\n  - expect: # \n", "line 4: expect has no value"),
    ("steps:\n- spawn: a\n  dialog:\n  - send:\n", "For an empty line, write `send: ''`"),
    ("steps:\n- spawn: a\n  dialog:\n  - expect: x\n    send: y", "line 5: a dialog's item has both expect and send"),
    ("steps:\n- spawn: a\n  dialog:\n  - send-env: $PW", "line 4: send-env takes the name of a variable"),
]
WRONG_VALUE = [
    ("steps:\n- run: a\n  match: a{100000000}", "a repeat count must be below 10000"),
    ("steps:\n- run: a\n  match: '('", "line 3: match is not a regular expression"),
    ("steps:\n- run: a\n  match: ''", "line 3: match is empty"),
    ("steps:\n- run: a\n  timeout: 0", "line 3: timeout must be more than 0"),
    ('steps:\n- run: "a\\0"', "line 2: run holds a NUL"),
    (f"steps:\n- run: {'x' * 40_000}", "line 2: run is longer than 32 KiB"),
    ("options:\n  sidecar-command:\n  - a=echo b: c", "line 3: sidecar-command must be text"),
]


def refusal(function, *arguments):
    with pytest.raises(UsageError) as caught:
        function(*arguments)
    return f"{caught.value.message} {caught.value.fix}"


@pytest.mark.parametrize(("text", "expected"), WRONG_SHAPE + WRONG_VALUE, ids=lambda text: text[:40])
def test_a_mistake_is_named_with_its_line(write, text, expected):
    assert expected in refusal(load_script, write(text))


@pytest.mark.parametrize("text", [text for text, _ in WRONG_SHAPE])
def test_the_schema_flags_the_same_mistakes_of_shape(text):
    assert not schema_accepts(text)


@pytest.mark.parametrize(
    "name",
    ["replace", *(name for name, each in OPTIONS.items() if each.group in ("Cluster", "Virtual cluster", "Consent"))],
)
def test_a_script_may_not_choose_the_cluster_or_give_consent(write, name):
    text = f"options:\n  {name}: true\nsteps:\n- run: ps"
    assert f"line 2: {name} cannot be set in a script's options" in refusal(load_script, write(text))
    assert not schema_accepts(text)


SIDECARS = (Sidecar("capture", "x"), Sidecar("bare", "x", direct=True))


@pytest.mark.parametrize(
    ("step", "options", "expected"),
    [
        ("{run: ps, in: captur}", {}, "line 2: there is no sidecar called 'captur'. Did you mean capture?"),
        ("{run: ps, in: target}", {"no_target": True}, "line 2: this step needs a target"),
        ("{spawn: sh, in: bare}", {}, "line 2: bare is direct"),
        ("{collect: 'bare:/x'}", {}, "line 2: bare is direct"),
        ("{collect: 'nope:/x'}", {}, "line 2: Cannot collect"),
        ("{collect: 'target:/x'}", {"no_target": True}, "line 2: this step needs a target"),
        ("{push: 'missing.sh:/tmp/x'}", {}, "missing.sh"),
        ("{run: ps}", {"direct": True}, "line 2: debug is direct"),
        ("{run: ps}", {"command": ["id"]}, "Both a script with steps and a command"),
        ("{run: ps}", {"attach": False}, "--attach=false"),
        ("{spawn: sh, dialog: [send-env: NOT_SET_ANYWHERE]}", {}, "line 2: the variable NOT_SET_ANYWHERE is empty"),
    ],
)
def test_a_step_that_cannot_work_with_the_options_is_refused(write, step, options, expected):
    script = load_script(write(f"steps:\n- {step}"))
    assert expected in refusal(check_locally, Request(script=script, sidecars=SIDECARS, **options))


def test_the_published_schemas_are_those_of_this_release():
    for name, schema in schemas().items():
        jsonschema.Draft7Validator.check_schema(schema)
        assert json.loads((FOLDER / name).read_text()) == schema, "run: python -m schema.generate"
    assert KEYWORDS_FILE.read_text() == keywords(), "run: python -m schema.generate"


def test_the_config_schema_allows_what_only_scripts_may_not_set():
    assert schema_accepts("presets: {prod: {context: prod, verify-host: off}}", "config.schema.json")
    assert not schema_accepts("presets: {prod: {contxt: prod}}", "config.schema.json")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_each_example_meets_the_schema(path):
    assert schema_accepts(path.read_text())
