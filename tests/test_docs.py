import re
import runpy
import signal
from pathlib import Path

import nbclient
import nbformat
import pytest
from marks import slow_except

import compsearch_jax as cs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PRINTS = {
    "README.md": "Result(",
    "docs/python.md": "Result(",
    "docs/extending.md": "Result(searches=500, found=500",
    "docs/judgments.md": "[['tea' 'coffee' 'soup']]",
    "docs/embedding.md": "Embedding(",
    "docs/learning.md": "Learned(",
    "docs/serving.md": "Session(",
    "docs/studies.md": "noise.png",
}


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


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    handler = signal.getsignal(signal.SIGINT)
    nbclient.execute(notebook, cwd=tmp_path)
    signal.signal(signal.SIGINT, handler)  # It leaves the default, whatever was there.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if re.search(r"\bnan\b", output.get("text", ""))]


def test_the_reference_is_what_the_docstrings_give():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    assert sorted(re.findall(r"^### (\w+)", page, re.MULTILINE)) == sorted(cs.__all__)
    rendered = runpy.run_path(str(ROOT / "docs/make_reference.py"))["render"]()
    assert page == rendered, "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
