"""The verdicts on the conditions of --when: figures in, and out comes when each last began to hold."""

import subprocess

import pytest

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.waiting.samples import Verdicts, judging

# Each sample is 500 ms after the last, from 1.5 s on. Its `used` is in millicores.
SAMPLER = """keep_judging() { shift 2; judged=$* self=7; }
now=1000 cpu_used=0 memory=0 memory_limit=1000000000 cpu_limit=400 threads=1 files=3 files_limit=10 used=0
sample() { now=$((now + 500)) cpu_used=$((cpu_used + used * 500)); report; }"""
M = 10**6
CASES = [
    ("memory>85%", "memory", [100 * M, 850 * M], None),
    ("memory>85%", "memory", [851 * M, 900 * M], (1.5, 851 * M)),
    ("memory>500M", "memory", [0, 600 * M, 0, 0], (2, 600 * M)),
    ("memory>500M", "memory", [600 * M, 0, 700 * M, 800 * M], (2.5, 700 * M)),
    ("memory>500M for 1s", "memory", [600 * M, 600 * M, 0, 600 * M, 600 * M], None),
    ("memory>500M for 1s", "memory", [0, 600 * M, 600 * M, 700 * M, 800 * M], (3, 700 * M)),
    ("memory>9999999999T", "memory", [600 * M], None),
    ("files>80%", "files", [8, 9], (2, 9)),
    ("files>80%", "files_limit", [0, 0], None),
    ("threads>5", "threads", [5, 6], (2, 6)),
    ("cpu>50%", "used", [100, 100, 300], (2.5, 0.299)),
    ("cpu>100m for 2s", "used", [0, 400, 0, 400, 0, 400, 0], (4, 0.266)),
    ("cpu>100m for 2s", "used", [0, 400, 0, 0, 0, 0, 0, 0], None),
]


@pytest.mark.parametrize(("typed", "variable", "values", "expected"), CASES)
def test_verdicts(environment, typed, variable, values, expected):
    conditions = [parse_condition("threads>99"), condition := parse_condition(typed)]
    lines = [load_program("kubectl_safedebug.waiting", "judge.sh"), SAMPLER, judging(conditions)]
    lines += [f"{variable}={value}; sample" for value in values]
    output = subprocess.check_output(["sh", "-c", "\n".join(lines)], env=environment)
    *_, last = filter(None, (Verdicts.parse(line, conditions) for line in output.splitlines()))
    assert last == (7, {condition: expected} if expected else {})


def test_a_verdict_is_repeated_for_a_listener_that_missed_it(environment):
    conditions = [condition := parse_condition("memory>500M")]
    lines = [load_program("kubectl_safedebug.waiting", "judge.sh"), SAMPLER, judging(conditions)]
    lines += [f"{{ memory={600 * M}; sample; memory=0; sample; }} >/dev/null", *["sample"] * 10]
    output = subprocess.check_output(["sh", "-c", "\n".join(lines)], env=environment)
    (verdicts,) = filter(None, (Verdicts.parse(line, conditions) for line in output.splitlines()))
    assert verdicts.held == {condition: (1.5, 600 * M)}
