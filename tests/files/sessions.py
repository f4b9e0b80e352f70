"""What the tests through the command ask about a run."""

import hashlib


def assert_ended(pod, report):
    """The run's own containers, since the pod is shared."""
    (entry,) = report["pods"]
    assert entry["containers"]
    for container in entry["containers"]:
        pod.wait_state(container["name"], "terminated", 30)
    pod.assert_unharmed()


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
