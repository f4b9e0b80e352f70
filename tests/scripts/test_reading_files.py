"""What holds for every file that users write."""

import codecs
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.documents import parsing
from kubectl_safedebug.documents.manifests import load_custom, load_manifest_targets
from kubectl_safedebug.documents.parsing import load_document
from kubectl_safedebug.scripting.script import load_script

TEXT = "name: café 🔥\nrun: |\n  one\n  two\n"
MEANING = {"name": "café 🔥", "run": "one\ntwo\n"}


def plain(node):
    if isinstance(node.value, dict):
        return {key: plain(value) for key, value in node.value.items()}
    return [plain(item) for item in node.value] if isinstance(node.value, list) else node.value


def refusal(path):
    with pytest.raises(UsageError) as caught:
        load_document(path)
    return f"{caught.value.message} {caught.value.fix}"


SAVED = {
    "utf-8": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "powershell": codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16-without-a-mark": TEXT.encode("utf-16-le"),
    "utf-32": TEXT.encode("utf-32"),
    "utf-16-be-without-a-mark": TEXT.encode("utf-16-be"),
    "utf-32-be": codecs.BOM_UTF32_BE + TEXT.encode("utf-32-be"),
    "utf-32-without-a-mark": TEXT.encode("utf-32-le"),
    "bom-twice": codecs.BOM_UTF8 + TEXT.encode("utf-8-sig"),
    "json-with-a-bom": json.dumps(MEANING).encode("utf-8-sig"),
    "document-marks": f"---\n{TEXT}---\n".encode(),
    "json-with-tabs-and-escaped-emoji": json.dumps(MEANING, indent="\t").encode(),
    "json-from-powershell": json.dumps(MEANING, ensure_ascii=False).encode("utf-16"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_means_the_same_however_it_was_saved(write, form):
    assert plain(load_document(write(SAVED[form]))) == MEANING


@pytest.mark.parametrize("typed", ["no", "010", "true", "1.10", "1e3", "0x1F", "12:30", "2001-01-01", "null", "~", "="])
def test_a_value_that_yaml_would_retype_stays_as_typed(write, typed):
    assert plain(load_document(write(f"send: {typed}"))) == {"send": typed}


def test_a_json_number_stays_as_typed(write):
    assert plain(load_document(write('{"send": 1.10, "run": true}'))) == {"send": "1.10", "run": "true"}


def test_anchors_and_merges_work_and_an_own_key_wins(write):
    document = load_document(write("- &base {in: a, exit: any}\n- {exit: 1, <<: *base}"))
    assert plain(document)[1] == {"in": "a", "exit": "1"}


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
BAD = {
    "duplicate": ("a: 1\nb: 2\na: 3", "line 3: 'a' was already given on line 1"),
    "duplicate-in-json": ('{"a": 1,\n"a": 2}', "line 2: 'a' was already given on line 1"),
    "alias-bomb": (BOMB, "aliases expand to more than 1 MiB"),
    "repeated-text": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 100}]", "line 2: the aliases expand"),
    "alias-to-itself": ("a: &a [*a]", "line 1: YAML reads a leading `*` as an alias"),
    "deep": ("[" * 200_000, "nested more than 64 levels"),
    "deep-json": ("[" * 100 + "]" * 100, "nested more than 64 levels"),
    "large": ("#" * (2**20 + 1), "larger than 1 MiB"),
    "negated-command": ("a: 1\nrun: ! grep error log", "line 2: YAML reads a leading `!` as a tag"),
    "python-tag": ("a: !!python/name:os.getcwd ''", "line 1: YAML reads a leading `!` as a tag"),
    "colon-in-a-value": ("a: 1\nrun: echo b: c", "line 2: this is not valid YAML"),
    "tab": ("a:\n\tb: 1", "Indent with spaces"),
    "regex-in-double-quotes": ('match: "\\d+"', "Use single quotes"),
    "open-quote": ("a: 1\nb: 'x\nc: 2\n", "from line 2"),
    "fence": ("```yaml\na: 1\n```", "line 1: this is a Markdown fence"),
    "comment-in-json": ('{\n  // why\n  "a": 1\n}', "line 2: JSON has no comments"),
    "comment-above-json": ('// why\n{"a":1}', "line 1: JSON has no comments"),
    "no-break-indent": ("a:\n\xa0\xa0b: 1", "line 2: this line holds a no-break space"),
    "no-break-after-key": ("a: 1\nb:\xa01", "line 2: this line holds a no-break space"),
    "escape-character": ("a: 1\nb: \x1b[1m", "line 2: YAML does not allow the character U+001B"),
    "half-an-emoji": ('{"a": "\\ud83d"}', "half of a character"),
    "windows-1252": ("a: 1\nb: café\n".encode("cp1252"), "line 2: byte 0xe9 is not UTF-8 text"),
    "bad-byte-after-a-bom": (codecs.BOM_UTF8 + b"a: 1\nb: caf\xe9\n", "line 2: byte 0xe9 is not UTF-8 text"),
    "utf-16-cut-short": ("a: 1\nb: 2".encode("utf-16")[:-1], "line 2: byte 0x32 is not UTF-16"),
    "two-documents": ("a: 1\n---\na: 2", "line 3: a second document"),
    "list-as-key": ("[a]: 1", "a key must be text"),
    "only-comments": ("# later\n", "There is nothing in"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_refused_with_its_cause(write, case):
    content, expected = BAD[case]
    assert expected in refusal(write(content))


def test_a_syntax_error_does_not_repeat_the_line_which_may_hold_a_token(write):
    assert "s3cret" not in refusal(write("token: s3cret: x"))


def test_a_path_that_is_no_readable_file_is_named(tmp_path):
    assert f"Cannot read {tmp_path}/nope: No such file" in refusal(f"{tmp_path}/nope")
    assert "not a path" in refusal("a\0b")
    assert "Is a directory" in refusal(str(tmp_path))
    assert "larger than 1 MiB" in refusal("/dev/zero")


def test_a_symlink_and_a_pipe_are_read(write, tmp_path):
    (tmp_path / "link").symlink_to(write(TEXT))
    assert plain(load_document(str(tmp_path / "link"))) == MEANING
    reader, writer = os.pipe()
    os.write(writer, TEXT.encode())
    os.close(writer)
    assert plain(load_document(f"/dev/fd/{reader}")) == MEANING
    os.close(reader)


def test_a_pipe_that_nobody_writes_to_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "LONGEST_WAIT", 0.1)
    os.mkfifo(tmp_path / "pipe")
    assert "did not end within" in refusal(str(tmp_path / "pipe"))


WORDS = "steps options run spawn dialog expect exit env name value ports kind metadata items List Pod << 1 ~".split()  # noqa: SIM905
words = st.sampled_from(WORDS) | st.text(max_size=4)
trees = st.recursive(words | st.none(), lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=8)
soup = st.lists(words | st.sampled_from([": ", "\n", "- ", "  ", "[", "]", "{", "}", "&a ", "*a", "'", "|", "? "]))


@settings(deadline=None, max_examples=200, database=None)
@given(trees.map(json.dumps) | soup.map("".join))
def test_any_content_is_either_read_or_refused_with_the_name_of_its_file(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "anything.yaml"
    path.write_text(text, encoding="utf-8")
    for load in (load_script, load_custom, lambda name: load_manifest_targets([name])):
        try:
            load(str(path))
        except UsageError as error:
            assert str(path) in error.message
