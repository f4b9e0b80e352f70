"""Reading the kernel's files while they change."""

import re
import subprocess
from pathlib import Path

import pytest

import kubectl_safedebug
from kubectl_safedebug.base.process import load_program

KEYS = [line.split()[0] for line in Path("/proc/self/status").read_text().splitlines()]
CHANGING = re.compile(r'done <"[^"]*/(status|io|cgroup\.procs|memory\.stat|cpu\.stat)"')


@pytest.fixture
def run(environment, tmp_path):
    def run(lines):
        program = f"set -eu\n{load_program('kubectl_safedebug.base', 'fields.sh')}\n{lines}"
        done = subprocess.run(["sh", "-c", program], env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done
        return done.stdout

    return run


def test_no_line_is_torn_when_an_earlier_one_changes_its_length(run):
    said = run("""
        name=a
        rename() { echo "$_key"; [ $name = a ] && name=a-longer-name || name=a; printf $name >/proc/self/comm; }
        _each_field /proc/$$/status rename
    """)
    assert said.splitlines() == KEYS


def test_words_stay_text_and_the_shell_stays_as_it_was(run, tmp_path):
    (tmp_path / "file").write_text("Name:\t*\nUid:\t1\t2\t3\nRssAnon:\t   12 kB\n7\nStop: here\nNever: read\n")
    said = run("""
        show() { echo "$_key|$_value|$_second"; [ "$_key" != Stop: ]; }
        before=$-$IFS; _each_field file show; [ "$before" = "$-$IFS" ]
        set -f; before=$-; _field file Name:; [ "$before" = "$-" ]
    """)
    assert said.splitlines() == ["Name:|*|", "Uid:|1|2", "RssAnon:|12|kB", "7||", "Stop:|here|"]


@pytest.mark.parametrize(("asked", "value"), [("file b", "2"), ("file c", ""), ("gone b", ""), ("/dev/null b", "")])
def test_a_missing_line_or_file_gives_no_earlier_value(run, tmp_path, asked, value):
    (tmp_path / "file").write_text("a 1\nb 2\n")
    assert run(f'_field file b; _field {asked}; echo "$_value"') == f"{value}\n"


def test_no_program_reads_a_changing_file_by_itself():
    programs = list(Path(kubectl_safedebug.__file__).parent.rglob("*.sh"))
    assert programs and [path.name for path in programs if CHANGING.search(path.read_text())] == []
