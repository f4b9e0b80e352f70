"""With `api_client=`, the server cannot tell our requests and streams from that client's own requests."""

import copy
import ssl
import threading
from dataclasses import replace

import pytest
from kubernetes import config
from kubernetes.client import ApiClient, Configuration, CoreV1Api

import kubectl_safedebug as safedebug
from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.kube.client import connect
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.pods import read_pod
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Cluster
from tests.connections.probe import visit
from tests.support.cluster import images, rule, rules_of
from tests.support.waiting import wait_until


@pytest.fixture
def make(world, at_home):
    """make(**fields of a Configuration) is an ApiClient for server `a`. The kubeconfig leads elsewhere."""
    world.configure(cluster={"server": world.server("wrong").url}, context={"namespace": "wrong"})

    def make_one(**fields):
        return ApiClient(Configuration(**{"host": world.a.url, "ssl_ca_cert": world.key_file("ca.crt")} | fields))

    return make_one


def same(world, theirs):
    """What the server saw, once it has seen the same from that client, our request and our websocket."""
    world.visits.clear()
    assert CoreV1Api(theirs).read_namespaced_pod("web", "default").metadata.name == "web"
    with connect(Cluster(api_client=theirs)) as client:
        visit(client)
    first = world.visits[0]
    assert world.visits == [first, first, replace(first, websocket=True)]
    return first


@pytest.mark.parametrize(
    "fields",
    [
        {"api_key": {"BearerToken": "Bearer abc"}},
        {"api_key": {"authorization": "abc"}, "api_key_prefix": {"authorization": "Bearer"}},
    ],
)
def test_the_token_is_sent(world, make, fields):
    assert same(world, make(**fields)).authorization == "Bearer abc"


def test_a_plain_http_host_gets_the_token_and_keeps_its_path(world, make):
    seen = same(world, make(host=world.server("plain", None).url + "/k8s", api_key={"BearerToken": "Bearer abc"}))
    assert (seen.server, seen.prefix, seen.authorization) == ("plain", "/k8s", "Bearer abc")


def test_the_client_certificate_is_shown_from_two_files_or_one(world, make):
    files = world.key_file("alice.crt"), world.key_file("alice.key")
    assert same(world, make(cert_file=files[0], key_file=files[1])).certificate == "alice"
    both = world.write("both.pem", "".join((world.keys / name).read_text() for name in files))
    assert same(world, make(cert_file=both)).certificate == "alice"


@pytest.mark.parametrize("form", [str, ssl.PEM_cert_to_DER_cert], ids=["pem", "der"])
def test_the_authority_may_be_data(world, make, form):
    assert same(world, make(ssl_ca_cert=None, ca_cert_data=form((world.keys / "ca.crt").read_text()))).server == "a"


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
@pytest.mark.parametrize(
    "fields", [{"tls_server_name": "elsewhere.test"}, {"assert_hostname": False}, {"verify_ssl": False}]
)
def test_a_certificate_for_another_name_passes_only_where_the_client_lets_it(world, make, fields):
    host = world.server("b", "elsewhere").url
    assert same(world, make(host=host, **fields)).server == "b"
    with pytest.raises(SafedebugError) as caught:
        visit(connect(Cluster(api_client=make(host=host))))
    assert caught.value.code == "tls"


def test_without_the_name_check_the_authority_still_counts(world, make):
    with pytest.raises(SafedebugError, match="not trusted"):
        visit(connect(Cluster(api_client=make(host=world.server("b", "old-api").url, assert_hostname=False))))


def test_default_headers_are_sent(world, make):
    theirs = make()
    for name, value in {"impersonate-user": "bob", "authorization": "Basic YTpi", "Host": "front.test"}.items():
        theirs.set_default_header(name, value)
    seen = same(world, theirs)
    assert (seen.authorization, seen.host) == ("Basic YTpi", "front.test")
    assert seen.impersonation == (("impersonate-user", "bob"),)


def test_a_namespace_and_impersonation_may_be_added(world, make):
    visit(connect(Cluster(api_client=make(), namespace="shop", as_user="bob", as_groups=["a", "b"])))
    acting = (("impersonate-group", "a"), ("impersonate-group", "b"), ("impersonate-user", "bob"))
    assert [(seen.namespace, seen.impersonation) for seen in world.visits] == [("shop", acting)] * 2


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_the_proxy_is_used_even_for_loopback(world, make, scheme):
    seen = same(world, make(proxy=f"{scheme}://{world.proxy(scheme).address}"))
    assert seen.proxy == f"{scheme} to 127.0.0.1 as None"


def test_the_proxy_gets_its_own_headers_and_tls(world, make):
    proxy = world.proxy("https")
    proxy.login = "a:b"
    theirs = make(
        host=world.server("b", "old-api").url,
        ssl_ca_cert=world.key_file("old-ca.crt"),
        proxy=f"https://{proxy.address}",
        proxy_headers={"proxy-authorization": "Basic YTpi"},
        proxy_ssl_context=(trust := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
    )
    trust.load_verify_locations(world.key_file("ca.crt"))
    visit(connect(Cluster(api_client=theirs)))
    assert [seen.proxy for seen in world.visits] == ["https to 127.0.0.1 as a:b"] * 2


def test_its_no_proxy_counts_and_a_later_variable_does_not(world, make, monkeypatch):
    address = world.proxy().address
    # To kubectl's rules 0.0.0.0 is not loopback, though it leads to this machine.
    direct = make(host=f"https://0.0.0.0:{world.a.port}")
    exempt = make(proxy=f"http://{address}", no_proxy="127.0.0.0/8")
    monkeypatch.setenv("HTTPS_PROXY", address)
    assert (same(world, direct).proxy, same(world, exempt).proxy) == (None, None)


def test_the_hook_is_asked_before_each_request_and_after_a_401(world, make):
    theirs, numbers = make(api_key={"BearerToken": ""}), iter(range(9))
    theirs.configuration.refresh_api_key_hook = lambda each: each.api_key.update(BearerToken=f"t{next(numbers)}")
    world.a.accepts = lambda seen: seen.authorization != "t0"
    visit(connect(Cluster(api_client=theirs)))
    assert [seen.authorization for seen in world.visits] == ["t0", "t1", "t2"]


def test_a_renewed_certificate_is_used_and_one_that_was_tidied_away_is_kept(world, make, deadline):
    theirs = make(cert_file=world.key_file("alice.crt"), key_file=world.key_file("alice.key"))
    client = connect(Cluster(api_client=theirs))
    for name in ("alice", "admin", "gone"):
        theirs.configuration.cert_file = world.key_file(f"{name}.crt")
        theirs.configuration.key_file = world.key_file(f"{name}.key")
        read_pod(client, "default", "web", deadline)
    assert [seen.certificate for seen in world.visits] == ["alice", "admin", "admin"]


def test_a_hook_that_raises_sends_nothing_and_its_text_is_not_shown(world, make):
    theirs = make(api_key={"BearerToken": "old"})
    theirs.configuration.refresh_api_key_hook = lambda _: int("s3cret")
    with pytest.raises(SafedebugError) as caught:
        visit(connect(Cluster(api_client=theirs)))
    assert (caught.value.code, caught.value.message) == ("credentials", "api_client's refresh hook raised ValueError.")
    assert world.visits == []


def test_a_hook_that_has_worked_before_is_tried_again(world, make, deadline):
    theirs, words = make(api_key={"BearerToken": "t"}), iter(["1", "not now", "2"])
    theirs.configuration.refresh_api_key_hook = lambda each: each.api_key.update(BearerToken=f"t{int(next(words))}")
    client = connect(Cluster(api_client=theirs))
    for _ in range(2):
        read_pod(client, "default", "web", deadline)
    assert [seen.authorization for seen in world.visits] == ["t1", "t2"]


def test_a_hook_that_hangs_is_given_up_on(make):
    theirs, release = make(api_key={"BearerToken": "t"}), threading.Event()
    theirs.configuration.refresh_api_key_hook = lambda _: release.wait()
    with pytest.raises(DeadlineExceeded) as caught:
        read_pod(connect(Cluster(api_client=theirs)), "default", "web", Deadline.after(0.2))
    release.set()
    assert caught.value.code == "credentials"


def test_a_token_with_a_line_break_is_refused_and_not_shown(make):
    with pytest.raises(UsageError, match="line break") as caught:
        visit(connect(Cluster(api_client=make(api_key={"BearerToken": "s3cret\n"}))))
    assert "s3cret" not in caught.value.message


@pytest.mark.parametrize(
    "name",
    "kubeconfig context cluster user server token certificate_authority client_certificate client_key "  # noqa: SIM905
    "insecure_skip_tls_verify tls_server_name".split(),
)
def test_a_setting_that_it_decides_is_refused_by_name(make, name):
    value = False if name.startswith("insecure") else "s3cret"
    with pytest.raises(UsageError) as caught, safedebug.debug("web", api_client=make(), **{name: value}):
        pytest.fail("entered")
    assert f"so {name} cannot be given" in caught.value.message and "s3cret" not in caught.value.message


def test_other_mistakes_are_usage_errors(make):
    impersonating = make()
    impersonating.set_default_header("Impersonate-User", "bob")
    for settings, words in [
        ({"api_client": impersonating, "as_user": "eve"}, "already impersonate"),
        ({"api_client": make(), "as_groups": ["a"]}, "together with a user"),
        ({"api_client": CoreV1Api(make())}, "not CoreV1Api"),
        ({"api_client": ApiClient(Configuration())}, "has no host"),
        ({"api_client": make(ssl_ca_cert="/nonexistent")}, "Cannot read api_client's ssl_ca_cert"),
    ]:
        with pytest.raises(UsageError, match=words):
            connect(Cluster(**settings))


def test_a_watch_goes_the_same_way(at_home, proxy, idle_pod, cluster):
    theirs = config.new_client_from_config(str(proxy.kubeconfig))
    theirs.set_default_header("X-Team", "shop")
    pod = Pod(cluster.get(idle_pod.path))
    with connect(Cluster(api_client=theirs)) as client, PodWatch(client, pod, lambda event: None) as watch:
        wait_until(lambda: proxy.requests("watch"), "the watch")
        cluster.patch(idle_pod.path, {"metadata": {"labels": {"changed": "yes"}}})
        wait_until(lambda: watch.latest.version != pod.version, "the change")
    assert {each.header("x-team") for each in proxy.requests("watch")} == {"shop"}


def test_a_debug_session_leaves_the_callers_client_as_it_was(at_home, cluster, pod):
    theirs = config.new_client_from_config(str(cluster.kubeconfig))
    theirs.set_default_header("Content-Type", "application/merge-patch+json")
    api = CoreV1Api(theirs)
    api.read_namespaced_pod(pod.name, pod.namespace)

    def state():
        pools = theirs.rest_client.pool_manager.pools
        own = copy.copy(theirs.default_headers), copy.copy(theirs.configuration.api_key)
        return own, dict(vars(theirs)), dict(vars(theirs.configuration)), [pools[key] for key in pools.keys()]  # noqa: SIM118

    before = state()
    with safedebug.debug(pod.name, api_client=theirs, namespace=pod.namespace, image=images.busybox) as session:
        assert session.run(["cat"], input=b"through").stdout == b"through"
    assert state() == before
    assert len(api.read_namespaced_pod(pod.name, pod.namespace).spec.ephemeral_containers) == 1
    pod.wait_all_ended()


def test_a_debug_session_has_the_rights_of_the_clients_token(at_home, make_user, pod):
    theirs = config.new_client_from_config(str(make_user(*rules_of("user.yaml"))))
    where = {"namespace": pod.namespace, "image": images.busybox}
    with safedebug.debug(pod.name, api_client=theirs, **where) as session:
        assert session.run("echo in").stdout == b"in\n"
    nobody = config.new_client_from_config(str(make_user(rule("configmaps", "get"))))
    with pytest.raises(SafedebugError) as caught, safedebug.debug(pod.name, api_client=nobody, **where):
        pytest.fail("entered")
    assert caught.value.code == "forbidden"
