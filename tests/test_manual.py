"""The manual's examples run, its links lead somewhere, and its reference agrees with the code."""

import re
import tomllib
from pathlib import Path

import pytest

from docs.generate import PAGES
from monitor.cli import build_parser
from monitor.config import Settings

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_api_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = blocks(ROOT / "docs/reference/api.md", "python"), {}
    for example in examples:
        exec(example, names)
    assert len(examples) > 4


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_examples_of_settings_and_commands_are_valid(page):
    for example in blocks(page, "toml"):
        Settings.model_validate(tomllib.loads(example))
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if command := re.match(r"(?:\.venv/bin/)?cdi-monitor ([^#|>]*)", line):
            assert build_parser().parse_args(command[1].split()).command


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text() == PAGES[name](), "run `python -m docs.generate`"
