"""Conditions as people type them, and what is kept of a long wait. No cluster is needed."""

from xml.etree import ElementTree

import pytest

from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.outcome import CollectedFile, Finding, Outcome, StepResult
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.recipes import summary
from kubectl_safedebug.scripting.script import load_script
from kubectl_safedebug.waiting.samples import History, Sample


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("memory>85%", ("memory>85%", "memory", 0.85, True, 0)),
        (" Mem >= 85 % ", ("memory>85%", "memory", 0.85, True, 0)),
        ("memory>900Mi", ("memory>900Mi", "memory", 900 << 20, False, 0)),
        ("memory > 1G", ("memory>1G", "memory", 10**9, False, 0)),
        ("memory>1 GB", ("memory>1GB", "memory", 10**9, False, 0)),
        ("memory>1.5gib", ("memory>1.5gib", "memory", 3 << 29, False, 0)),
        ("cpu>300m for 10s", ("cpu>300m for 10s", "cpu", 0.3, False, 10)),
        ("cpu\u00a0>\u00a080%  for 1 m", ("cpu>80% for 1m", "cpu", 0.8, True, 60)),
        ("cpu>2 for 5", ("cpu>2 for 5", "cpu", 2, False, 5)),
        ("threads>500", ("threads>500", "threads", 500, False, 0)),
        ("fds>80%", ("files>80%", "files", 0.8, True, 0)),
        ("not ready for 30s", ("unready for 30s", "unready", 0, False, 30)),
        ("log ~ waiting for a>b", ("log~waiting for a>b", "log", 0, False, 0)),
    ],
)
def test_what_is_clear_is_accepted(typed, expected):
    assert parse_condition(typed)[:5] == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["memory"], "a shell takes `>85%` for a file"),
        (["memory>85"], "that is 85 B"),
        (["memory>100%"], "nothing can pass 100%"),
        (["memory<10%"], "only > compares"),
        (["cpu>80"], "that is 80 CPUs"),
        (["threads>80%"], "takes no unit"),
        (["disk>80%"], "no figure called disk"),
        (["cpu>1.2.3"], "not a quantity"),
        (["unready for ever"], "not a duration"),
        (["log~"], "needs a pattern"),
        (["log~full for 10s"], "takes no ` for`"),
        (["log~("], "no regular expression"),
        (["x" * 5000], "longer than 4096"),
        (["unready", "--times=0"], "more than 0"),
        (["cpu>80% for 2h"], "the wait ends after 1h.\nFix: Give a longer --when-timeout"),
        (["cpu>80% for 10m", "--ttl=5m"], "the wait ends after 5m.\nFix: Give a longer --ttl"),
        (["unready", "--keep"], "does not go with --keep"),
    ],
)
def test_the_rest_is_explained_with_no_cluster(offline_cli, words, expected):
    done = offline_cli.run("web", "--when", *words, "--", "true")
    assert done.error_code == "usage" and expected in done.err, done


@pytest.mark.parametrize("option", ["--times=2", "--when-timeout=5m"])
def test_an_option_of_waiting_is_refused_with_no_condition_unless_it_is_a_default(offline_cli, option):
    assert "only works with --when" in offline_cli.run("web", option, "--", "true").err
    (folder := offline_cli.config_home / "kubectl-safedebug").mkdir(parents=True)
    (folder / "config.yaml").write_text(f"defaults:\n  {option[2:].replace('=', ': ')}\n")
    assert offline_cli.run("web", "--", "true").error_code == "no-configuration"


def test_a_long_wait_keeps_a_bounded_history_with_its_start_and_all_of_its_end():
    history = History()
    for second in range(20_000):
        history.add(Sample(second, second, second << 10, 1 << 30, second / 2, 1, 3, 9, 100))
    times = [each.time for each in history.samples]
    assert len(times) <= 1200 and times[0] == 0 and times[-500:] == list(range(19_500, 20_000))
    assert history.reading(parse_condition("cpu>40% for 1s")) == (0.5, 0.5, 0.4)
    assert len(ElementTree.fromstring(history.svg([19_000])).findall("{*}polyline")) == 4


def test_samples_that_the_network_held_back_keep_their_own_times():
    history = History()
    for arrival, uptime in ((1000, 50), (1009, 51), (1009, 52), (1009, 59)):
        history.add(Sample(arrival, uptime, 0, 0, 0, 0, 1, 3, 9))
    assert [each.time for each in history.samples] == [1000, 1001, 1002, 1009]


def outcome(pod, *checks, **more):
    findings = tuple(Finding(check, "warning", "<img src=x> [a](http://b) @all \x1b[2J|") for check in checks)
    return Outcome("prod", "shop", pod, steps=(StepResult("ask", True, findings=findings),), **more)


def test_what_a_pod_says_stays_text_in_the_summary(tmp_path):
    files = [CollectedFile(name, str(tmp_path / name), 1, "") for name in ("a (b).hprof", "samples.svg")]
    request = Request(recipe=["reach"], params={"to": "https://me:hunter2@db", "seconds": "5"})
    page = summary.page(
        outcome("web", "x", printed="```\n# out", files=files),
        request,
        " ".join(summary.options(request)),
        tmp_path,
        (),
    )
    assert r"\<img src=x\> \[a\](http\://b) \@all \\x1b\[2J\|" in page and "````text\n```\n# out\n````" in page
    assert "(a%20%28b%29.hprof), 1 B. **May hold secrets.**" in page and "(samples.svg), 1 B\n" in page
    assert "hunter2" not in page and "seconds=5" in page


def test_a_file_of_the_users_may_hold_secrets_though_its_name_is_like_one_of_ours(tmp_path):
    (tmp_path / "mine.yaml").write_text("steps: [{run: env, save: memory.txt}]")
    script = load_script(str(tmp_path / "mine.yaml")).with_params({})
    collected = ["/tmp/memory.hprof", "/app/profile.env", "/etc/pod.yaml", "limits.txt", "evidence/pod.yaml"]
    theirs = {f"debug/{name.lstrip('/')}": name for name in collected} | {"memory.txt": "memory.txt"}
    ours = {"samples.csv": "samples.csv", "evidence/pod.yaml": "evidence/pod.yaml", "2/profile.svg": "profile.svg"}
    files = [CollectedFile(remote, f"{tmp_path}/{local}", 1, "") for local, remote in (theirs | ours).items()]
    page = summary.page(outcome("web", files=files), Request(), "", tmp_path, script.steps)
    marked = [line[3:].partition("]")[0] for line in page.splitlines() if "May hold secrets" in line]
    assert marked == list(theirs)


def test_over_many_pods_those_that_differ_come_first(tmp_path):
    page = summary.overview([outcome("a"), outcome("b", "deadlock"), outcome("c")], tmp_path)
    assert "## Which differ\n\n- b: deadlock\n\n2 pods alike: no finding." in page
    assert [line.split()[1] for line in page.splitlines()[-3:]] == ["b", "a", "c"]
