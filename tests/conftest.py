"""Tests use only the cluster that SAFEDEBUG_TEST_KUBECONFIG names, never the user's current context."""

import os
import subprocess
from pathlib import Path

import pytest
import urllib3

pytest.register_assert_rewrite("tests.support")

from lab import guest  # noqa: E402
from tests.support.cli import Cli  # noqa: E402
from tests.support.cluster import RealCluster, RequestFailed  # noqa: E402
from tests.support.pods import LivePod  # noqa: E402
from tests.support.proxy import FaultProxy, new_keys  # noqa: E402
from tests.support.waiting import PATIENCE  # noqa: E402

_NO_CLUSTER = """This test needs a cluster: {}
Run `python -m lab run -- pytest`, or set SAFEDEBUG_TEST_KUBECONFIG to the kubeconfig of a throwaway cluster."""
_NO_GUEST = "SAFEDEBUG_TEST_NODE names the guest, which this cluster lacks. Run `python -m lab guest up`."

# A cluster; busybox and GNU tools; a built krew archive; a program from conda-forge.
_EQUIPMENT = {"cluster", "toolsets", "dist", "tool"}
_NEEDS_LINUX = Path(__file__).with_name("shell")
_FEW_CASES = 3


def _parametrized_on_a_cluster(items):
    """The cases of each such test. `make test` has time for the first, and of many for the last too."""
    tests = {}
    for item in items:
        if "cluster" in item.fixturenames and not item.get_closest_marker("every_case"):
            tests.setdefault((item.parent.nodeid, item.originalname), []).append(item)
    return tests.values()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """What a test needs follows from the fixtures that it uses, however indirectly."""
    for cases in _parametrized_on_a_cluster(items):
        for item in cases[1:-1] if len(cases) > _FEW_CASES else cases[1:]:
            item.add_marker("wide")
    for item in items:
        parameters = item.callspec.params.keys() if hasattr(item, "callspec") else set()
        if _EQUIPMENT & (set(item.fixturenames) - parameters) or item.path.is_relative_to(_NEEDS_LINUX):
            item.add_marker("equipped")
        if item.get_closest_marker("equipped") and {"cluster", "dist"}.isdisjoint(item.fixturenames):
            item.add_marker("local")
        if item.get_closest_marker("guest"):
            item.add_marker("v2")
        if PATIENCE > 1:
            own = item.get_closest_marker("timeout")
            seconds = own.args[0] if own else float(config.getini("timeout"))
            item.add_marker(pytest.mark.timeout(seconds * PATIENCE), append=False)
    # One of these at the end would keep a single worker busy while the others idle.
    items.sort(key=lambda item: not item.get_closest_marker("long"))
    if not guest.hosts_tests():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("guest")])
        items[:] = [item for item in items if not item.get_closest_marker("guest")]


def _named_cluster(tmp_path_factory):
    problem = "SAFEDEBUG_TEST_KUBECONFIG is not set."
    if kubeconfig := os.environ.get("SAFEDEBUG_TEST_KUBECONFIG"):
        try:
            found = RealCluster(kubeconfig, tmp_path_factory.mktemp("cluster"))
            found.get("/api/v1/namespaces/default")
            if (
                guest.hosts_tests()
                and found.request("GET", f"/api/v1/nodes/{guest.NAME}", tolerate=[404]).status == 404
            ):
                pytest.fail(_NO_GUEST, pytrace=False)
            return found
        except (OSError, subprocess.CalledProcessError, urllib3.exceptions.HTTPError, RequestFailed) as error:
            problem = f"{kubeconfig} does not work: {error}"
    pytest.fail(_NO_CLUSTER.format(problem), pytrace=False)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    yield (found := _named_cluster(tmp_path_factory))
    for name in found.emptied:
        found.delete(f"/api/v1/namespaces/{name}")


@pytest.fixture
def make_namespace(cluster):
    """make_namespace(security="restricted") enforces that Pod Security level."""
    made = []

    def make(security=None):
        made.append(cluster.create_namespace(security))
        return made[-1]

    yield make
    for name in made:
        cluster.empty_namespace(name)


@pytest.fixture(scope="module")
def module_namespace(cluster):
    """For pods that a module's tests share: LivePod.create(cluster, module_namespace)."""
    name = cluster.create_namespace()
    yield name
    cluster.delete_namespace(name)


@pytest.fixture(scope="module")
def restricted_namespace(cluster):
    """The same, under Pod Security `restricted`."""
    name = cluster.create_namespace("restricted")
    yield name
    cluster.delete_namespace(name)


@pytest.fixture(scope="module")
def without_yama(request):
    """For tests that trace the application as its own user. The guest runs one test at a time."""
    if not guest.hosts_tests():
        yield
        return
    cluster, namespace = map(request.getfixturevalue, ("cluster", "module_namespace"))
    root = LivePod.create(cluster, namespace, container={"securityContext": {"privileged": True}})
    root.exec("sysctl", "-w", "kernel.yama.ptrace_scope=0")
    yield
    root.exec("sysctl", "-w", "kernel.yama.ptrace_scope=1")


@pytest.fixture
def namespace(make_namespace):
    return make_namespace()


@pytest.fixture
def make_pod(cluster, request):
    """Takes what LivePod.create takes, and `namespace`, which defaults to the test's own."""

    def make(name=None, *, namespace=None, **overrides):
        return LivePod.create(cluster, namespace or request.getfixturevalue("namespace"), name, **overrides)

    return make


@pytest.fixture
def pod(make_pod):
    return make_pod()


@pytest.fixture
def make_user(cluster, request):
    """make_user(rule("pods", "get"), ...) is the path of a kubeconfig with exactly those rights."""

    def make(*rules, namespace=None, cluster_rules=()):
        namespace = namespace or request.getfixturevalue("namespace")
        token = cluster.create_user(namespace, rules, cluster_rules)
        return cluster.write_kubeconfig(namespace=namespace, user={"token": token})

    return make


@pytest.fixture
def offline_cli(tmp_path):
    """The installed command, with a kubeconfig that does not exist."""
    runner = Cli(tmp_path, tmp_path / "no-kubeconfig")
    yield runner
    runner.close()


@pytest.fixture
def cli(cluster, tmp_path):
    """The installed command, as the cluster's admin, in `tmp_path`: cli.run(*pod.arguments, "--", "id")."""
    runner = Cli(tmp_path, cluster.kubeconfig)
    yield runner
    runner.close()


@pytest.fixture(scope="module")
def shared_pod(cluster, module_namespace):
    """For tests that only run something in it."""
    return LivePod.create(cluster, module_namespace)


@pytest.fixture
def session_of(cluster):
    """session_of(pod, **settings) is `debug()` on the test cluster."""
    import kubectl_safedebug

    def make(pod, **settings):
        where = {"kubeconfig": str(cluster.kubeconfig), "namespace": pod.namespace, "image": cluster.images.busybox}
        return kubectl_safedebug.debug(pod.name, **where | settings)

    return make


@pytest.fixture
def proxy(cluster):
    made = FaultProxy(cluster, new_keys(cluster))
    yield made
    made.close()
