"""What is shown, what needs --force, and where there is no room."""

import re

import pytest

from tests.budget.shops import HARMS, IDENTITY, MIB, Shop
from tests.support.cluster import images
from tests.support.errors import failure
from tests.support.pods import pod_spec

ULIMITS = ("sh", "-c", "ulimit -d; ulimit -f")
ALLOCATES = ("dd", "if=/dev/zero", "of=/dev/null", "count=1")


def limited(name, **limits):
    container = {"name": name, "securityContext": IDENTITY, "resources": {"limits": limits, "requests": {"cpu": "1m"}}}
    return pod_spec(container)["containers"][0]


@pytest.fixture(scope="module")
def untouched(open_shop):
    shop = open_shop(memory="500Mi", disk="100Mi", cpu="2")
    yield shop
    shop.assert_untouched()


@pytest.mark.parametrize("words", [["--dry-run"], ["doctor"]])
def test_the_budget_is_shown_beforehand_and_what_is_learned_later_is_marked(cli, untouched, words):
    done = cli.run(*words, *untouched.arguments)
    text = " ".join((done.out + done.err).split())
    assert done.code == 0, done
    assert "memory up to 200 MiB, as learned inside the pod (--max-memory)" in text.replace(".0 MiB", " MiB")
    assert "disk up to 25 MiB, as learned inside the pod (--max-disk)" in text and "CPU 500m (--max-cpu)" in text


@pytest.mark.parametrize(
    ("option", "code"),
    [
        ("--max-memory=300Mi", "needs-consent"),
        ("--max-disk=none", "needs-consent"),
        ("--max-cpu=1", "needs-consent"),
        ("--max-memory=64m", "usage"),
        ("--max-disk=plenty", "usage"),
        ("--max-cpu=-1", "usage"),
    ],
)
def test_an_unsafe_or_senseless_value_is_refused_untouched(cli, untouched, option, code):
    done = cli.run(*untouched.arguments, option, "--", "true")
    assert (done.code, done.error_code) == (125, code), done
    assert option.partition("=")[0] in done.err
    assert code == "usage" or ("--force" in done.err and "--copy-to" in done.err)


def test_a_lower_value_needs_nothing_and_force_lifts_the_bounds(cli, shop):
    lower = cli.run(*shop.arguments, "--max-memory=20Mi", "--max-disk=2Mi", "--max-cpu=300m", "--", *ULIMITS)
    assert lower.pod["budget"] == {"memory": 20 * MIB, "disk": 2 * MIB, "cpu": 0.3}, lower
    assert lower.out.split()[0] == "20480" and "CPU 300m (--max-cpu)" in lower.err
    forced = cli.run(*shop.arguments, "--max-memory=none", "--max-disk=none", "--force", "--", *ULIMITS)
    assert (forced.out.split(), set(forced.pod["budget"].values())) == (["unlimited"] * 2, {None}), forced


def test_more_than_turns_out_to_be_free_stops_before_the_command_unless_forced(cli, shop):
    words = [*shop.arguments, "--max-memory=100Mi"]
    done = cli.run(*words, "--", "echo", "ran")
    assert (done.code, done.error_code, done.out) == (125, "needs-consent", ""), done
    forced = cli.run(*words, "--force", "--", *ALLOCATES, "bs=85M")
    assert (forced.code, forced.pod["budget"]["memory"]) == (0, 100 * MIB), forced


def test_no_room_that_the_api_shows_is_refused_untouched(cli, make_pod, restricted_namespace):
    pod = make_pod(namespace=restricted_namespace, containers=[limited("app", memory="16Mi")])
    done = cli.run(*pod.arguments, "--", "true")
    assert (done.code, done.error_code) == (125, "no-room"), done
    assert "--copy-to" in done.err and "--force" in done.err
    pod.assert_untouched()
    assert cli.run(*pod.arguments, "--force", "--", "echo", "ran").out == "ran\n"


def test_no_room_that_is_learned_inside_stops_before_the_command(cli, open_shop):
    full = open_shop(free=9.9, memory="128Mi")
    done = cli.run(*full.arguments, "--", "echo", "ran")
    assert (done.code, done.error_code, done.out) == (125, "no-room", ""), done
    assert all(word in done.err for word in ("--copy-to", "--force", "The application holds"))
    full.wait_all_ended()
    names, advised = full.ephemeral_names(), cli.run(*full.arguments, "--evidence", "--collect-to=out")
    assert "--evidence alone" in done.err and advised.code == 0 and (cli.folder / "out/evidence/pod.yaml").exists()
    assert full.ephemeral_names() == names
    forced = cli.run(*full.arguments, "--force", "--", "echo", "ran")
    assert (forced.out, forced.pod["budget"]["memory"]) == ("ran\n", 4 * MIB), forced
    assert re.search(r"has (9|10)(\.\d)? MiB of memory free", forced.err), forced
    full.assert_unharmed()


def test_a_container_that_cannot_see_the_application_gets_a_share_of_the_room_that_it_proves(cli, shop, open_shop):
    done = cli.run(*shop.arguments, "--no-target", "--", *ULIMITS)
    assert (done.pod["budget"]["memory"], done.out.split()[0]) == (32 * MIB, "32768"), done
    full = open_shop(free=40, memory="256Mi")
    fuller = cli.run(*full.arguments, "--no-target", "--", "true")
    # The first pod to read an image is charged for its file cache, and what it keeps of that cannot be proven free.
    cached = int(full.get("cached").data)
    assert 12 * MIB - cached * 2 / 5 < fuller.pod["budget"]["memory"] <= 16 * MIB, (fuller, cached)


def test_an_unreadable_target_is_still_measured(cli, shop):
    done = cli.run(*shop.arguments, "--run-as=20002:20002", "--", "sh", "-c", 'echo "[$TARGET_ROOT]"')
    assert done.out == "[]\n" and 50 * MIB < done.pod["budget"]["memory"] < 72 * MIB, done


def test_other_containers_count_as_their_whole_limit(cli, make_pod, restricted_namespace):
    proxy = limited("proxy", memory="400Mi") | {"command": ["sleep", "600"]}
    pod = make_pod(namespace=restricted_namespace, containers=[limited("app", memory="100Mi"), proxy])
    done = cli.run(*pod.arguments, "--", "true")
    assert 35 * MIB < done.pod["budget"]["memory"] <= 40 * MIB, done


def test_a_privileged_container_counts_and_ends_only_its_own(cluster, namespace, session_of):
    own = Shop.open(cluster, namespace, holds=100, memory="256Mi")
    with session_of(own, profile="sysadmin") as session:
        assert 50_000 < int(session.run("ulimit -d").stdout) < 64_000
        assert failure(session.run, HARMS["many small allocations"]).code == "over-budget"
    own.assert_unharmed()


def test_with_no_limit_there_is_no_guard(cli, shared_pod):
    done = cli.run(*shared_pod.arguments, "--", "sh", "-c", "ulimit -d; ls -A /dev/shm; ps -o args")
    assert done.out.split()[0] == "unlimited" and "safedebug-keeper" in done.out, done
    assert "safedebug-guard" not in done.out and ".budget" not in done.out and "Budget" not in done.err
    assert done.pod["budget"] == {"memory": None, "disk": None, "cpu": None}


def test_an_init_container_with_no_limit_leaves_the_pod_unlimited(cli, open_shop):
    shop = open_shop(memory="64Mi", initContainers=[limited("first") | {"command": ["true"]}])
    done = cli.run(*shop.arguments, "--", *ALLOCATES, "bs=200M")
    assert (done.code, done.pod["budget"]["memory"]) == (0, None), done
    shop.assert_unharmed()


def test_a_copy_has_no_budget_and_a_direct_container_says_that_it_has_none(cli, shop):
    copy = cli.run(*shop.arguments, "--copy-to=copy", "--dry-run", "-ojson")
    assert copy.code == 0 and "SAFEDEBUG_KEEPER" in copy.out and "SAFEDEBUG_BUDGET" not in copy.out, copy
    direct = cli.run(*shop.arguments, "--direct", "--dry-run", "--image", images.busybox, "--", "true")
    assert "cannot stop it or hold it to a budget" in " ".join((direct.out + direct.err).split()), direct
