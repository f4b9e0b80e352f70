"""The kubelet resets /etc/hosts whenever a container starts. The application's own lines must outlive that."""

import pytest

from tests.support import faults
from tests.support.cluster import images

LINES = "192.0.2.7\tdb.internal\n  192.0.2.8 * $(id) \\n # [a-z]\n"
ADDS_LINES = {
    "env": [{"name": "ADDED", "value": LINES}],
    "lifecycle": {"postStart": {"exec": {"command": ["sh", "-c", 'printf %s "$ADDED" >>/etc/hosts']}}},
}


def enters_the_application(exchange):
    return exchange.kind == "exec" and exchange.query["container"] == "app"


@pytest.mark.long
def test_the_applications_lines_are_kept_or_the_user_is_told(cli, proxy, make_pod):
    pod = make_pod(container=ADDS_LINES)
    before = pod.exec("cat", "/etc/hosts").stdout
    assert before.endswith(LINES)

    proxy.inject(faults.answer(400), enters_the_application)
    refused = cli.run(*pod.arguments, "--", "true", kubeconfig=proxy.kubeconfig)
    assert refused.error_code == "needs-consent" and "could not save them" in refused.err, refused
    pod.assert_untouched()

    # Neither of these containers may write to the file.
    proxy.inject(faults.drop, enters_the_application, skip=1)
    both = ("--run-as=1000", f"--sidecar=idle={images.busybox}")
    done = cli.run(*pod.arguments, *both, "--", "cat", "/etc/hosts", kubeconfig=proxy.kubeconfig)
    assert (done.code, done.out) == (0, before) and "we put 2 lines back" in done.err, done
    failed = cli.run(*pod.arguments, "--direct", "--", "/no/such/command")
    assert failed.code == 127 and "we put 2 lines back" in failed.err, failed
    waiting = cli.run(*pod.arguments, "--image=lab.test/absent:1", "--image-pull-policy=Never", "--", "true")
    assert waiting.error_code == "image-pull" and "starts after all" in waiting.err, waiting
    assert pod.exec("cat", "/etc/hosts").stdout == before

    proxy.inject(faults.answer(400), enters_the_application, skip=1)
    lost = cli.run(*pod.arguments, "--", "true", kubeconfig=proxy.kubeconfig)
    assert lost.code == 0 and "may be gone" in lost.err, lost


def test_an_application_that_does_not_name_the_file_is_not_entered(cli, proxy, shared_pod):
    done = cli.run(*shared_pod.arguments, "--", "true", kubeconfig=proxy.kubeconfig)
    assert done.code == 0 and "/etc/hosts" not in done.err, done
    assert not any(map(enters_the_application, proxy.seen))
