"""A program that calls us may hold many descriptors, and must get ours back."""

import sys

import pytest

from kubectl_safedebug.kube.client import connect
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.model.request import Cluster
from tests.support.waiting import wait_until

_WITH_MANY_FILES = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
for _ in range(1100):
    os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_proxy_works_with_over_1024_open_files(world, scheme):
    world.configure(cluster={"proxy-url": f"{scheme}://{world.proxy(scheme).address}"})
    outcome = world.run(world.our_command(), within=[sys.executable, "-c", _WITH_MANY_FILES])
    assert outcome.code == 0, outcome.err
    seen = {(visit.websocket, visit.proxy) for visit in outcome.visits}
    assert seen == {(websocket, f"{scheme} to 127.0.0.1 as None") for websocket in (False, True)}


@pytest.mark.usefixtures("at_home")
def test_a_with_block_closes_the_connections_even_while_an_error_is_held(world, deadline):
    world.configure()
    served, ended = [], []
    world.a.verify_request = lambda request, address: not served.append(request)
    world.a.close_request = ended.append
    with pytest.raises(ApiError) as held, connect(Cluster()) as client:
        client.get("/api", deadline)
        assert (len(served), ended) == (1, [])
        client.get("/nothing", deadline)
    wait_until(lambda: ended == served, "the server to see the connection end")
    assert held.value.status == 404
