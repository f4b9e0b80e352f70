import pytest

pytest.register_assert_rewrite("tests.parity.differences")


@pytest.fixture(scope="module")
def node(cluster):
    return cluster.get("/api/v1/nodes")["items"][0]["metadata"]["name"]
