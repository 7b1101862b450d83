import ast
import html
import inspect
import re
import runpy
import signal
from pathlib import Path

import nbclient
import nbformat
import pytest
from marks import slow_except
from mkdocs.commands.build import build
from mkdocs.config import load_config

import compsearch_jax as cs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
PRINTS = {
    "README.md": "Result(",
    "docs/python.md": "Result(",
    "docs/extending.md": "Result(searches=500, found=500",
    "docs/judgments.md": "[['tea' 'coffee' 'soup']]",
    "docs/embedding-python.md": "held-out loss 0.",
    "docs/analysis.md": "People(12, 1 flagged)",
    "docs/collecting.md": "(100, 3)",
    "docs/command.md": "model_parameter",
    "docs/catalogues.md": "found 42",
    "docs/learning.md": "Learned(",
    "docs/serving.md": "Session(",
    "docs/studies.md": "noise.png",
}
MADE_FOR_YOU = runpy.run_path(str(ROOT / "docs/hooks.py"))["MADE_FOR_YOU"]
# A name's heading in the built reference, and the signature under it.
ENTRY = r'<h3 id="compsearch_jax\.(\w+)"[^>]*>(?:(?!</h3>).)*</h3>\s*<div[^>]*><pre>(.*?)</pre>'


@pytest.mark.parametrize(
    "page",
    slow_except(
        PRINTS,
        "README.md",
        "docs/judgments.md",
        "docs/extending.md",
        "docs/serving.md",
        "docs/studies.md",
    ),
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    exec("\n".join(blocks), {"__name__": "example"})
    output = capsys.readouterr().out
    assert (PRINTS[page] in output, "nan" in output) == (True, False), output


@pytest.mark.parametrize("path", slow_except(NOTEBOOKS, NOTEBOOKS[0]), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    handler = signal.getsignal(signal.SIGINT)
    nbclient.execute(notebook, cwd=tmp_path)
    signal.signal(signal.SIGINT, handler)  # It leaves the default, whatever was there.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if re.search(r"\bnan\b", output.get("text", ""))]


def test_the_manual_builds_and_its_reference_has_every_signature(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path), strict=True))
    page = (tmp_path / "reference.html").read_text("utf-8")
    documented = dict(re.findall(ENTRY, page, re.DOTALL))
    assert sorted(documented) == sorted(cs.__all__)
    for name, markup in documented.items():
        shown = ast.parse(f"def {html.unescape(re.sub('<[^>]*>', '', markup)).strip()}: ...")
        arguments = [node.arg for node in ast.walk(shown) if isinstance(node, ast.arg)]
        expected = [] if name in MADE_FOR_YOU else inspect.signature(getattr(cs, name)).parameters
        assert sorted(arguments) == sorted(expected), name
        assert f'id="{name.lower()}"' in page
    assert not re.findall(r'id="compsearch_jax[\w.]*\._\w+"', page)
    assert "<blockquote>" not in page  # What Markdown makes of an example's bare prompts.


def anchors(page: Path) -> list[str]:
    """Those of the headings, and of the names that the reference documents."""
    headings = re.findall(r"^(?:#+ |::: compsearch_jax\.)(.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_no_topic_of_the_reference_takes_the_anchor_of_a_name():
    found = anchors(ROOT / "docs/reference.md")
    assert len(found) == len(set(found))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w.-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchor in anchors(target), f"{file}#{anchor}"
