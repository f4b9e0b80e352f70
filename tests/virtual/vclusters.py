"""A virtual cluster to test on: the stand-in, or a real vcluster. Tests see the same object either way."""

import contextlib
import json
import re
from functools import cached_property

from tests.support import faults
from tests.support.cluster import RealCluster, RequestFailed, rule, rules_of, unique
from tests.support.pods import RESTRICTED, LivePod, idler, pod_spec
from tests.support.proxy import Backend, FaultProxy, new_keys
from tests.support.waiting import wait_until
from tests.virtual.syncer import NO_SCHEDULER, Syncer, sha256

PTRACE = {"securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}}}
"""Every host here enforces Pod Security `baseline`, which refuses this."""
TENANT = (
    rule("pods events", "get list watch"),
    rule("pods/log", "get"),
    rule("pods/ephemeralcontainers", "patch"),
    rule("pods/exec pods/attach", "get create"),
)
HOST_RIGHTS = {
    "dry-run": (rule("pods", "get list"), rule("pods/ephemeralcontainers", "patch")),
    "read": (rule("pods", "get"),),
    "shipped": rules_of("host-check.yaml"),
    "nothing": (),
}
_SERVED_BY_THE_HOST = re.compile(r"/api/v1/namespaces/([^/]+)/pods/([^/]+)/(log|exec|attach)(\?.*)?")


async def _allowed(exchange, **attributes):
    """Whether RBAC lets this caller do that."""
    headers = [("authorization", exchange.header("authorization")), ("content-type", "application/json")]
    review = json.dumps({"spec": {"resourceAttributes": attributes}}).encode()
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    reader, writer = await exchange.backend.send("POST", path, headers, review)
    with contextlib.closing(writer):
        return json.loads((await reader.read()).partition(b"\r\n\r\n")[2])["status"]["allowed"]


def merged(folder, *kubeconfigs):
    """The first one's context is the current one."""
    configs = [json.loads(path.read_text()) for path in kubeconfigs]
    lists = {key: [entry for config in configs for entry in config[key]] for key in ("clusters", "users", "contexts")}
    path = folder / unique("kubeconfig")
    path.write_text(json.dumps(configs[0] | lists))
    return path


class VirtualCluster:
    """`admin` and `namespace` are the virtual side, `host` and `pods_namespace` the host's."""

    def __init__(self, admin, namespace, host, name, installed_in, generation, pods_namespace=None):
        self.admin, self.namespace, self.host = admin, namespace, host
        self.name, self.installed_in, self.generation = name, installed_in, generation
        self.pods_namespace = pods_namespace or installed_in
        self.pod_fields = {}
        self._host_tokens = {}

    def context(self, parent="parent"):
        return f"vcluster_{self.name}_{self.installed_in}_{parent}"

    @cached_property
    def tenant_token(self):
        return self.admin.create_user(self.namespace, TENANT)

    def kubeconfig(self, host=None, *, context=None, token=None):
        """A tenant's. `host` adds the parent context: a key of HOST_RIGHTS, or a kubeconfig."""
        user = {"token": token or self.tenant_token}
        own = self.admin.write_kubeconfig(namespace=self.namespace, user=user, context=context or self.context())
        parents = [self.host_kubeconfig(host) if isinstance(host, str) else host] if host else []
        return merged(self.admin.folder, own, *parents)

    def host_kubeconfig(self, rights="dry-run", context="parent", **cluster_fields):
        if rights not in self._host_tokens:
            self._host_tokens[rights] = self.host.create_user(self.pods_namespace, HOST_RIGHTS[rights])
        return self.host.write_kubeconfig(user={"token": self._host_tokens[rights]}, context=context, **cluster_fields)

    def make_pod(self, name=None, **overrides):
        return LivePod.create(self.admin, self.namespace, name, **(self.pod_fields | overrides))

    def host_pod(self, pod):
        """Told by its running container, and so by none of the signs that the product uses."""
        running = pod.statuses()["app"]["containerID"]
        for item in self.host.get(f"/api/v1/namespaces/{self.pods_namespace}/pods")["items"]:
            if any(status.get("containerID") == running for status in item["status"].get("containerStatuses", [])):
                return LivePod(self.host, self.pods_namespace, item["metadata"]["name"])
        raise AssertionError(f"{pod.name} has no host pod")

    def pod_with_skipped(self, *names):
        """On an old vcluster, all but the last of these never arrive."""
        pod = self.make_pod()
        pod.append(*map(idler, names))
        pod.wait_state(names[-1], "running")
        return pod

    def pod_with_refused(self, name="greedy", **overrides):
        pod = self.make_pod(**overrides)
        pod.append(idler(name, **PTRACE))
        return pod

    def settle(self):
        """Until the syncer has dealt with all that came before. Only then does an absence prove anything."""
        name = unique("marker")
        marker = self.make_pod(name, wait=False, container={"securityContext": RESTRICTED})
        marker.wait(lambda pod: pod["status"].get("containerStatuses"), "the syncer")
        marker.delete()

    def enforce(self, level):
        path = f"/api/v1/namespaces/{self.pods_namespace}"
        self.host.patch(path, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}})
        expected = {"privileged": [True, True], "baseline": [False, True], "restricted": [False, False]}[level]
        wait_until(lambda: [self._host_admits(PTRACE), self._host_admits({})] == expected, f"Pod Security {level}")

    @contextlib.contextmanager
    def enforcing(self, level):
        self.enforce(level)
        try:
            yield
        finally:
            self.enforce("baseline")

    def _host_admits(self, container):
        manifest = {"metadata": {"name": "probe"}, "spec": pod_spec(container)}
        try:
            return bool(self.host.create(f"/api/v1/namespaces/{self.pods_namespace}/pods?dryRun=All", manifest))
        except RequestFailed:
            return False


class RealVcluster(VirtualCluster):
    """The kubeconfig's current context must have the name that `vcluster connect` gives it."""

    def __init__(self, host, kubeconfig, generation):
        admin = RealCluster(kubeconfig, host.folder)
        _, name, installed_in, _ = admin.context.split("_", 3)
        super().__init__(admin, admin.create_namespace(), host, name, installed_in, generation)
        self.enforce("baseline")

    def close(self):
        self.admin.delete_namespace(self.namespace)


class StandIn(VirtualCluster):
    """Two namespaces of the real cluster, the stand-in syncer, and a front that does what vcluster's proxy does.

    `naming` is `single`, `multi` (multi-namespace mode) or `synced` (namespace sync). `inside` is another StandIn to
    use as the host. `certificate`, `node_labels` and `signs_as` are the signs that give a vcluster away.
    """

    def __init__(
        self,
        cluster,
        generation,
        *,
        naming="single",
        inside=None,
        certificate=True,
        node_labels=None,
        signs_as="vcluster",
    ):
        self._cluster, self._namespaces = cluster, []
        name, namespace = unique("vc"), self._make_namespace()
        installed_in = inside.namespace if inside else self._make_namespace()
        multi = f"vcluster-{sha256(namespace)[:8]}-{sha256(f'{installed_in}x{name}')[:8]}"
        pods_namespace = (
            installed_in if naming == "single" else self._make_namespace(multi if naming == "multi" else None)
        )
        host = inside.admin if inside else cluster

        self._node = next(node for node in cluster.get("/api/v1/nodes")["items"] if not node["spec"].get("taints"))
        self._node_labels = {"vcluster.loft.sh/fake-node": "true"} if node_labels is None else node_labels
        self._as_syncer = Backend(host, lends_admin=True)
        real_place = {"schedulerName": "default-scheduler", "nodeName": self._node["metadata"]["name"]}
        self.syncer = Syncer(
            *(cluster, namespace, host, pods_namespace, name, generation),
            renames=naming == "single",
            placement={} if inside else real_place,
            signs_as=signs_as,
        )
        names = ["*.nodes.vcluster.com", name, f"{name}.{installed_in}"] if certificate else []
        self.front = FaultProxy(cluster, new_keys(cluster, *names), prefix="", lends_admin=False, usually=self._serve)
        token = cluster.create_user(namespace, (), [rule("*", "*", "*")])
        admin = RealCluster(cluster.write_kubeconfig(user={"token": token}, **self.front.fields), cluster.folder)
        super().__init__(admin, namespace, host, name, installed_in, generation, pods_namespace)
        self.pod_fields = {"schedulerName": NO_SCHEDULER}
        if not inside:
            self.enforce("baseline")

    def _make_namespace(self, name=None):
        self._namespaces.append(self._cluster.create_namespace(name=name))
        return self._namespaces[-1]

    def close(self):
        self.syncer.close()
        self.front.close()
        for name in self._namespaces:
            self._cluster.delete_namespace(name)

    async def _serve(self, exchange):
        if found := _SERVED_BY_THE_HOST.fullmatch(exchange.target):
            return await self._redirect(exchange, *found.groups(""))
        is_node = exchange.path.startswith("/api/v1/nodes/")
        return await faults.rewrite_answer(self._relabel_node if is_node else self._show_node_name)(exchange)

    async def _redirect(self, exchange, namespace, pod, subresource, query):
        verb = "get" if exchange.method == "GET" else "create"
        wish = {"namespace": namespace, "verb": verb, "resource": "pods", "subresource": subresource, "name": pod}
        if not await _allowed(exchange, **wish):
            refusal = f'pods "{pod}" is forbidden: User cannot {verb} resource "pods/{subresource}"'
            return await faults.answer(403, refusal, reason="Forbidden")(exchange)
        # Behind a virtual kubelet, the virtual API server checks the container's name itself.
        if not (self.generation == "k3k" and "safedebug-probe" in query):
            exchange.backend = self._as_syncer
            exchange.target = f"{self.syncer.host_pods}/{self.syncer.host_name(pod)}/{subresource}{query}"
            exchange.drop_headers("authorization")
        return await exchange.forward()

    def _show_node_name(self, data):
        """Really binding a virtual pod would make the kubelet run it."""
        unscheduled = f'"schedulerName":"{NO_SCHEDULER}"'
        return data.replace(
            unscheduled.encode(), f'"nodeName":"{self._node["metadata"]["name"]}",{unscheduled}'.encode()
        )

    def _relabel_node(self, data):
        node = json.loads(data)
        if node["kind"] == "Node":
            node["metadata"]["labels"] |= self._node_labels
        return json.dumps(node).encode()
