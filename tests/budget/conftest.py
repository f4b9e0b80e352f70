from functools import partial

import pytest

from tests.budget.shops import Shop


@pytest.fixture(scope="module")
def restricted(cluster):
    name = cluster.create_namespace("restricted")
    yield name
    cluster.delete_namespace(name)


@pytest.fixture(scope="module")
def open_shop(cluster, restricted):
    """Takes the keywords of Shop.open."""
    return partial(Shop.open, cluster, restricted)


@pytest.fixture(scope="module")
def shop(open_shop):
    """For tests that leave it unharmed."""
    return open_shop(holds=350, memory="512Mi", disk="100Mi")
