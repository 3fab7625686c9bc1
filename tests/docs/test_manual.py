"""The manual's links lead somewhere, and it names every setting, flag and example."""

import re
from argparse import ArgumentParser
from importlib import import_module

import pytest

from brainforge.commands import NAMES
from brainforge.config.section import Section
from support.paths import ROOT

PAGES = {
    path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}
FENCED = re.compile(r"```.*?```", re.DOTALL)
CODE = " ".join(re.findall(r"```.*?```|`[^`]+`", "\n".join(PAGES.values()), re.DOTALL))
WORDS_IN_CODE = set(re.findall(r"[\w-]+", CODE))


def links(page):
    """Each local link's file and anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", PAGES[page])):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", FENCED.sub("", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def keys(section):
    """Those of this section and of all that derive from it, apart from plug-ins and old formats."""
    if section.__name__ == "_OldKeys":
        return
    if section.__module__.startswith("brainforge.config."):
        yield from section.model_fields
    for derived in section.__subclasses__():
        if derived.__name__ != section.__name__:  # A namesake was made for one file's plug-ins.
            yield from keys(derived)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - listed == set()


def test_every_key_is_named_as_itself_or_as_its_flag():
    every_key = set(keys(Section))
    assert {"lambd", "run_id", "min_lesson_length", "prune"} <= every_key
    missing = {key for key in every_key if not {key, f"--{key.replace('_', '-')}"} & WORDS_IN_CODE}
    assert missing == set()


@pytest.mark.parametrize("command", NAMES)
def test_every_flag_is_named(command):
    parser = ArgumentParser(add_help=False)
    import_module(f"brainforge.commands.{command}").add_arguments(parser)
    flags = {flag for action in parser._actions for flag in action.option_strings}
    assert {command, *flags} - WORDS_IN_CODE == set()


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.*")), ids=lambda path: path.name)
def test_every_example_is_in_the_manual_and_in_a_test(example):
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
    tests = re.sub(r'"[\w.]+": 0x\w+,', "", tests)  # A checksum does not run an example.
    assert example.name in tests
    assert any(example.name in text for text in PAGES.values())
