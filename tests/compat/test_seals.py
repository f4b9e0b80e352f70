import json

from tests.compat.release import RELEASES, SEALS


def test_no_release_has_lost_gained_or_changed_a_fixture():
    """If this fails, restore the fixture and fix the product: users still have that release's files and containers."""
    assert RELEASES
    assert {release.name: release.digests() for release in RELEASES} == json.loads(SEALS.read_text())
