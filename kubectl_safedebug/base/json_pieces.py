"""JSON in pieces, for documents with more items than fit in memory."""

import json
from collections.abc import Iterator


def json_pieces(value: object, margin: str = "\n") -> Iterator[str]:
    """As `json.dumps(value, indent=2)`, which cannot take an iterator for a list."""
    inner = margin + "  "
    if isinstance(value, dict):
        brackets, items = "{}", ((f"{json.dumps(key)}: ", item) for key, item in value.items())
    elif isinstance(value, list | tuple | Iterator):
        brackets, items = "[]", (("", item) for item in value)
    else:
        yield json.dumps(value)
        return
    before = brackets[0]
    for label, item in items:
        yield before + inner + label
        yield from json_pieces(item, inner)
        before = ","
    yield margin + brackets[1] if before == "," else brackets
