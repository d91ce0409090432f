"""The manual and the examples run as written."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import valuefit as vf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console|toml)(?: (\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_resolve_and_its_code_runs(page, command):
    """A block that names a file, as in ```toml study.toml, is written to that file."""
    text, names = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    links = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", text))
    assert [link for link in links if not (page.parent / link).exists()] == []
    for language, name, code in BLOCK.findall(text):
        if name:
            Path(name).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "console":
            for line in re.findall(r"^\$ valuefit (.*)", code.replace("\\\n", ""), re.MULTILINE):
                status, _, errors = command(*shlex.split(line, comments=True))
                assert not status, errors


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_an_example_runs(script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed)
    assert "nan" not in printed.lower().split()


def test_the_api_page_has_every_public_name():
    assert [name for name in vf.__all__ if f"`{name}`" not in (ROOT / "docs" / "api.md").read_text("utf-8")] == []


def test_the_index_of_equations_points_at_code_that_exists():
    index = re.findall(r"\| ((?:`\w+`,? )+)in `([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert len(index) > 15
    for names, file in index:
        source = (ROOT / "src" / "valuefit" / file).read_text("utf-8")
        assert all(re.search(rf"^(class|def) {name}\b", source, re.MULTILINE) for name in re.findall(r"\w+", names))
