import pytest

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.kube.errors import ApiError
from tests.support import faults
from tests.support.pods import LivePod

NAMES = [f"pod-{number:02}" for number in range(11)]


@pytest.fixture(scope="module")
def path(cluster, module_namespace):
    for name in NAMES:
        LivePod.create(cluster, module_namespace, name, wait=False, schedulerName="nobody")
    return f"/api/v1/namespaces/{module_namespace}/pods"


@pytest.fixture
def names(make_client, proxy, path, deadline):
    def listed(deadline=deadline, **flags):
        client = make_client(proxy.kubeconfig, **{"chunk_size": 4} | flags)
        return [item["metadata"]["name"] for item in client.pages(path, deadline)]

    return listed


def limits(proxy):
    return [exchange.query.get("limit") for exchange in proxy.seen]


def test_a_page_is_fetched_only_when_it_is_needed(make_client, proxy, path, deadline):
    items = make_client(proxy.kubeconfig, chunk_size=4).pages(path, deadline, metadata_only=True)
    first = next(items)
    assert "spec" not in first and len(proxy.seen) == 1
    assert [item["metadata"]["name"] for item in (first, *items)] == NAMES
    assert limits(proxy) == ["4", "4", "4"]


@pytest.mark.parametrize("page", [0, 1, 2])
@pytest.mark.parametrize(
    "fault", [faults.answer(429), faults.answer(503), faults.half_reply], ids=["429", "503", "cut"]
)
def test_a_page_that_fails_is_fetched_again(names, proxy, fault, page):
    proxy.inject(fault, "list", skip=page)
    assert names() == NAMES
    assert limits(proxy) == ["4"] * 4


@pytest.mark.parametrize("fault", [faults.answer(504), faults.page(504, "Gateway"), faults.never_answer])
def test_the_page_is_halved_when_the_server_times_out(names, proxy, fault):
    proxy.inject(fault, lambda exchange: int(exchange.query["limit"]) > 2, times=99)
    assert names(request_timeout=1.5) == NAMES
    assert limits(proxy)[:2] == ["4", "2"]


def test_a_list_without_pages_gets_them_when_the_server_times_out(names, proxy):
    proxy.inject(faults.answer(504), "list")
    assert names(chunk_size=0) == NAMES
    assert limits(proxy) == [None, "500"]


def test_after_an_expired_token_the_list_starts_again_and_gives_nothing_twice(names, proxy):
    proxy.inject(faults.answer(410), "list", skip=2)
    assert names() == NAMES
    assert ["continue" in exchange.query for exchange in proxy.seen] == [False, True, True, False, True, True]


def test_a_token_that_always_expires_is_an_error_and_not_a_short_list(names, proxy):
    proxy.inject(faults.answer(410), lambda exchange: "continue" in exchange.query, times=99)
    with pytest.raises(ApiError, match="410"):
        names()


def test_a_server_that_always_times_out_ends_in_a_timeout(names, proxy):
    proxy.inject(faults.answer(504), "list", times=99)
    with pytest.raises(DeadlineExceeded, match="504"):
        names(Deadline.after(1.5))
    assert limits(proxy)[:3] == ["4", "2", "1"]
