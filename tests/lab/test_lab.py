"""What other tests take for granted about their cluster."""

import pytest

from tests.support.cluster import images
from tests.support.pods import idler
from tests.support.waiting import wait_until


def beside(pod, image, **fields):
    """A function that runs a shell line in a new ephemeral container, which sees the application."""
    pod.append(idler("beside", image=image, targetContainerName="app", **fields))
    pod.wait_state("beside", "running")
    return lambda line: pod.exec("sh", "-c", line, container="beside", check=False)


@pytest.mark.streams
def test_the_pods_memory_limit_binds_an_ephemeral_container(make_pod):
    run = beside(make_pod(container={"resources": {"limits": {"memory": "64Mi"}}}), images.busybox)
    assert run("dd if=/dev/zero of=/dev/null bs=8M count=1").returncode == 0
    assert run("dd if=/dev/zero of=/dev/null bs=200M count=1").returncode == 137


@pytest.mark.parametrize(
    ("image", "user", "line", "planted"),
    [
        ("python", 10001, "py-spy dump --pid 1", "price_basket"),
        ("java", 10001, "jattach 1 threaddump", "Shop.awaitOrders"),
        ("nginx", 0, "ps -o user,args | grep '^nobody'", "nginx: worker"),
    ],
)
def test_an_application_serves_and_the_tools_look_into_it(make_pod, image, user, line, planted):
    pod = make_pod(container={"image": getattr(images, image)})
    run = beside(pod, images.tools, securityContext={"runAsUser": user})
    wait_until(lambda: run("curl -sf 127.0.0.1:8080").returncode == 0, "a reply")
    assert planted in run(line).stdout


@pytest.mark.parametrize(
    ("image", "line"),
    [
        ("tools", "tcpdump --version && socat -V && strace -V && grep -q libc.so /proc/$$/maps"),
        ("debian", "/bin/bash -c 'taskset -p $$ && renice -n 5 -p $$' && tar --version | grep GNU"),
        ("gnu", "tar --version | grep GNU && ! command -v bash && ! command -v ps"),
    ],
)
def test_an_image_holds_its_programs(pod, image, line):
    done = beside(pod, getattr(images, image))(line)
    assert done.returncode == 0, done
