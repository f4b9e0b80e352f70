"""--compare."""

import pytest

from tests.support.cli import exit_code
from tests.support.pods import LivePod

COMMAND = """seq 5; case $(hostname) in
  a-odd) printf 'six\\r\\n'; echo careful >&2;; fails) echo 6; exit 3;; hangs) sleep 600;; *) echo 6;;
esac"""
EXPECTED = """\
=== web-1, web-2 (2 pods, exit 0)
1
2
3
4
5
6
=== a-odd (1 pod, exit 0, as a diff against the first)
@@ -3,4 +3,4 @@
 3
 4
 5
-6
+six\r
stderr:
@@ -0,0 +1,1 @@
+careful
=== fails (1 pod, exit 3, the same output)
=== hangs (1 pod, did not finish, as a diff against the first)
@@ -3,4 +3,3 @@
 3
 4
 5
-6
"""


@pytest.fixture(scope="module")
def names(cluster, module_namespace):
    names = ["a-odd", "web-1", "web-2", "fails", "hangs"]
    made = [LivePod.create(cluster, module_namespace, name, wait=False) for name in names]
    return [pod.wait_running().name for pod in made]


def test_each_distinct_ending_comes_once_and_the_odd_ones_as_diffs(cli, names, module_namespace):
    done = cli.run(
        *names, "nobody", "-n", module_namespace, "--compare", "--command-timeout=8", "--", "sh", "-c", COMMAND
    )
    assert (done.code, done.out) == (125, EXPECTED)
    assert "careful" not in done.err and "[nobody] Error" in done.err


def test_a_terminal_gets_colour_and_sees_what_is_invisible(cli, names, module_namespace):
    (cli.folder / "s.yaml").write_text("steps:\n- run: |\n    " + COMMAND.replace("\n", "\n    "))
    child = cli.terminal(*names[:3], "-n", module_namespace, "--compare", "--script", "s.yaml")
    assert exit_code(child) == 0 and "\x1b[32m+six\\r\x1b[0m" in child.before


@pytest.mark.parametrize(
    "words", ["web -- ps", "a b --attach=false -- ps", "a b --collect /tmp/x", "a b --evidence"], ids=str
)
def test_it_needs_many_pods_and_an_output(offline_cli, words):
    done = offline_cli.run("--compare", *words.split())
    assert (done.code, done.error_code) == (125, "usage") and "--compare" in done.err
