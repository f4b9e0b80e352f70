import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """write(text) is the path of a file in `tmp_path` that holds it, dedented. Bytes go in as they are."""

    def write_file(content, name="script.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return str(path)

    return write_file
