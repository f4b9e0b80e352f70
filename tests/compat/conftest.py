"""Earlier releases against today's code. Only the installed command and the public API are used here."""

import pytest

pytest.register_assert_rewrite("tests.compat.runs")

from tests.compat.release import RELEASES  # noqa: E402


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param
