"""The names of the lab's images. `recipes` says what each holds, and `cache` builds them."""

_NAMES = ("busybox", "app", "named-user", "distroless", "gnu", "debian", "tools", "python", "java", "nginx")
IMAGES = {name: f"lab.test/{name}:1" for name in _NAMES}
PAUSE = "lab.test/pause:1"


def variable(image: str) -> str:
    """The environment variable that names another image for the tests."""
    return f"SAFEDEBUG_TEST_{image.upper().replace('-', '_')}_IMAGE"
