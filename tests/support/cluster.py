"""The tests' own way to a cluster. It shares no code with the product, so that it can judge it."""

import base64
import copy
import json
import os
import secrets
import ssl
import subprocess
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import urllib3
import yaml

from lab.images import IMAGES, variable
from tests.support.waiting import PATIENCE, wait_until

MERGE_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"

images = SimpleNamespace(**{name.replace("-", "_"): os.environ.get(variable(name), IMAGES[name]) for name in IMAGES})
"""busybox, gnu, debian, tools, app, named_user, distroless, python, java, nginx: see lab/images/recipes.py."""


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def rule(resources, verbs, group="", **more):
    """One RBAC rule: rule("pods pods/log", "get watch", resourceNames=["web"])."""
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **more}


def rules_of(name):
    """Those of a Role that we ship."""
    return yaml.safe_load((Path(__file__).parents[2] / "rbac" / name).read_text())["rules"]


class RequestFailed(Exception):
    def __init__(self, request, response):
        super().__init__(f"{request}: {response.status} {response.data.decode(errors='replace')}")
        self.status = response.status


class RealCluster:
    """An admin's view of one context of a kubeconfig that holds a client certificate or a token."""

    images = images

    def __init__(self, kubeconfig, folder, context=None):
        self.folder, self.emptied = Path(folder), []
        self.kubeconfig = self.folder / unique("kubeconfig")
        view = ["kubectl", "--kubeconfig", kubeconfig, "config", "view", "--minify", "--flatten", "--raw", "-ojson"]
        text = subprocess.run([*view, f"--context={context or ''}"], check=True, capture_output=True).stdout
        self.kubeconfig.write_bytes(text)
        self.config = json.loads(text)
        self.context = self.config["current-context"]
        self.server = self.config["clusters"][0]["cluster"]["server"]
        self.token = self.config["users"][0]["user"].get("token")
        self._pool = urllib3.PoolManager(ssl_context=self.tls(), maxsize=16, timeout=60 * PATIENCE)

    def tls(self, *, as_admin=True):
        """A new client context that trusts the server and may hold the admin's certificate."""
        cluster, user = self.config["clusters"][0]["cluster"], self.config["users"][0]["user"]
        authority = base64.b64decode(cluster.get("certificate-authority-data", "")).decode()
        context = ssl.create_default_context(cadata=authority or None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if as_admin and "client-certificate-data" in user:
            both = self.folder / unique("client")
            both.write_bytes(b"\n".join(base64.b64decode(user[f"client-{k}-data"]) for k in ("certificate", "key")))
            context.load_cert_chain(both)
        return context

    def request(self, method, path, body=None, content_type="application/json", tolerate=(), **options):
        """The urllib3 response. Raises RequestFailed for an error status that is not in `tolerate`."""
        headers = {"Content-Type": content_type} | ({"Authorization": f"Bearer {self.token}"} if self.token else {})
        data = None if body is None else json.dumps(body)
        response = self._pool.request(method, self.server + path, body=data, headers=headers, **options)
        if response.status >= 400 and response.status not in tolerate:
            raise RequestFailed(f"{method} {path}", response)
        return response

    def get(self, path):
        return self.request("GET", path).json()

    def watch(self, path, seconds):
        """The bytes of the events, as they come."""
        return self.request("GET", f"{path}?watch=true&timeoutSeconds={seconds}", preload_content=False).stream()

    def create(self, path, body):
        return self.request("POST", path, body).json()

    def patch(self, path, body):
        """A list is a JSON patch, and anything else a strategic merge patch."""
        return self.request("PATCH", path, body, JSON_PATCH if isinstance(body, list) else MERGE_PATCH).json()

    def delete(self, path):
        self.request("DELETE", path, tolerate=(404, 409))

    def kubectl(self, *arguments, stdin="", check=True):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120 * PATIENCE)
        assert not (check and done.returncode), f"kubectl {arguments}: {done.stderr}"
        return done

    @cached_property
    def minor(self):
        """34 for Kubernetes 1.34."""
        return int(self.get("/version")["gitVersion"].split(".")[1])

    def write_kubeconfig(self, *, namespace=None, user=None, context=None, **cluster_fields):
        """A variant of the admin's kubeconfig. `tls_server_name="x"` sets a cluster field, and None removes it."""
        config = copy.deepcopy(self.config)
        entry = config["contexts"][0]
        config["current-context"] = entry["name"] = name = context or self.context
        # Named after the context, so that several such files can be merged.
        config["clusters"][0]["name"] = config["users"][0]["name"] = name
        entry["context"] = {"cluster": name, "user": name} | ({"namespace": namespace} if namespace else {})
        if user is not None:
            config["users"][0]["user"] = user
        fields = config["clusters"][0]["cluster"] | {k.replace("_", "-"): v for k, v in cluster_fields.items()}
        config["clusters"][0]["cluster"] = {key: value for key, value in fields.items() if value is not None}
        path = self.folder / unique("kubeconfig")
        path.write_text(json.dumps(config))
        return path

    def create_namespace(self, security=None, name=None):
        name = name or unique("test")
        labels = {"pod-security.kubernetes.io/enforce": security} if security else {}
        self.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        # Pods need it, and making it is quicker than waiting for the controller.
        account = {"metadata": {"name": "default"}}
        self.request("POST", f"/api/v1/namespaces/{name}/serviceaccounts", account, tolerate=(409,))
        return name

    def delete_namespace(self, name):
        """Does not wait. Pods go first, since the namespace controller takes its time and the node would fill up."""
        self.delete(f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=1")
        self.delete(f"/api/v1/namespaces/{name}")

    def empty_namespace(self, name):
        """Deleting one costs the cluster 0.1 s of CPU. So that waits for the end, unless its pods would come back."""
        gone = self.request("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=1", tolerate=(404, 409))
        if gone.status != 200 or b'"ownerReferences"' in gone.data:
            self.delete_namespace(name)
        else:
            self.emptied.append(name)

    def create_user(self, namespace, rules, cluster_rules=()):
        """The token of a new service account with exactly these rights. They vanish with the namespace."""
        name, home = unique("user"), f"/api/v1/namespaces/{namespace}"
        self.create(f"{home}/serviceaccounts", {"metadata": {"name": name}})
        rbac = "/apis/rbac.authorization.k8s.io/v1"
        owner = {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": self.get(home)["metadata"]["uid"]}
        metadata = {"name": name, "ownerReferences": [owner]}
        scopes = [
            ("Role", f"{rbac}/namespaces/{namespace}/role", rules),
            ("ClusterRole", f"{rbac}/clusterrole", cluster_rules),
        ]
        for kind, stem, granted in scopes:
            if granted:
                subjects = [{"kind": "ServiceAccount", "name": name, "namespace": namespace}]
                self.create(f"{stem}s", {"metadata": metadata, "rules": list(granted)})
                binding = {"metadata": metadata, "roleRef": {"kind": kind, "name": name}, "subjects": subjects}
                self.create(f"{stem}bindings", binding)
                self._await_right(f"system:serviceaccount:{namespace}:{name}", namespace, granted[0])
        return self.create(f"{home}/serviceaccounts/{name}/token", {"spec": {}})["status"]["token"]

    def _await_right(self, user, namespace, granted):
        """The authorizer learns of a binding a moment after it is stored."""
        resource, _, subresource = granted["resources"][0].partition("/")
        attributes = {
            "namespace": namespace,
            "verb": granted["verbs"][0],
            "group": granted["apiGroups"][0],
            "resource": resource,
            "subresource": subresource,
            "name": granted.get("resourceNames", [""])[0],
        }
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_until(lambda: self.create(path, review)["status"]["allowed"], f"the rights of {user}")
