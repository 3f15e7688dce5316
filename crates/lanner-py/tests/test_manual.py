"""Runs the manual's examples, and follows its links."""

import os
import re
import shlex

import pytest
from conftest import ROOT
from test_command import run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples(language):
    return [pytest.param(block, id=page.stem) for page in PAGES for block in blocks(page, language)]


@pytest.fixture(autouse=True)
def beside_the_samples(samples, tmp_path, monkeypatch):
    (tmp_path / "samples").symlink_to(samples)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", examples("python"))
def test_python_prints_what_its_comments_say(code, capsys):
    if "torch" in code and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    exec(code, {})
    expected = re.findall(r"print\(.*\)  # (.*)", code)
    assert expected
    assert set(expected) <= set(capsys.readouterr().out.splitlines())


@pytest.mark.parametrize("script", [one for one in examples("sh") if re.search("^lanner ", one.values[0], re.M)])
def test_commands_find_something(script):
    for line in re.findall("^lanner ([^>\n]*)", script, re.MULTILINE):
        result = run(*shlex.split(line))
        assert (result.returncode, result.stderr) == (0, ""), line


def test_the_rust_example_is_the_crates_doctest():
    [example], source = blocks(ROOT / "docs/api.md", "rust"), (ROOT / "crates/lanner/src/lib.rs").read_text()
    assert [line for line in example.splitlines() if f"//! {line}".strip() not in source.splitlines()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), os.fspath(target)
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
