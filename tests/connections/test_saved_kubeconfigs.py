"""A kubeconfig as editors, shells and web pages leave it: read as a clean one is, or refused with the cause."""

import pytest

from kubectl_safedebug.kube.config.kubeconfig import load
from kubectl_safedebug.kube.config.yaml_text import MOST_VALUES
from kubectl_safedebug.kube.errors import BadConfig

CLEAN = """\
# Zoë's
current-context: prod
contexts:
- name: prod
  context:
    user: me
    namespace: shop
users:
- name: me
  user:
    token: hunter2
"""


def loaded(tmp_path, content):
    (path := tmp_path / "config").write_bytes(content if isinstance(content, bytes) else content.encode())
    config = load(str(path))
    return config.current_context, config.contexts, config.users


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_other_encodings_and_line_ends(tmp_path, encoding):
    assert loaded(tmp_path, CLEAN.replace("\n", "\r\n").encode(encoding)) == loaded(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN.replace("    token", "\ttoken"), ["line 11, column 1", "cannot start any token", "not tabs"]),
        (CLEAN.replace("    ", "\xa0" * 4).replace("  ", "\xa0" * 2), ["Line 5", "no-break space"]),
        (CLEAN.replace("    namespace", "    \xa0namespace"), ["Line 7", "no-break space"]),
        (CLEAN.replace("token: ", "token:\xa0"), ["Line 11", "no-break space"]),
        (CLEAN.encode("cp1252"), ["Line 1", "not UTF-8"]),
        (CLEAN.replace("hunter2", "hunter2\x1b[0m"), ["line 11", "U+001B"]),
        (CLEAN.replace("hunter2", "*hunter2"), ["line 11, column 12", "undefined alias"]),
        (CLEAN.replace("hunter2", "!!int hunter2"), ["does not fit its tag"]),
        (CLEAN.replace("hunter2", "!!bool hunter2"), ["does not fit its tag"]),
        (CLEAN.replace("hunter2", "hunter2: x"), ["line 11", "mapping values are not allowed"]),
        (CLEAN.replace("hunter2", '"hunter2'), ["end of stream", "quoted scalar"]),
        (CLEAN + "x: " + "[" * 200_000, ["nest"]),
        (CLEAN + "x:\n" + "- 1\n" * MOST_VALUES, ["too large", "--minify"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_what_cannot_be_read_names_its_cause_and_never_a_value(tmp_path, content, said):
    with pytest.raises(BadConfig) as raised:
        loaded(tmp_path, content)
    words = f"{raised.value.message} {raised.value.fix}"
    assert [each for each in said if each not in words] == [] and "hunter2" not in words.replace(str(tmp_path), "")


def test_a_no_break_space_inside_a_value_is_kept(tmp_path):
    assert loaded(tmp_path, CLEAN.replace("hunter2", "a\xa0b"))[2] == {"me": {"token": "a\xa0b"}}
