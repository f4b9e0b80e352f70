"""Certificates and kubeconfigs for an API server that lives for one test run."""

import base64
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

_SIGNS_CERTIFICATES = x509.KeyUsage(
    *(False,) * 5, key_cert_sign=True, crl_sign=False, encipher_only=False, decipher_only=False
)


def write_keys(folder: Path, server_names: Sequence[str]) -> None:
    """ca, api and admin (.crt and .key), and sa.key."""
    issue(folder, "ca", "CN=lab-ca")
    issue(folder, "api", "CN=lab-api", signer="ca", server_names=server_names)
    issue(folder, "admin", "CN=admin,O=system:masters", signer="ca")
    _write_key(folder / "sa.key", rsa.generate_private_key(65537, 2048))


def issue(
    folder: Path, name: str, subject: str, *, signer: str = "", server_names: Sequence[str] = (), old: bool = False
) -> None:
    """NAME.crt and NAME.key: an authority's, unless `signer` names one. A server name is `DNS:...` or `IP:...`.

    An `old` certificate has no key identifiers and no key usage, like those of long-lived clusters.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    _write_key(folder / f"{name}.key", key)
    signing_key = load_pem_private_key((folder / f"{signer or name}.key").read_bytes(), None)
    assert isinstance(signing_key, ec.EllipticCurvePrivateKey)
    own = x509.Name.from_rfc4514_string(subject)
    issuer = x509.load_pem_x509_certificate((folder / f"{signer}.crt").read_bytes()).subject if signer else own

    extensions: list[x509.ExtensionType] = [x509.BasicConstraints(ca=not signer, path_length=None)]
    if server_names:
        extensions.append(x509.SubjectAlternativeName(map(_server_name, server_names)))
    if not old:
        extensions.append(x509.SubjectKeyIdentifier.from_public_key(key.public_key()))
        extensions.append(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()))
        extensions += [] if signer else [_SIGNS_CERTIFICATES]

    draft = x509.CertificateBuilder(
        issuer, own, key.public_key(), x509.random_serial_number(), now - timedelta(hours=1), now + timedelta(days=30)
    )
    for extension in extensions:
        draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints) and not old)
    (folder / f"{name}.crt").write_bytes(draft.sign(signing_key, hashes.SHA256()).public_bytes(Encoding.PEM))


def _server_name(text: str) -> x509.GeneralName:
    kind, _, name = text.partition(":")
    return x509.IPAddress(ip_address(name)) if kind == "IP" else x509.DNSName(name)


def _write_key(path: Path, key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> None:
    path.touch(0o600)
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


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
