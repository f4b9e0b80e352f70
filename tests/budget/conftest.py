from functools import partial

import pytest

from tests.budget.shops import Shop


@pytest.fixture(scope="module")
def open_shop(cluster, restricted_namespace):
    """Takes the keywords of Shop.open."""
    return partial(Shop.open, cluster, restricted_namespace)


@pytest.fixture(scope="module")
def shop(open_shop):
    """For tests that leave it unharmed."""
    return open_shop(holds=350, memory="512Mi", disk="100Mi")
