"""`capture` and `reach`. Every connection stays inside the test's own pod."""

import shlex
import signal

import pytest

from kubectl_safedebug.documents.presets import find_recipe
from tests.recipes.pods import python_app
from tests.support.cluster import images
from tests.support.pods import RESTRICTED, LivePod
from tests.support.proxy import new_keys


@pytest.fixture(scope="module")
def web(cluster):
    namespace = cluster.create_namespace("baseline")
    yield LivePod.create(cluster, namespace)
    cluster.delete_namespace(namespace)


@pytest.fixture
def read_by_tcpdump(session_of):
    def read(pod, data):
        with session_of(pod, image=images.tools, run_as="1000") as session:
            done = session.run(["tcpdump", "-nAr", "-"], input=data)
        assert done.exit_code == 0, done
        return done.stdout.decode()

    return read


def fetch(web, path):
    web.exec("wget", "-qO-", f"http://127.0.0.1:8080/{path}", check=False)


def test_under_baseline_packets_stream_to_stdout_as_they_come_and_ctrl_c_leaves_them_whole(
    recipe, web, read_by_tcpdump
):
    params = ("--param", "to=-", "--param", "seconds=600", "--param", "filter=tcp port 8080")
    running = recipe(web, "capture", *params, start=True)
    running.wait_for("listening on any")
    fetch(web, "planted-path")
    running.wait_for("planted-path")
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert done.code == 130 and "GET /planted-path" in read_by_tcpdump(web, done.stdout), done
    assert not any(running.folder.iterdir())
    context = web.ephemeral()[-2]["securityContext"]
    assert "add" not in context["capabilities"] and "CHOWN" in context["capabilities"]["drop"]


def test_a_capture_ends_by_itself_and_is_summed_up(recipe, make_pod, read_by_tcpdump):
    traffic = "httpd -p 8080 -h /www; while sleep 0.2; do wget -qO- http://127.0.0.1:8080/planted-path; done"
    pod = make_pod(container={"command": ["sh", "-c", traffic]})
    done = recipe(pod, "capture", "--param", "seconds=3")
    assert done.code == 0 and "TCP 127.0.0.1 > 127.0.0.1 port 8080" in done.out and "Wireshark" in done.err, done
    assert "GET /planted-path" in read_by_tcpdump(pod, (done.folder / "capture.pcap").read_bytes())
    wanted = {"drop": ["ALL"], "add": ["NET_RAW", "SETUID", "SETGID"]}
    assert pod.ephemeral()[0]["securityContext"]["capabilities"] == wanted


def test_a_filter_is_never_shell_text_and_a_missing_tcpdump_is_named(recipe, web):
    done = recipe(web, "capture", "--param", "filter=\"; echo ran=$((6*7)) >&2; '`id`")
    assert done.code == 1 and "tcpdump: " in done.err and "ran=42" not in done.err, done
    assert not any(done.folder.iterdir())
    done = recipe(web, "capture", image=images.busybox)
    assert done.error_code == "missing-tool" and "lacks tcpdump" in done.err, done


def test_under_restricted_a_capture_is_refused_before_the_write_and_its_fix_works(
    recipe, cli, make_pod, make_namespace, namespace
):
    pod = make_pod(namespace=make_namespace("restricted"), container={"securityContext": RESTRICTED})
    done = recipe(pod, "capture")
    assert done.error_code == "refused" and "NET_RAW" in done.err, done
    pod.assert_untouched()

    _, _, *words = shlex.split(done.pod["error"]["fix"].rpartition(": ")[2].replace("NAMESPACE", namespace))
    running = cli.start(*words, "--param=to=-", "--image", images.tools)
    running.wait_for("listening on any")
    pod.cluster.request("GET", f"{pod.path}:8080/proxy/planted-path", tolerate=[404])
    running.wait_for("planted-path")


STAGES = [
    ("http://shop.test:8080/200?a=1,b=2", "name connect reply", "HTTP 200"),
    ("http://127.0.0.1:8080/404", "name connect reply", "HTTP 404"),
    ("shop.test:8080", "name connect reply", "waits for a request"),
    ("shop.test:2222", "name connect reply", "sent 14 bytes"),
    ("https://127.0.0.1:8443", "name connect tls reply", "valid until"),
    ("nowhere.test:8080", "name!", "nameserver 127.0.0.1"),
    ("shop.test:1", "name connect!", "refused"),
    ("https://shop.test:8443", "name connect tls!", "shop.test"),
    ("https://127.0.0.1:8080", "name connect tls!", "may not speak TLS"),
    ("https://127.0.0.1:8444", "name connect tls!", "wants a client certificate"),
    ("http://shop.test:8080/503", "name connect reply!", "HTTP 503"),
    ("http://shop.test:15001", "name connect reply!", "no HTTP reply"),
    ("shop.test:15001", "name connect reply!", "closed without a word"),
]


@pytest.mark.long
def test_reach_shows_each_stage_up_to_the_first_that_fails(cluster, namespace, session_of, recipe):
    keys = new_keys(cluster)
    pair = (keys / "api.crt").read_text() + (keys / "api.key").read_text()
    own_dns = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
    aliases = [{"ip": "127.0.0.1", "hostnames": ["shop.test"]}]
    app = {"env": [{"name": "PAIR", "value": pair}]}
    pod = python_app(cluster, namespace, "servers.py", b"listening", app, hostAliases=aliases, **own_dns)
    trusting = {"push": [f"{keys / 'ca.crt'}:/tmp/ca.crt"], "env": {"CURL_CA_BUNDLE": "/tmp/ca.crt"}}
    with session_of(pod, image=images.tools, **trusting) as session:
        for to, stages, words in STAGES:
            said = bytearray()
            (step,) = session.script(find_recipe("reach"), {"to": to}, output=lambda _, data, s=said: s.extend(data))
            rows = [line.split() for line in said.decode().splitlines() if not line.startswith(" ")]
            assert " ".join(row[0] + "!" * (row[1] != "ok") for row in rows) == stages, said
            assert words in said.decode() and step.ok == ("!" not in stages), said
            assert [f"{each.check}!" for each in step.findings] == [each for each in stages.split() if "!" in each]

    done = recipe(pod, "reach", "--param", "to=shop.test:1")
    assert (done.code, done.pod["findings"][0]["check"]) == (1, "connect"), done
    entry = pod.ephemeral()[-1]
    assert entry["securityContext"]["capabilities"] == {"drop": ["ALL"]}


def test_reach_resolves_a_name_as_the_target_does_and_a_slow_stage_is_a_finding(cluster, namespace, recipe):
    cluster.create(
        f"/api/v1/namespaces/{namespace}/configmaps",
        {"metadata": {"name": "own"}, "data": {"hosts": "127.0.0.1 db.own"}},
    )
    slow = "mkdir /www/cgi-bin; cd /www/cgi-bin; printf '#!/bin/sh\\nsleep 1.2; echo' >slow"
    slow += "; chmod +x slow; exec httpd -f -p 8080 -h /www"
    app = {
        "command": ["sh", "-c", slow],
        "volumeMounts": [{"name": "own", "mountPath": "/etc/hosts", "subPath": "hosts"}],
    }
    pod = LivePod.create(cluster, namespace, container=app, volumes=[{"name": "own", "configMap": {"name": "own"}}])
    done = recipe(pod, "reach", "--param=to=http://db.own:8080/cgi-bin/slow")
    assert (done.code, [each["check"] for each in done.pod["findings"]]) == (0, ["reply"]), done
    assert "db.own is 127.0.0.1" in done.out and "SLOW" in done.out.splitlines()[2]


def test_a_captures_time_counts_from_when_a_slow_tcpdump_has_started(recipe, cli, pod):
    (slow := cli.folder / "tcpdump").write_text(
        '#!/bin/sh\nsleep 4\nexec "$(PATH=$REAL_PATH command -v tcpdump)" "$@"\n'
    )
    slow.chmod(0o755)
    path = "/usr/sbin:/usr/bin:/sbin:/bin"
    words = "--push=tcpdump:/slow/", f"--env=PATH=/slow:{path}", f"--env=REAL_PATH={path}"
    done = recipe(pod, "capture", "--param=seconds=1", *words)
    assert done.code == 0 and (done.folder / "capture.pcap").exists(), done
