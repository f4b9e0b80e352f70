"""A stand-in for vcluster's syncer, between real pods in two namespaces. test_syncer.py holds it to the real one."""

import contextlib
import copy
import hashlib
import threading

import urllib3

from tests.support.cluster import RequestFailed

NO_SCHEDULER = "stand-in"
"""A virtual pod names this scheduler, which does not exist, so that no kubelet ever runs it."""
TOKEN = "vcluster.loft.sh/token-abcdefgh"
_SETTLED_BY_THE_API = ("serviceAccount", "serviceAccountName", "nodeName", "ephemeralContainers")


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


class Syncer:
    """`generation` is `old` (up to v0.20), `new`, or `k3k`. `placement` is laid over each host pod's spec."""

    def __init__(self, cluster, namespace, host, host_namespace, name, generation, *, renames, placement, signs_as):
        self._cluster, self._host = cluster, host
        self._namespace, self._name, self._generation = namespace, name, generation
        self._renames, self._placement, self._signs_as = renames, placement, signs_as
        self._virtual_pods = f"/api/v1/namespaces/{namespace}/pods"
        self.host_pods = f"/api/v1/namespaces/{host_namespace}/pods"
        self.forwarding = True
        """False is a syncer that may not write pods/ephemeralcontainers on the host."""
        self.copying_status = True
        self.alter = lambda container: container
        self._changed, self._closed, self._made = threading.Event(), False, set()
        for side, path in ((cluster, self._virtual_pods), (host, self.host_pods)):
            threading.Thread(target=self._watch, args=(side, path), daemon=True).start()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def host_name(self, pod):
        if self._generation == "k3k":
            return f"{pod}-{sha256(pod + self._name)[:8]}"
        whole = f"{pod}-x-{self._namespace}-x-{self._name}"
        short = whole if len(whole) < 64 else f"{whole[:52]}-{sha256(whole)[:10]}".replace(".-", "-")
        return short if self._renames else pod

    def close(self):
        self._closed = True
        self._changed.set()
        self._thread.join()

    def _watch(self, side, path):
        with contextlib.suppress(RequestFailed, urllib3.exceptions.HTTPError):
            while not self._closed:
                for _ in side.watch(path, 20):
                    self._changed.set()

    def _run(self):
        while not self._closed:
            self._changed.clear()
            with contextlib.suppress(RequestFailed, urllib3.exceptions.HTTPError):
                self._sync_all()
            self._changed.wait(1)

    def _sync_all(self):
        host_pods = {pod["metadata"]["name"]: pod for pod in self._host.get(self.host_pods)["items"]}
        wanted = {
            self.host_name(pod["metadata"]["name"]): pod for pod in self._cluster.get(self._virtual_pods)["items"]
        }
        for name, pod in wanted.items():
            # As in the real one, an error ends this pod's turn and is reported to nobody.
            with contextlib.suppress(RequestFailed):
                self._sync(pod, host_pods.get(name))
        for name in self._made - wanted.keys():
            self._host.delete(f"{self.host_pods}/{name}")
            self._made.remove(name)

    def _sync(self, pod, host_pod):
        if host_pod is None:
            self._made.add(self._host.create(self.host_pods, self._translate(pod))["metadata"]["name"])
            return
        entries = pod["spec"].get("ephemeralContainers", [])
        present = [entry["name"] for entry in host_pod["spec"].get("ephemeralContainers", [])]
        missing = [entry for entry in entries if entry["name"] not in present]
        if self._generation == "old":
            self._copy_status(pod, host_pod)
            if entries and entries[-1] in missing:
                self._forward([{k: v for k, v in entries[-1].items() if k != "targetContainerName"}], host_pod)
        else:
            self._forward(missing, host_pod)
            self._copy_status(pod, host_pod)

    def _forward(self, entries, host_pod):
        if not entries or not self.forwarding:
            return
        service = {"name": "KUBERNETES_SERVICE_HOST", "value": "10.96.0.99"}
        added = [self.alter(entry | {"env": [service, *entry.get("env", [])]}) for entry in entries]
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": host_pod["metadata"]["uid"]},
            {
                "op": "add",
                "path": "/spec/ephemeralContainers",
                "value": host_pod["spec"].get("ephemeralContainers", []) + added,
            },
        ]
        self._host.patch(f"{self.host_pods}/{host_pod['metadata']['name']}/ephemeralcontainers", patch)

    def _copy_status(self, pod, host_pod):
        if self.copying_status and host_pod["status"] != pod["status"]:
            path = f"{self._virtual_pods}/{pod['metadata']['name']}/status?fieldManager={self._signs_as}"
            self._cluster.request("PUT", path, pod | {"status": host_pod["status"]})

    def _translate(self, pod):
        spec = {key: value for key, value in copy.deepcopy(pod["spec"]).items() if key not in _SETTLED_BY_THE_API}
        metadata = {"name": self.host_name(pod["metadata"]["name"]), **self._marks(pod["metadata"])}
        for volume in spec.get("volumes", []):
            if volume["name"].startswith("kube-api-access-"):
                self._hand_over_token(volume, spec, metadata)
        return {"metadata": metadata, "spec": spec | {"automountServiceAccountToken": False} | self._placement}

    def _marks(self, metadata):
        if self._generation == "k3k":
            notes = {"k3k.io/name": metadata["name"], "k3k.io/namespace": self._namespace}
            return {"labels": {"k3k.io/clusterName": self._name}, "annotations": notes}
        notes = {"object-uid": metadata["uid"], "object-name": metadata["name"], "service-account-name": "default"}
        notes |= {"object-kind": "/v1, Kind=Pod"} if self._generation == "new" else {}
        labels = {"managed-by": self._name, "namespace": self._namespace}
        return {
            "labels": {f"vcluster.loft.sh/{key}": value for key, value in labels.items()},
            "annotations": {f"vcluster.loft.sh/{key}": value for key, value in notes.items()},
        }

    def _hand_over_token(self, volume, spec, metadata):
        if self._generation == "k3k":
            for container in spec["containers"]:
                for mount in container["volumeMounts"]:
                    mount["name"] = "k3k-kube-api-access" if mount["name"] == volume["name"] else mount["name"]
            volume["name"] = "k3k-kube-api-access"
            return
        request = f"/api/v1/namespaces/{self._namespace}/serviceaccounts/default/token"
        metadata["annotations"][TOKEN] = self._cluster.create(request, {"spec": {}})["status"]["token"]
        item = {"path": "token", "fieldRef": {"fieldPath": f"metadata.annotations['{TOKEN}']"}}
        volume["projected"]["sources"] = [{"downwardAPI": {"items": [item]}}]
