"""What kubectl does from 1.35 on, and on Windows and macOS. Those two are played by setting `sys.platform`."""

import os
import ssl
import sys

import pytest
import truststore

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.kube.client import connect
from kubectl_safedebug.kube.config.kubeconfig import find_program, kubectl_folder
from kubectl_safedebug.model.request import Cluster

PREFERENCE = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n"
LISTED = PREFERENCE + "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: "
DENY_ALL = PREFERENCE + "credentialPluginPolicy: DenyAll\n"
KUBERCS = [
    (PREFERENCE + "aliases: [{name: getn, command: get}]", {}, None),
    (PREFERENCE + "credentialPluginPolicy: AllowAll", {}, None),
    (DENY_ALL, {}, "is not allowed"),
    ("\ufeff" + DENY_ALL.replace("\n", "\r\n"), {}, "is not allowed"),
    ("apiVersion: kubectl.config.k8s.io/v9\nkind: Preference\n---\n" + DENY_ALL, {}, "is not allowed"),
    (DENY_ALL, {"KUBERC": "off"}, None),
    (DENY_ALL, {"KUBECTL_KUBERC": "false"}, None),
    (PREFERENCE, {"KUBERC": "absent"}, "Cannot read the kuberc"),
    (LISTED + "[{command: plugin}]", {}, None),
    (LISTED + "[{name: other}, {name: HOME/plugin}]", {}, None),
    (LISTED + "[{command: /elsewhere/plugin}]", {}, "is not allowed"),
    (LISTED + "[]", {}, "must list entries"),
    (LISTED + "[{}]", {}, "must list entries"),
    (PREFERENCE + "credentialPluginPolicy: Allowlist", {}, "only go together"),
    (PREFERENCE + "credentialPluginPolicy: denyall", {}, "must be AllowAll"),
]
# A policy that cannot be read lets no plugin run.
BROKEN_KUBERCS = [
    (DENY_ALL + "\t[", {}, "not valid YAML"),
    (DENY_ALL.replace("kind: Preference", "kind: preference"), {}, "the policy needs"),
]


def with_kuberc(world, text, variables):
    world.configure(user=world.plugin())
    world.write(".kube/kuberc", text.replace("HOME", str(world.folder)))
    return {"PATH": os.pathsep.join([str(world.folder), os.environ["PATH"]])} | variables


@pytest.mark.usefixtures("at_home")
@pytest.mark.parametrize(("text", "variables", "refusal"), [*KUBERCS, *BROKEN_KUBERCS])
def test_a_kuberc_decides_which_credential_plugins_run(world, monkeypatch, deadline, text, variables, refusal):
    for name, value in with_kuberc(world, text, variables).items():
        monkeypatch.setenv(name, value)
    with connect(Cluster()) as client:
        if refusal:
            with pytest.raises(SafedebugError, match=refusal):
                client.get("/api", deadline)
        else:
            client.get("/api", deadline)
    assert world.plugin_runs() == (refusal is None)


def test_extra_fields_are_impersonated_beside_the_kubeconfigs(world):
    world.configure(user={"token": "t", "as": "bob", "as-user-extra": {"old": ["1"], "scopes": ["all"]}})
    (visit, _) = world.run(world.our_command(as_user_extra=["scopes=a=b", "scopes=c", "acme.com/x="])).visits
    pairs = ("acme.com%2fx", ""), ("old", "1"), ("scopes", "a=b"), ("scopes", "c")
    extras = [(f"impersonate-extra-{key}", value) for key, value in pairs]
    assert sorted(visit.impersonation) == [*extras, ("impersonate-user", "bob")]
    assert "KEY=VALUE" in world.run(world.our_command(as_user_extra=["scopes"])).err


@pytest.mark.parametrize(
    ("folders", "chosen"),
    [
        (["home/.kube/config", "drive/.kube/config", "profile/.kube/config"], "home"),
        (["home", "drive/.kube/config", "profile/.kube/config"], "drive"),
        (["home", "drive", "profile/.kube/config"], "profile"),
        (["drive", "profile"], "profile"),
        ([], "home"),
    ],
)
def test_on_windows_the_home_is_the_first_with_a_kubeconfig(tmp_path, monkeypatch, folders, chosen):
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True)
    homes = {
        "HOME": tmp_path / "home",
        "HOMEDRIVE": tmp_path,
        "HOMEPATH": "/drive",
        "USERPROFILE": tmp_path / "profile",
    }
    for name, value in homes.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(sys, "platform", "win32")
    assert kubectl_folder() == str(tmp_path / chosen / ".kube")


def test_on_windows_a_plugin_is_found_by_pathext_and_never_in_the_working_directory(tmp_path, monkeypatch):
    for name in ("bin/gcloud", "bin/gcloud.cmd", "bin/aws.exe", "bin/aws.cmd", "here.cmd"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([".", str(tmp_path / "bin")]))
    monkeypatch.setenv("PATHEXT", ".EXE;.CMD")
    monkeypatch.setattr(sys, "platform", "win32")
    found = [find_program(name) for name in ("gcloud", "aws", "aws.cmd", "here", str(tmp_path / "here"))]
    expected = "bin/gcloud.cmd", "bin/aws.exe", "bin/aws.cmd", "here", "here.cmd"
    assert [each.removeprefix(f"{tmp_path}/") for each in found] == list(expected)


@pytest.mark.equipped("truststore on OpenSSL")
@pytest.mark.usefixtures("at_home")
def test_on_macos_the_systems_verifier_judges_a_server_that_has_no_ca(world, monkeypatch, deadline):
    """Here truststore asks OpenSSL, where a Mac would ask the Keychain."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    world.configure(cluster={"certificate-authority-data": None}, user=world.certificate("alice"))
    with connect(Cluster()) as client, pytest.raises(SafedebugError, match="is not trusted"):
        client.get("/api", deadline)
    contexts = []
    wrap = truststore.SSLContext.wrap_socket
    monkeypatch.setattr(truststore.SSLContext, "wrap_socket", lambda *a, **k: contexts.append(a[0]) or wrap(*a, **k))
    with connect(Cluster()) as client:
        monkeypatch.setenv("SSL_CERT_FILE", world.key_file("ca.crt"))
        client.get("/api", deadline)
    assert [each.verify_mode for each in contexts] == [ssl.CERT_REQUIRED]
