"""A pod and its events without the values of its environment variables, wherever those are repeated."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kubectl_safedebug.model.pod import Json, Pod

REDACTED = "<redacted>"

_FREE_TEXT = frozenset({"annotations", "args", "command", "httpGet", "message"})
_SHORTEST, _SHORTEST_INSIDE_A_WORD = 4, 8
"""Looking for `1` or `on` would only garble the text."""
_CREDENTIAL_KEY = re.compile("token|password", re.IGNORECASE)
# Some tools keep the applied manifest as YAML, and others compress it and write it in base64.
_OPAQUE_MANIFEST = re.compile(r"(?=.*\benv\b).*\bvalue\b|(?![0-9a-f]*\Z)[A-Za-z0-9+/_-]{80,}=*\s*\Z", re.DOTALL)


class Redactor:
    def __init__(self, pod: Pod) -> None:
        containers = pod.init_containers + pod.containers + pod.ephemeral_containers
        names = [each.get(key, "") for each in containers for key in ("name", "image")]
        # A service's name in a variable is no secret, and hiding it would spoil every event.
        public = "\n".join([pod.name, pod.namespace, pod.node, *pod.labels.values(), *names, "true", "false"])
        values = (entry.get("value", "") for each in containers for entry in each.get("env") or [])
        forms = {form for value in values for form in _forms(value) if len(form) >= _SHORTEST and form not in public}
        patterns = [
            re.escape(form) if len(form) >= _SHORTEST_INSIDE_A_WORD else rf"(?<!\w){re.escape(form)}(?!\w)"
            for form in sorted(forms, key=len, reverse=True)
        ]
        self._repeats = re.compile("|".join(patterns) or "(?!)")

    def redacted(self, document: Json) -> Json:
        return dict(self._value(document, False))

    def _field(self, key: str, value: Any, free_text: bool) -> Any:
        if key == "env":
            return _without_values(value)
        if key == "annotations" and isinstance(value, dict):
            return {name: self._annotation(name, text) for name, text in value.items()}
        return self._value(value, free_text or key in _FREE_TEXT)

    def _value(self, value: Any, free_text: bool) -> Any:
        if isinstance(value, dict):
            return {key: self._field(key, each, free_text) for key, each in value.items() if key != "managedFields"}
        if isinstance(value, list):
            return [self._value(each, free_text) for each in value]
        if not (free_text and isinstance(value, str)):
            return value
        return REDACTED if _OPAQUE_MANIFEST.match(value) else self._repeats.sub(REDACTED, value)

    def _annotation(self, name: str, text: Any) -> Any:
        if _CREDENTIAL_KEY.search(name):
            return REDACTED
        if not isinstance(text, str):
            return self._value(text, True)
        try:
            if isinstance(parsed := json.loads(text), dict | list):
                cleaned = self._value(parsed, True)
                return text if cleaned == parsed else json.dumps(cleaned, separators=(",", ":"), ensure_ascii=False)
        except ValueError:
            pass
        except RecursionError:
            return REDACTED
        return self._value(text, True)


def _forms(value: str) -> Iterator[str]:
    yield value
    yield json.dumps(value)[1:-1]
    # A key or a certificate is indented anew wherever it is pasted.
    yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * _SHORTEST_INSIDE_A_WORD)


def _without_values(env: Any) -> Any:
    """In an annotation it may also be a mapping, or a list of NAME=VALUE."""
    if isinstance(env, list):
        return [_without_value(entry) for entry in env]
    return dict.fromkeys(env, REDACTED) if isinstance(env, dict) else REDACTED


def _without_value(entry: Any) -> Any:
    if not isinstance(entry, dict):
        name, equals, _ = str(entry).partition("=")
        return f"{name}={REDACTED}" if equals else REDACTED
    return {key: each if key in ("name", "valueFrom") else REDACTED for key, each in entry.items()}
