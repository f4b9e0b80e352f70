"""Certificates and kubeconfigs for an API server that lives for one test run."""

import base64
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path


def write_keys(folder: Path, server_names: Sequence[str]) -> None:
    """ca, api and admin (.crt and .key), and sa.key. A name is `DNS:...` or `IP:...`."""
    new = "req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    leaf = f"{new} -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for line in (
        f"{new} -subj /CN=lab-ca -addext keyUsage=keyCertSign -keyout ca.key -out ca.crt",
        f"{leaf} -subj /CN=lab-api -addext subjectAltName={','.join(server_names)} -keyout api.key -out api.crt",
        f"{leaf} -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt",
        "genrsa -out sa.key 2048",
    ):
        subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)


def write_kubeconfig(path: Path, port: int) -> None:
    """For the admin whose keys lie beside `path`."""

    def embedded(name: str) -> str:
        return base64.b64encode(path.with_name(name).read_bytes()).decode()

    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": embedded("ca.crt")}
    user = {"client-certificate-data": embedded("admin.crt"), "client-key-data": embedded("admin.key")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": "lab",
    }
    path.write_text(json.dumps(config, indent=2))
