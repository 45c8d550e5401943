"""The manual's links lead somewhere, and the commands and flags that it shows exist."""

import re
from pathlib import Path

import click
import pytest

from vcprep.cli import cli

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```.*?\n(.*?)^```", re.DOTALL | re.MULTILINE)


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield (file, anchor) for each link that stays in the repository."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def code(page):
    """Return each inline code span and each line of a code block, without comments."""
    lines = "".join(FENCED.findall(page.read_text("utf-8"))).splitlines()
    return [each.partition(" #")[0] for each in (*lines, *re.findall(r"`([^`]+)`", prose(page)))]


def options(command):
    return {flag: each for each in command.params for flag in (*each.opts, *each.secondary_opts)} | {"--help": None}


@each_of([*MANUAL, ROOT / "CHANGELOG.md"])
def test_links_and_anchors_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_the_first_page_links_to_every_other():
    assert set(MANUAL[1:]) <= {path for path, _ in links(MANUAL[0])}


@each_of(MANUAL)
def test_commands_are_shown_with_their_own_flags_and_choices(page):
    for line in code(page):
        if shown := re.match(r"\s*(?:-m )?vcprep ([a-z]+)(.*)", line):
            assert shown[1] in cli.commands, line
            known = options(cli.commands[shown[1]])
            for flag, value in re.findall(r" (--?[a-z][\w-]*)(?: ([a-z0-9][\w-]*))?", shown[2]):
                assert flag in known, line
                if value and isinstance(kind := getattr(known[flag], "type", None), click.Choice):
                    assert value in kind.choices, line


@each_of(MANUAL)
def test_a_flag_that_is_shown_alone_belongs_to_a_command_or_the_installer(page):
    known = {flag for command in cli.commands.values() for flag in options(command)}
    known |= set(re.findall(r'add_argument\("(--[\w-]+)"', (ROOT / "install.py").read_text("utf-8")))
    assert {line.split()[0] for line in code(page) if re.match("--[a-z]", line)} <= known


def test_the_code_names_only_pages_that_exist():
    sources = [ROOT / name for name in ("Makefile", "install.py", "colab.ipynb")]
    sources += [path for folder in ("vcprep", "tests", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[a-z/]+\.md", path.read_text("utf-8"))}
    assert named
    assert named <= {page.relative_to(ROOT).as_posix() for page in MANUAL}
