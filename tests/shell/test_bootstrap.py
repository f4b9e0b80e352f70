import pytest

from kubectl_safedebug.keeper.program import keeper_line

WHOLE = keeper_line(None)
KEEPERS_LINE = WHOLE.splitlines()[-1]
MIDDLE = len(WHOLE) // 2


@pytest.mark.parametrize(
    "line",
    [WHOLE[:MIDDLE], WHOLE[:MIDDLE] + KEEPERS_LINE, b"hello token - .", b"9 touch ran; :"],
    ids=["cut", "mixed", "a greeting", "a wrong length"],
)
def test_only_a_whole_line_is_run_and_anything_else_asks_for_one(make_keeper, tmp_path, line):
    keeper = make_keeper(load=False)
    keeper.process.stdin.write(line + b"\n")
    assert keeper.hear() == ["load", "-"]
    keeper.process.stdin.write(WHOLE)
    assert keeper.ask("ping") == ["ping", "token"]
    assert not (tmp_path / "ran").exists()


def test_a_second_copy_of_the_keeper_is_ignored(make_keeper):
    keeper = make_keeper()
    keeper.process.stdin.write(WHOLE)
    assert keeper.ask("ping") == ["ping", "token"]
    assert keeper.ask("stop") == ["stopped", "-", "stop"]
    assert keeper.left_behind() == []


@pytest.mark.parametrize("end", ["lease", "ttl", "SIGTERM", "end of input"])
def test_with_no_keeper_it_ends_by_itself_and_leaves_not_even_a_zombie(stand_in, end):
    keeper = stand_in.keeper(load=False, command="touch ran", **({end: 2} if end in ("lease", "ttl") else {}))
    assert keeper.ask("start") == ["load", "-"]
    if end == "SIGTERM":
        stand_in.run(f"kill {stand_in.keeper_pid}")
    if end == "end of input":
        keeper.process.stdin.close()
    keeper.process.wait(30)
    assert stand_in.processes() == stand_in.own and not (stand_in.folder / "ran").exists()


def test_once_the_keeper_is_there_the_bootstraps_lease_no_longer_counts(make_keeper):
    keeper = make_keeper(lease=2, ttl=4)
    assert keeper.ask("hold") == ["hold", "token"]
    assert keeper.hear() == ["stopped", "-", "ttl"]
