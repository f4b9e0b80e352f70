"""A kubeconfig's YAML, in bounded time. An error gives the parser's reason and place, and never the line's text."""

import json
import re
from typing import Any

import yaml

from kubectl_safedebug.kube.errors import BadConfig

MOST_VALUES = 300_000
"""Some 8,000 clusters, each with a user and a context. The time goes by values, not by bytes."""
_DEEPEST = 64
_BASE = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Before a key it is no error to YAML: it becomes part of the key, and the setting is lost in silence.
_ODD_SPACE = re.compile("(?m)^(?:[ -]*| *(?:- )?[a-zA-Z][a-zA-Z-]*:)[\xa0\u2007\u202f\u3000]")
_QUOTED_WORD = re.compile(r""" (['"])(?!<).{3,}\1""")


def parse_yaml(content: bytes, path: str) -> Any:
    """The first document."""
    text = _decoded(content, path)
    if not text.isascii() and (found := _ODD_SPACE.search(text)):
        line = text.count("\n", 0, found.start()) + 1
        message = f"Line {line} of {path} holds a no-break space, as text copied from a web page often does."
        raise BadConfig(message, "Use plain spaces.")
    try:
        _check_size(text, path)
        return next(yaml.load_all(text, _loader()), None)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        message = f"{path} is not valid YAML, at line {line}: the character U+{error.character:04X} is not allowed."
        raise BadConfig(message, "Remove it, and save the file as UTF-8.") from None
    except (ValueError, LookupError, AttributeError, RecursionError):
        raise BadConfig(f"{path} is not valid YAML: a value does not fit its tag, or holds itself.") from None


def _decoded(content: bytes, path: str) -> str:
    try:
        # JSON and YAML have the same rule for telling UTF-8, UTF-16 and UTF-32 apart.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise BadConfig(f"Line {line} of {path} is not {error.encoding.upper()} text.", "Save it as UTF-8.") from None


def _check_size(text: str, path: str) -> None:
    """Parsing alone is quick and lets signals in. Building the values is neither, and overflows the stack if deep."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, _BASE)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.DocumentEndEvent):
            return
        if depth > _DEEPEST:
            raise BadConfig(f"{path} is nested more than {_DEEPEST} levels deep.", "Check that it is the right file.")
        if count > MOST_VALUES:
            raise BadConfig(
                f"{path} is too large: it holds more than {MOST_VALUES:,} values.",
                "Keep what you need: kubectl config view --minify --flatten --context NAME > FILE",
            )


def _loader() -> Any:
    # Dates and numbers stay text, as a context called 2024-01-01 must.
    resolvers = {
        first: [(tag, pattern) for tag, pattern in known if tag.endswith((":null", ":bool", ":merge"))]
        for first, known in _BASE.yaml_implicit_resolvers.items()
    }
    # Python's own YAML writer leaves these tags, and kubectl takes what they mark for text.
    as_text = {
        "tag:yaml.org,2002:binary": lambda loader, node: loader.construct_yaml_binary(node).decode(errors="replace"),
        None: lambda loader, node: loader.construct_scalar(node),
    }
    settings = {"yaml_implicit_resolvers": resolvers, "yaml_constructors": _BASE.yaml_constructors | as_text}
    return type("Loader", (_BASE,), settings)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: str) -> BadConfig:
    # The parser quotes aliases and tags, and a token that starts with * or ! is one to it.
    reason = _QUOTED_WORD.sub("", " ".join(filter(None, [error.problem, error.context])))
    if not (mark := error.problem_mark):
        return BadConfig(f"{path} is not valid YAML: {reason}.")
    line = "".join(text.split("\n", mark.line + 1)[mark.line : mark.line + 1])
    fix = "Indent with spaces, not tabs." if re.match(r"[ -]*\t", line) else "Check the indentation and quotes there."
    return BadConfig(f"{path} is not valid YAML, at line {mark.line + 1}, column {mark.column + 1}: {reason}.", fix)
