import subprocess
from pathlib import Path

from kubectl_safedebug.keeper.commands import go_ahead, packed, wrapped
from tests.shell.test_wrapper import until_end_mark

AWKWARD = {
    "LINES_": "\n one\r\n\ttwo \\n\\c\\0101 \x01\x7f\x037\n\n",
    "CODE": "$(touch ran) `touch ran` ${X} '\"; * -- %s,=.",
    "EMPTY": "",
    "LONG": "é\u0081€😀 \n" * 7880,
    "PATH": "/no where*",
    "IFS": "=-1",
    **dict.fromkeys(("_pair", "_program", "_nice", "_variables", "_keeper"), "x y"),
}


def variables_in(path):
    pairs = (each.partition("=") for each in path.read_bytes().decode().split("\0"))
    return {name: value for name, _, value in pairs if name in AWKWARD}


def test_any_value_reaches_a_command_unchanged_and_is_in_no_file_or_answer(make_keeper, environment, tmp_path):
    keeper = make_keeper()
    _, _, held = keeper.ask("env", packed(AWKWARD))
    assert str(Path(held).readlink()).endswith(" (deleted)")
    assert keeper.ask("env", "A=again") == ["env", "token", held]
    assert keeper.ask("hello")[-1] == f"env={held}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = wrapped(["cp", "/proc/self/environ", "got"], "nonce", "none")
    with subprocess.Popen(words, env=environment, cwd=tmp_path, bufsize=0, **pipes) as wrapper:
        wrapper.stdin.write(go_ahead("none", env=held))
        said, marks = until_end_mark(wrapper.stderr)
        wrapper.kill()
    assert (said, marks[-1].value) == (b"", 0)
    assert variables_in(tmp_path / "got") == AWKWARD and not (tmp_path / "ran").exists()


def test_the_keepers_own_command_gets_them(make_keeper, tmp_path):
    keeper = make_keeper(command="exec /bin/cp /proc/self/environ got")
    # The shell that reads the command's line sets IFS for itself.
    given = {name: value for name, value in AWKWARD.items() if name != "IFS"}
    keeper.ask("env", packed(given))
    keeper.send("start")
    assert keeper.hear_of("exited") == ["0"]
    assert variables_in(tmp_path / "got") == given


def test_a_command_does_not_run_without_its_variables(environment, tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = wrapped(["touch", "ran"], "nonce", "none")
    with subprocess.Popen(words, env=environment, cwd=tmp_path, bufsize=0, **pipes) as wrapper:
        wrapper.stdin.write(go_ahead("none", env="gone"))
        said, marks = until_end_mark(wrapper.stderr)
        wrapper.kill()
    assert b"--env" in said and marks[-1].value == 125 and not (tmp_path / "ran").exists()
