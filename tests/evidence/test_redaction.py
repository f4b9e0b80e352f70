"""What is left of a variable's value in the saved manifest and events: nothing, wherever it is repeated."""

import base64
import gzip
import json

import pytest

from kubectl_safedebug.evidence.redaction import Redactor
from kubectl_safedebug.model.pod import Pod

SECRET, OLD = 'hunter2-"s3cret"', "an-earlier-password"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF\n-----END KEY-----"
ENV = {"PASSWORD": SECRET, "KEY": KEY, "PIN": "4711", "SERVICE": "checkout", "DEBUG": "true", "N": "1"}
REFERENCE = {"name": "FROM", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
APPLIED = json.dumps({"spec": {"containers": [{"name": "app", "env": [{"name": "PASSWORD", "value": OLD}]}]}})


def pod(annotations=None, **container):
    env = [*({"name": name, "value": value} for name, value in ENV.items()), REFERENCE]
    app = {"name": "app", "image": "shop/checkout:1", "env": env, **container}
    metadata = {"name": "checkout-0", "annotations": annotations or {}, "managedFields": [{"manager": "kubectl"}]}
    return Pod({"metadata": metadata, "spec": {"containers": [app]}})


def cleaned(subject, document=None):
    return Redactor(subject).redacted(document or subject.raw)


def test_names_and_references_stay_and_the_pod_that_was_given_is_unchanged():
    subject = pod()
    result = cleaned(subject)
    expected = [*({"name": name, "value": "<redacted>"} for name in ENV), REFERENCE]
    assert result["spec"]["containers"][0]["env"] == expected
    assert "managedFields" not in result["metadata"] and subject == pod()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (APPLIED, APPLIED.replace(OLD, "<redacted>").replace(" ", "")),
        (json.dumps({"env": {"A": OLD}}), '{"env":{"A":"<redacted>"}}'),
        (json.dumps({"env": [f"A={OLD}"]}), '{"env":["A=<redacted>"]}'),
        (json.dumps({"original": APPLIED}), '{"original":"<redacted>"}'),
        (json.dumps({"url": f"db://me:{SECRET}@db"}), '{"url":"db://me:<redacted>@db"}'),
        (f"env:\n- name: PASSWORD\n  value: {OLD}\n", "<redacted>"),
        (base64.b64encode(gzip.compress(APPLIED.encode(), mtime=0)).decode(), "<redacted>"),
        ("[" * 100_000, "<redacted>"),
        (f"login with {SECRET}!", "login with <redacted>!"),
        (f"quoted {json.dumps(SECRET)}", 'quoted "<redacted>"'),
        ("key: |\n  " + KEY.replace("\n", "\n  "), "key: |" + "\n  <redacted>" * 3),
        ("pin 4711, build 147110", "pin <redacted>, build 147110"),
        ("checkout has 1 replica: true", None),
        ('{"networks": ["default"]}', None),
        ("0123456789abcdef" * 8, None),
    ],
    ids=lambda text: str(text)[:30],
)
def test_an_annotation(text, expected):
    assert cleaned(pod({"note": text}))["metadata"]["annotations"] == {"note": expected or text}


def test_a_virtual_clusters_token_is_redacted_by_its_key():
    assert "eyJ" not in str(cleaned(pod({"vcluster.loft.sh/token-abc": "eyJ.a.b"})))


def test_arguments_probes_and_events_that_repeat_a_value():
    probe = {"httpGet": {"path": "/?pin=4711", "httpHeaders": [{"name": "Auth", "value": SECRET}]}}
    subject = pod(args=[f"--password={SECRET}", "--workers=1"], livenessProbe=probe)
    app = cleaned(subject)["spec"]["containers"][0]
    assert app["args"] == ["--password=<redacted>", "--workers=1"]
    assert "hunter2" not in str(app) and "4711" not in str(app)
    events = {"items": [{"message": f"Probe of checkout failed: bad password {SECRET}"}]}
    assert cleaned(subject, events) == {"items": [{"message": "Probe of checkout failed: bad password <redacted>"}]}
