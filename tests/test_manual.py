"""The manual's examples run, its links lead somewhere, and its reference agrees with the code."""

import itertools
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from docs.generate import PAGES
from monitor.cli import build_parser
from monitor.config import Settings

ROOT = Path(__file__).parent.parent
MANUAL = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def _tokens(page):
    return MarkdownIt("js-default").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each relative link or image."""
    for token in (child for block in _tokens(page) for child in block.children or ()):
        if address := token.attrGet("href") or token.attrGet("src"):
            parts = urlsplit(address)
            if not parts.scheme:
                yield page.parent / unquote(parts.path) if parts.path else page, unquote(parts.fragment)


def anchors(page):
    """The anchor of each heading, as GitHub makes it."""
    return {
        re.sub(r"[^\w\- ]", "", "".join(part.content for part in text.children).lower()).replace(" ", "-")
        for opening, text in itertools.pairwise(_tokens(page))
        if opening.type == "heading_open"
    }


def test_the_api_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = blocks(ROOT / "docs/reference/api.md", "python"), {}
    for example in examples:
        exec(example, names)
    assert len(examples) > 4


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_examples_of_settings_and_commands_are_valid(page):
    for example in blocks(page, "toml"):
        Settings.model_validate(tomllib.loads(example))
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if command := re.match(r"(?:\.venv/bin/)?cdi-monitor ([^#|>]*)", line):
            assert build_parser().parse_args(shlex.split(command[1])).command


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    listed = {index, *(target for target, _ in links(index))}
    assert {page.resolve() for page in (ROOT / "docs").rglob("*.md")} <= {page.resolve() for page in listed}


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text() == PAGES[name](), "run `python -m docs.generate`"
