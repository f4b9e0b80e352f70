"""Parallel workers must collect the same tests, so no name may depend on the time, on chance or on a set's order."""

import os
import subprocess
import sys
import time


def collected(root, hash_seed):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    listing = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if line.startswith("tests/")]


def test_every_collection_gives_the_same_names(pytestconfig):
    first = collected(pytestconfig.rootpath, "1")
    time.sleep(1)  # So that a timestamp in whole seconds differs.
    assert first
    assert collected(pytestconfig.rootpath, "2") == first
