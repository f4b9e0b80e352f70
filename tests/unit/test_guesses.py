"""Words in the wrong place, and names that are nearly right."""

import pytest

from kubectl_safedebug.base.errors import UnknownName
from kubectl_safedebug.cli.arguments import parse
from kubectl_safedebug.cli.guesses import add_guess, doubtful_word
from kubectl_safedebug.launch.chosen_pod import probably_meant


@pytest.mark.parametrize(
    ("typed", "doubtful", "meant"),
    [
        ("help", "help", "--help"),
        ("help list", "help", "list --help"),
        ("version", "version", "--version"),
        ("lsit -n shop", "lsit", "list"),
        ("doctr web", "doctr", "doctor web"),
        ("exec web -- ls", "exec", "web -- COMMAND"),
        ("-it web sh", "sh", "web -- sh"),
        ("web ls -la", "ls", "web -- ls -la"),
        ("deploy web tcpdump -i any -n shop", "tcpdump", "deploy web -- tcpdump -i any"),
        ("resume web /app/tool --token=s3cret", "/app/tool", "resume web -- /app/tool"),
        ("web unheard-of --flag", "unheard-of", "web -- unheard-of --flag"),
        ("shop", None, None),
        ("debug", None, None),
        ("help -- id", None, None),
        ("pod/help", None, None),
        ("web-0 web-1 --collect /tmp", None, None),
        ("web sh -- id", None, None),
        ("web top --script s.yaml", None, None),
    ],
)
def test_what_was_meant_and_which_word_the_cluster_is_asked_about(typed, doubtful, meant):
    arguments, error = parse(typed.split()), UnknownName("no-such-pod", "There is none.", "Check it.")
    add_guess(error, arguments)
    assert error.fix == (f"Did you mean `kubectl safedebug {meant}`?" if meant else "Check it.")
    assert doubtful_word(arguments) == doubtful


def test_a_guess_needs_no_cluster(offline_cli):
    for typed, meant in (("help", "--help"), ("web grep -r x", "web -- grep -r x")):
        done = offline_cli.run(*typed.split(), report=False)
        assert done.code == 125 and f"`kubectl safedebug {meant}`" in done.err


PODS = [
    {
        "name": "shop-5d9c7-x2k4p",
        "labels": {"pod-template-hash": "5d9c7"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": "shop-5d9c7"}],
    },
    {"name": "postgres-0", "ownerReferences": [{"kind": "StatefulSet", "name": "postgres"}]},
    {"name": "web"},
]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("wbe", "web"),
        ("shop", "deploy/shop"),
        ("shpo", "deploy/shop"),
        ("shop-5d9c7-gone1", "shop-5d9c7-x2k4p"),
        ("postgres", "sts/postgres"),
        ("postgres-", "postgres-0"),
        ("kafka", None),
    ],
)
def test_a_name_that_is_nearly_a_pods_or_a_workloads(name, meant):
    assert probably_meant(name, PODS) == meant
