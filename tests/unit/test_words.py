"""Users need none of the words that we have for our own parts."""

import ast
import re
from pathlib import Path

import pytest

import kubectl_safedebug
from kubectl_safedebug.model.request import FLAGS, SUBCOMMANDS, flags_of
from schema.generate import REFERENCE_FILE, reference

PACKAGE = Path(kubectl_safedebug.__file__).parent
OURS = re.compile(r"\b((keeper|guard|scout|ledger)s?|(falls?|fell|fallen|falling) silent)\b", re.IGNORECASE)
DOCS = REFERENCE_FILE.parent
FOR_DEVELOPERS = {"internals", "performance", "soak"}
USER_PAGES = [DOCS.parent / "README.md", *sorted(page for page in DOCS.glob("*.md") if page.stem not in FOR_DEVELOPERS)]


def sentences(path):
    """Strings with a space in them, which stored names and codes lack. Docstrings are for us."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [text for text in texts if isinstance(text, str) and " " in text]


def test_no_message_or_help_line_has_a_word_of_ours():
    texts = [text for path in PACKAGE.rglob("*.py") for text in sentences(path)]
    recipes = [line for path in PACKAGE.rglob("*.yaml") for line in path.read_text().splitlines()]
    texts += [line for line in recipes if not line.lstrip().startswith("#")]
    assert "Nothing was changed." in texts and [text for text in texts if OURS.search(text)] == []


@pytest.mark.parametrize("page", USER_PAGES, ids=lambda page: page.name)
def test_a_page_for_users_has_them_only_as_stored_names(page):
    prose = re.sub(r"`[^`]*`|\]\(.*?\)", "", page.read_text())
    assert OURS.findall(prose) == []


def test_the_reference_is_current_and_has_every_option():
    assert REFERENCE_FILE.read_text() == reference(), "Run `python -m schema.generate`."
    assert [name for name in FLAGS if not re.search(rf"--{name}[ `]", reference())] == []


@pytest.mark.parametrize("subcommand", SUBCOMMANDS[:-1])
def test_completion_offers_every_option(offline_cli, subcommand):
    offered = offline_cli.run("__complete", subcommand, "--", report=False).out.splitlines()[:-1]
    assert [line.split()[0] for line in offered] == [f"--{name}" for name in flags_of(subcommand)]
