import os

import pytest

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.kube.client import connect
from kubectl_safedebug.model.request import Cluster
from lab.keys import issue, write_keys
from tests.support.pods import LivePod
from tests.support.proxy import FaultProxy

pytest.register_assert_rewrite("tests.connections.world", "tests.connections.runs")

from tests.connections.world import World  # noqa: E402


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A CA with api, admin, alice and `elsewhere`; and `old-ca`, with no key identifiers, with `old-api`."""
    folder = tmp_path_factory.mktemp("keys")
    write_keys(folder, ["IP:127.0.0.1", "IP:0.0.0.0", "DNS:localhost", "DNS:api.test"])
    issue(folder, "alice", "CN=alice", signer="ca")
    issue(folder, "elsewhere", "CN=elsewhere", signer="ca", server_names=["DNS:elsewhere.test", "DNS:*.nodes.test"])
    issue(folder, "old-ca", "CN=old-ca", old=True)
    issue(folder, "old-api", "CN=old-api", signer="old-ca", server_names=["IP:127.0.0.1"], old=True)
    return folder


@pytest.fixture
def world(tmp_path, keys):
    made = World(tmp_path, keys)
    yield made
    made.close()


@pytest.fixture
def make_proxy(cluster, keys):
    made = []

    def make():
        made.append(proxy := FaultProxy(cluster, keys))
        return proxy

    yield make
    for proxy in made:
        proxy.close()


@pytest.fixture
def proxy(make_proxy):
    return make_proxy()


@pytest.fixture
def said():
    """The events of the test's clients."""
    return []


@pytest.fixture
def make_client(said):
    return lambda kubeconfig, **flags: connect(Cluster(kubeconfig=str(kubeconfig), **flags), said.append)


@pytest.fixture
def client(make_client, proxy):
    """The admin, through the proxy."""
    return make_client(proxy.kubeconfig)


@pytest.fixture
def deadline():
    return Deadline.after(90)


@pytest.fixture
def idle_pod(cluster, module_namespace):
    """No node takes it, so it costs nothing and only the test changes it."""
    return LivePod.create(cluster, module_namespace, wait=False, schedulerName="nobody")


@pytest.fixture
def at_home(world, monkeypatch):
    """This process gets the world's variables, for clients made in it."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBERNETES_"):
            monkeypatch.delenv(name)
    for name, value in world.environment.items():
        monkeypatch.setenv(name, value)
