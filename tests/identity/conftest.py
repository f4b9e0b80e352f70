import pytest

from tests.identity.policies import Admission


@pytest.fixture
def admission(cluster):
    made = Admission(cluster)
    yield made
    made.close()
