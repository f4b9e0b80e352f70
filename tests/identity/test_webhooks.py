"""What a real webhook does to each of our containers is learned before the first is written."""

import pytest

from tests.support import faults
from tests.support.cluster import images
from tests.support.webhooks import WebhookServer

SIDECAR = ("--sidecar", f"side={images.busybox}")
READ = ("--", "sh", "-c", "echo $(id -u):$(id -g); cat $TARGET_ROOT/www/index.html")


@pytest.fixture(scope="module")
def server(cluster, module_namespace):
    return WebhookServer(cluster, module_namespace)


@pytest.mark.parametrize(
    ("lines", "code", "words"),
    [
        ("if new[-1]['name'].startswith('side'): new[-1]['stdin'] = False", "admission-changed", "rewrites side-"),
        ("if new[0]['name'].startswith('debug'): refusal = 'ask #platform'", "refused", "ask #platform"),
        ("if len(everyone) > 1: refusal = 'one for each pod'", "refused", "one for each pod"),
    ],
    ids=["looks at the last", "looks at the first", "counts"],
)
def test_each_of_several_containers_is_tried_as_it_will_be_written(cli, pod, admission, server, lines, code, words):
    admission.webhook(pod, server, lines)
    done = cli.run(*pod.arguments, *SIDECAR, "--", "true")
    assert (done.code, done.error_code, words in done.err) == (125, code, True), done
    pod.assert_untouched()


def test_a_context_that_a_webhook_would_leave_unable_to_start_is_passed_over(cli, make_pod, admission, server):
    pod = make_pod(container={"image": images.distroless})
    admission.webhook(pod, server, "for each in new: each['securityContext']['runAsNonRoot'] = True")
    done = cli.run(*pod.arguments, *READ)
    assert (done.code, done.out) == (0, "10001:10001\ndistroless\n"), done


def test_where_a_webhook_takes_capabilities_away_the_target_is_read_as_its_user(cli, make_pod, admission, server):
    pod = make_pod(container={"image": images.distroless})
    admission.webhook(pod, server, "for each in new: each['securityContext'].get('capabilities', {}).pop('add', 0)")
    done = cli.run(*pod.arguments, "--collect", "target:/www", *READ)
    assert (done.code, done.out) == (0, "10001:10001\ndistroless\n"), done


def test_a_webhook_that_changes_only_the_real_write_is_noticed_at_once(cli, pod, admission, server):
    admission.webhook(pod, server, "if not dry_run: new[0]['command'] = ['true']")
    done = cli.run(*pod.arguments, *SIDECAR, "--", "true")
    assert (done.code, done.error_code, len(pod.ephemeral())) == (125, "admission-changed", 1), done
    assert [each["name"] for each in done.pod["containers"]] == pod.ephemeral_names()


def test_with_no_dry_run_it_takes_force_and_then_the_real_write_chooses(cli, make_namespace, make_pod, proxy):
    """Such a webhook can no longer be created, but one from before Kubernetes 1.22 lives on. These are its words."""
    words = 'admission webhook "old.example.com" does not support dry run'
    proxy.inject(faults.answer(400, words), "dry-run", times=float("inf"))
    pod = make_pod(namespace=make_namespace("baseline"))
    done = cli.run(*pod.arguments, *READ, kubeconfig=proxy.kubeconfig)
    assert (done.code, done.error_code) == (125, "no-dry-run"), done
    assert words in done.err and "cannot check" in done.err and "--force" in done.err
    pod.assert_untouched()
    done = cli.run(*pod.arguments, "--force", *SIDECAR, *READ, kubeconfig=proxy.kubeconfig)
    assert (done.code, done.out, len(pod.ephemeral())) == (0, "0:0\napp\n", 2), done
    assert "took auto: root, nothing added" in done.err
