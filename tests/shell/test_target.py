"""Which process a keeper takes for its target, where a runtime puts something else first."""

import os

import pytest

_UNSHARE = ["unshare", *["--user", "--map-root-user"] * (os.geteuid() != 0), "--pid", "--fork", "--mount-proc"]
ANY_CGROUP = ":"


@pytest.mark.parametrize(
    ("first", "own_mounts", "whom", "expected"),
    [
        ("app", True, "1", "1"),
        ("pause", True, "1", "-"),
        ("pause", True, "pause", "1"),
        ("init", False, "1", "-"),
        ("app", True, ANY_CGROUP, "1"),
        ("conmon", True, ANY_CGROUP, "2"),
    ],
)
def test_neither_pause_nor_conmon_nor_our_own_init_is_the_target(make_keeper, first, own_mounts, whom, expected):
    start = f'printf {first} >/proc/self/comm; sleep 600 & {"unshare --mount" * own_mounts} "$@"; exit'
    keeper = make_keeper(launcher=[*_UNSHARE, "--kill-child", "/bin/sh", "-c", start, "sh"])
    found = keeper.ask("hello", whom)[3]
    keeper.ask("stop")
    assert found == expected
