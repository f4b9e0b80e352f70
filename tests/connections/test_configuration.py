import os
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.kube.client import connect, resource_path
from kubectl_safedebug.kube.config.kubeconfig import context_names
from kubectl_safedebug.kube.config.resolve import choose_proxy
from kubectl_safedebug.model.request import Cluster
from tests.connections.probe import visit

pytestmark = pytest.mark.usefixtures("at_home")


def test_with_no_configuration_we_say_so_and_have_no_address_to_try(world):
    with pytest.raises(UsageError) as caught:
        connect(Cluster())
    assert caught.value.code == "no-configuration"
    assert str(world.folder / "config") in caught.value.message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.pop("current-context"), "no current context"),
        (lambda d: d.update({"current-context": "gone"}), "no context called 'gone'"),
        (lambda d: d["clusters"][0]["cluster"].pop("server"), "no cluster with a server"),
        (lambda d: d.pop("clusters"), "no cluster with a server"),
        (lambda d: d.update(clusters={"a": 1}), "clusters must be a list"),
        (lambda d: d.update(kind="Pod"), "not a kubeconfig"),
        (lambda d: d["users"][0].update(user={"token": ["s3cret"]}), "users[0].user.token must be text"),
        (lambda d: d["users"][0].update(user={"tokenFile": "absent"}), "Cannot read the token file"),
        (lambda d: d["users"][0].update(user={"exec": {"args": ["x"]}}), "has no command"),
        (lambda d: d["users"][0].update(user={"client-certificate-data": "YQ=="}), "without its key"),
        (lambda d: d["clusters"][0]["cluster"].update(server="ftp://u:s3cret@a"), "not a URL"),
        (lambda d: d["clusters"][0]["cluster"].update(server="https://a:port"), "not a URL"),
        (lambda d: d["clusters"][0]["cluster"].update({"proxy-url": "socks4://u:s3cret@a"}), "proxy-url is not a URL"),
        (lambda d: d["clusters"][0]["cluster"].update({"certificate-authority-data": "!"}), "not base64"),
        (lambda d: d["clusters"][0]["cluster"].update({"certificate-authority-data": "YQ=="}), "no certificate"),
    ],
)
def test_a_kubeconfig_that_cannot_work_is_refused_with_the_reason(world, change, words):
    document = world.document()
    change(document)
    world.write("config", document)
    with pytest.raises(UsageError) as caught:
        connect(Cluster())
    assert words in caught.value.message and "s3cret" not in caught.value.message


def test_pipes_are_read_once_however_many_clients_need_them(world):
    def piped(name, content):
        os.mkfifo(path := world.folder / name)
        threading.Thread(target=path.write_bytes, args=(content,), daemon=True).start()
        return str(path)

    original = world.folder / world.configure(user={})
    flags = Cluster(
        kubeconfig=piped("config.pipe", original.read_bytes()),
        certificate_authority=piped("ca.pipe", (world.keys / "ca.crt").read_bytes()),
        client_certificate=piped("crt.pipe", (world.keys / "alice.crt").read_bytes()),
        client_key=piped("key.pipe", (world.keys / "alice.key").read_bytes()),
    )
    assert context_names(flags.kubeconfig) == ["main"]
    visit(connect(flags))
    visit(connect(flags))
    assert [seen.certificate for seen in world.visits] == ["alice"] * 4


def test_a_password_in_the_address_is_not_shown(world):
    world.configure(cluster={"server": "https://me:s3cret@api.test/prefix"})
    assert connect(Cluster()).server == "https://api.test/prefix"


def test_the_certificates_names_are_known_even_unverified(world, deadline):
    world.configure(cluster={"server": world.server("b", "elsewhere").url})
    client = connect(Cluster(insecure_skip_tls_verify=True))
    assert client.certificate_names(deadline) == ("elsewhere.test", "*.nodes.test")


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("corp.test", "corp.test", True),
        ("corp.test", "api.CORP.test", True),
        ("corp.test", "notcorp.test", False),
        (".corp.test", "corp.test", False),
        ("*.corp.test", "api.corp.test", True),
        ("corp.test:443", "corp.test", True),
        ("corp.test:443", "corp.test:6443", False),
        ("*", "anything.test", True),
        (",,", "api.test.", False),
        ("192.0.2.0/24", "192.0.2.9", True),
        ("2.9", "192.0.2.9", False),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("", "[::1]", True),
        ("", "localhost", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (choose_proxy(urlsplit(f"https://{host}"), None) is None) == direct


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a%2Fb"])
def test_a_name_cannot_leave_its_place_in_a_path(name):
    with pytest.raises(UsageError):
        resource_path("pods", "shop", name)


def test_a_name_cannot_add_a_query():
    assert resource_path("jobs", "shop", "a?b#c", group="batch") == "/apis/batch/v1/namespaces/shop/jobs/a%3Fb%23c"


def test_a_plain_run_does_not_load_the_kubernetes_package(world):
    world.configure()
    program = """
import sys, kubectl_safedebug.api, kubectl_safedebug.kube.streams.opening
assert "websocket" not in sys.modules
from tests.connections.probe import Cluster, connect, visit
visit(connect(Cluster()))
print([name for name in sys.modules if name.startswith(("kubernetes", "pydantic"))])
"""
    assert _output_of(program) == "[]\n"


def test_our_caller_can_import_kubernetes_from_threads():
    program = """
import threading, kubectl_safedebug.kube.streams.opening
from concurrent.futures import ThreadPoolExecutor
together = threading.Barrier(8)
def use(_):
    together.wait()
    import kubernetes
    assert callable(kubernetes.config.load_kube_config) and callable(kubernetes.utils.create_from_yaml)
    return kubernetes.watch.Watch and kubernetes.utils.parse_quantity("1Ki")
print(sum(ThreadPoolExecutor(8).map(use, range(8))))
"""
    assert _output_of(program) == "8192\n"


def _output_of(program):
    root = Path(__file__).parents[2]
    return subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True)
