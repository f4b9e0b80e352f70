"""What policies and gateways think of exec and attach is learned before the write."""

import asyncio
import base64
import hashlib
import json

import pytest

from tests.connections.together import side_by_side
from tests.support import faults
from tests.support.cli import exit_code
from tests.support.waiting import wait_until

FOR_EVER = float("inf")
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
WORDS = "ask #platform for a shell"


@pytest.fixture
def admission(cluster, namespace, pod):
    """admission(subresource, allowed=CEL) adds a policy for the test's namespace, and with no CEL a dead webhook."""
    made = []

    def create(kind, **fields):
        made.append(f"{ADMISSION}/{kind}/{namespace}")
        cluster.create(f"{ADMISSION}/{kind}", {"metadata": {"name": namespace}, **fields})

    def add(subresource, allowed=None):
        here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
        rules = [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"], "resources": [f"pods/{subresource}"]}
        ]
        if allowed:
            validations = [{"expression": allowed, "message": WORDS}]
            spec = {"matchConstraints": here | {"resourceRules": rules}, "validations": validations}
            create("validatingadmissionpolicies", spec=spec)
            create("validatingadmissionpolicybindings", spec={"policyName": namespace, "validationActions": ["Deny"]})
        else:
            hook = {
                "name": "shells.example.com",
                "rules": rules,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            }
            service = {"service": {"name": "absent", "namespace": namespace}}
            create("validatingwebhookconfigurations", webhooks=[here | hook | {"clientConfig": service}])
        path = f"{pod.path}/{subresource}?container=absent&stdout=true&tty=true&command=rm"
        wait_until(lambda: b"not valid" not in cluster.request("GET", path, tolerate=range(600)).data, "admission")

    yield add
    for path in made:
        cluster.delete(path)


@pytest.mark.parametrize("subresource", ["exec", "attach"])
def test_a_policy_against_streams_leaves_the_pod_untouched(cli, pod, admission, subresource):
    admission(subresource, "false")

    def refused(*options):
        done = cli.run(*pod.arguments, *options, "--", "true")
        assert (done.code, done.error_code) == (125, "refused"), done
        assert f"refuses {subresource}" in done.err and WORDS in done.err

    def doctor():
        done = cli.run("doctor", *pod.arguments, "-o", "json")
        assert (done.code != 0, WORDS in done.out) == (True, True), done

    options = "--transport=auto", "--transport=kubectl", "--copy-to=copy"
    side_by_side({each: lambda each=each: refused(each) for each in options} | {"doctor": doctor})
    pod.assert_untouched()
    assert len(pod.cluster.get(f"/api/v1/namespaces/{pod.namespace}/pods")["items"]) == 1
    # What the fix advises.
    done = cli.run(*pod.arguments, "--direct", "--attach=false", "--", "echo", "hello")
    assert done.code == 0, done
    wait_until(lambda: pod.log(pod.ephemeral_names()[0]) == b"hello\n")


def test_a_webhook_that_is_down_is_named(cli, pod, admission):
    admission("exec")
    done = cli.run(*pod.arguments, "--", "true")
    assert (done.code, done.error_code, "shells.example.com" in done.err) == (125, "refused", True), done
    pod.assert_untouched()


def test_a_policy_is_asked_about_this_runs_name_command_and_terminal(cli, pod, admission):
    admission("exec", "object.container == 'oncall' && !has(object.tty) && !('rm' in object.command)")

    def refused(*words):
        done = cli.run(*pod.arguments, *words)
        assert (done.code, done.error_code) == (125, "refused"), done

    runs = ("--", "true"), ("-c", "oncall", "--", "rm", "x")
    side_by_side({" ".join(words): lambda words=words: refused(*words) for words in runs})
    shell = cli.terminal(*pod.arguments, "-c", "oncall")
    shell.expect("refuses exec")
    assert exit_code(shell) == 125
    pod.assert_untouched()
    assert cli.run(*pod.arguments, "-c", "oncall", "--keep", "--", "echo", "ok").out == "ok\n"
    assert cli.run("resume", *pod.arguments, "--", "echo", "again").out == "again\n"


async def refuse_inside(exchange):
    """A gateway that accepts every websocket, and then says no on the status channel. It has no SPDY."""
    if not (key := exchange.header("sec-websocket-key")):
        return await faults.answer(403, WORDS)(exchange)
    proof = base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest())
    head = b"HTTP/1.1 101 OK\r\nSec-WebSocket-Protocol: v5.channel.k8s.io\r\nSec-WebSocket-Accept: %b\r\n\r\n" % proof
    status = b"\x03" + json.dumps({"status": "Failure", "code": 403, "message": WORDS}).encode()
    await exchange.send(head + bytes([0x82, len(status)]) + status)
    await exchange.reader.read()


def test_a_refusal_inside_the_websocket_is_a_refusal(cli, make_pod, make_proxy, namespace):
    def scenario(on):
        proxy, pod = make_proxy(), make_pod(namespace=namespace)
        proxy.inject(refuse_inside, on, times=FOR_EVER)
        done = cli.run(*pod.arguments, "--lease=5", "--", "true", kubeconfig=proxy.kubeconfig)
        assert (done.code, done.error_code, WORDS in done.err) == (125, "forbidden", True), done
        assert len(pod.ephemeral_names()) == (on != "probe") and len(proxy.requests(on)) <= 4

    side_by_side({kind: lambda kind=kind: scenario(kind) for kind in ("probe", "attach", "exec")})


def test_a_review_that_says_no_to_what_works_is_overruled(cli, shared_pod, proxy):
    proxy.inject(faults.rewrite_answer(lambda body: body.replace(b":true", b":false")), "review", times=FOR_EVER)
    done = cli.run(*shared_pod.arguments, "--direct", "--", "echo", "ok", kubeconfig=proxy.kubeconfig)
    assert (done.code, done.out) == (0, "ok\n"), done
    assert len(proxy.requests("review")) == 4 and len(proxy.requests("write")) == 1


def test_an_ingress_that_has_its_own_error_pages_is_no_refusal(cli, shared_pod, proxy):
    pages = proxy.inject(faults.page(400, "Oops"), "probe", times=FOR_EVER)
    done = cli.run(*shared_pod.arguments, "-q", "--", "echo", "ok", kubeconfig=proxy.kubeconfig)
    assert (done.code, done.out, pages.hits) == (0, "ok\n", 2), done


def test_the_probes_go_out_beside_the_first_request(cli, shared_pod, proxy):
    """Each is answered only once the other kind has been seen, so a run that sent them in turn would never start."""

    def after(kind, count):
        async def fault(exchange):
            while len(proxy.requests(kind)) < count:
                await asyncio.sleep(0.01)
            return await exchange.forward()

        return fault

    proxy.inject(after("probe", 2), "read")
    proxy.inject(after("dry-run", 1), "probe", times=2)
    done = cli.run(*shared_pod.arguments, "--", "true", kubeconfig=proxy.kubeconfig)
    assert (done.code, "Trying again" in done.err) == (0, False), done
    assert [(each.method, each.status) for each in proxy.requests("probe")] == [("GET", 400)] * 2
