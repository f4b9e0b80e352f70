"""py-spy reads a process that goes on running, so a stack can come out without its callers."""

import subprocess

import pytest

from kubectl_safedebug.base.process import load_program

HEAD = (
    'Process 7: python shop.py --password=s3cret\nPython v3.11.2\n\nThread 7 (idle): "MainThread"\n    wait (a.py:1)\n'
)
TORN = HEAD + 'Thread 8 (active+gil): "worker"\n    <genexpr> (shop.py:10)\n'
LONGER = TORN + "    price_basket (shop.py:9)\n"
WHOLE = LONGER + "    _bootstrap (threading.py:995)\n"


@pytest.mark.parametrize(
    ("reads", "shown"),
    [([WHOLE], WHOLE), ([TORN, None, WHOLE], WHOLE), ([TORN, LONGER, TORN], LONGER), ([LONGER, None, None], LONGER)],
    ids=["whole", "torn and then whole", "never whole", "later reads fail"],
)
def test_a_stack_that_lacks_its_callers_is_read_again(environment, tmp_path, reads, shown):
    for number, text in enumerate(reads, 1):
        if text:
            (tmp_path / f"read{number}").write_text(text)
    (spy := tmp_path / "py-spy").write_text('#!/bin/sh\necho >>calls; cat "read$(($(wc -l <calls)))"\n')
    spy.chmod(0o700)
    program = load_program("kubectl_safedebug.recipes.runtimes.python", "py_spy.sh")
    variables = environment | {"PATH": f"{environment['PATH']}:{tmp_path}", "RUNTIME_PIDS": "7"}
    said = subprocess.check_output(["sh", "-c", f"{program}\npython_threads"], env=variables, cwd=tmp_path, text=True)
    assert said == "Process 7\n" + shown.partition("\n")[2] + "\n"
    assert len((tmp_path / "calls").read_text()) == len(reads)
