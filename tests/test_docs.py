"""The manual's examples run, and print what it shows.

A `text` block is the output of the `python` or `sh` block before it.
"""

import ast
import html
import inspect
import re
import runpy
import shlex
import signal
from pathlib import Path
from typing import NamedTuple

import nbclient
import nbformat
import pytest
import typer
from mkdocs.commands.build import build
from mkdocs.config import load_config

import compsearch_jax as cs
from compsearch_jax.cli.main import app, main
from compsearch_jax.models.spec import parse_model, parse_oracle
from compsearch_jax.sweeps.settings import choose_setting
from compsearch_jax.sweeps.strategies import parse_strategy

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
COMMANDS = typer.main.get_command(app).commands
# The parser takes any text for these options, and their help lists the choices.
CHOICES = ["kind", "method", "mode", "similarity", "stop", "strategy", "task"]
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
# A name's heading in the built reference, and the signature under it.
ENTRY = r'<h3 id="compsearch_jax\.(\w+)"[^>]*>(?:(?!</h3>).)*</h3>\s*<div[^>]*><pre>(.*?)</pre>'


class Example(NamedTuple):
    language: str
    code: str
    shown: str = ""

    @property
    def commands(self) -> list[list[str]]:
        """The arguments of each `compsearch` line."""
        lines = self.code.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        split = [shlex.split(line, comments=True) for line in lines]
        calls = [words[words.index("compsearch") + 1 :] for words in split if "compsearch" in words]
        return [words[: words.index(">")] if ">" in words else words for words in calls]

    @property
    def public_data(self) -> list[str]:
        """The manual names a public data set by its folder and its file."""
        return [word for words in self.commands for word in words if "/" in word]


def examples(page: Path) -> list[Example]:
    found: list[Example] = []
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M):
        if language == "text":
            assert [one.shown for one in found[-1:]] == [""], f"no example prints:\n{code}"
            found[-1] = found[-1]._replace(shown=code)
        elif language != "nginx":  # live/test_study_page.py gives that to nginx.
            assert language in ("python", "sh"), f"{page.name}: no test reads ```{language}"
            found.append(Example(language, code))
    return found


def runnable(page: Path) -> list[Example]:
    """Those that need public data come last, so that a skip for its lack skips no others."""
    chosen = [one for one in examples(page) if one.language == "python" or one.shown]
    return sorted(chosen, key=lambda one: bool(one.public_data))


def run_command(arguments: list[str]) -> None:
    with pytest.raises(SystemExit) as ending:
        main(arguments)
    assert ending.value.code == 0, arguments


def words_and_figures(output: str) -> tuple[list[str], list[str]]:
    """Leave out the layout, and what depends on the machine: times, rates and the device."""
    output = re.sub(r"[\d,.]+ s\b|(?<=float\d\d) on \w+(, nearest item by \w+)?", "", output)
    output = re.sub(
        r"searches/s\n(.+\n)+", lambda table: re.sub(r" \S+$", "", table[0], flags=re.M), output
    )
    parts = NUMBER.split(output)
    return [re.sub(r"[\s─]", "", part) for part in parts[::2]], parts[1::2]


def agree(printed: str, shown: str) -> bool:
    """Within 2%, or one in the last of several digits, since JAX's releases round differently."""
    last_digit = 10.0 ** -len(shown.partition(".")[2]) if len(shown) > 1 and "e" not in shown else 0
    one, other = (float(figure.replace(",", "")) for figure in (printed, shown))
    return abs(one - other) <= max(0.02 * abs(other), 1.001 * last_digit)


def matches(printed: str, shown: str) -> bool:
    (words, figures), (shown_words, shown_figures) = map(words_and_figures, (printed, shown))
    return words == shown_words and all(map(agree, figures, shown_figures))


def check_arguments(arguments: list[str]) -> None:
    """Parse a command line and its SPECs, and run nothing."""
    name, *rest = arguments
    given = COMMANDS[name].make_context(name, rest).params
    helps = {option.name: getattr(option, "help", None) for option in COMMANDS[name].params}

    def listed(option: str) -> list[str]:
        return given[option].split(",") if given.get(option) else []

    def ours(option: str) -> list[str]:
        """The manual calls the reader's own module `mine`."""
        return [spec for spec in listed(option) if not spec.startswith("mine:")]

    for spec in ours("model"):
        parse_model(spec)
    for spec in ours("oracle"):
        parse_oracle(spec)
    has_crowd = "preference" in listed("strategy")  # The file is not there to say.
    setting, _ = choose_setting(given.get("setting"), given.get("stop"), has_crowd=has_crowd)
    for spec in ours("strategy"):
        parse_strategy(setting, spec)
    for option in CHOICES:
        for choice in ours(option):
            if choice.partition(":")[0] not in re.findall(r"[\w-]+", helps[option]):
                raise ValueError(f"--{option} has no choice {choice}")
    if name == "study" and given["name"] and not given["name"].endswith(".py"):
        run_command(["study", given["name"], "--source"])


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page == README else pytest.mark.slow)
        for page in PAGES
        if runnable(page)
    ],
)
def test_the_examples_print_what_is_shown(page, tmp_path, monkeypatch, capsys, data_file):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in runnable(page):
        for name in example.public_data:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).symlink_to(data_file(name).resolve())
        if "nnx" in example.code:
            pytest.importorskip("flax.nnx", reason="flax lags behind JAX", exc_type=ImportError)
        if example.language == "python":
            exec(example.code, names)
        for arguments in example.commands:
            run_command(arguments)
        printed = capsys.readouterr().out
        assert matches(printed, example.shown), f"{example.code}\nprints:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_command_lines_parse(page):
    for example in examples(page):
        for arguments in example.commands:
            check_arguments(arguments)


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("1 flagged: 14.61 ±  0.036, in 12.0 s", True),
        ("1 flagged: 15.54 ± 0.035, in 3.1 s", False),
        ("0 flagged: 14.54 ± 0.035, in 3.1 s", False),
        ("1 flagged: nan ± 0.035, in 3.1 s", False),
        ("1 cleared: 14.54 ± 0.035, in 3.1 s", False),
    ],
)
def test_only_rounding_and_times_may_differ(printed, same):
    assert matches(printed, "1 flagged: 14.54 ± 0.035, in 3.1 s") == same


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("simulate --serches 10", "No such option"),
        ("simulate --model probit:0.1,gama-ckl", "gama-ckl"),
        ("simulate --strategy mcmv", "ideal-point"),
        ("embed rows.csv --method map", "no choice map"),
    ],
)
def test_a_wrong_command_line_is_noticed(line, fault):
    with pytest.raises(Exception, match=fault):
        check_arguments(line.split())


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    handler = signal.getsignal(signal.SIGINT)
    nbclient.execute(notebook, cwd=tmp_path)
    signal.signal(signal.SIGINT, handler)  # It leaves the default, whatever was there.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if re.search(r"\bnan\b", output.get("text", ""))]


@pytest.mark.slow
def test_the_manual_builds_and_its_reference_has_every_signature(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path), strict=True))
    made_for_you = runpy.run_path(str(ROOT / "docs/hooks.py"))["MADE_FOR_YOU"]
    page = (tmp_path / "reference.html").read_text("utf-8")
    documented = dict(re.findall(ENTRY, page, re.DOTALL))
    assert sorted(documented) == sorted(cs.__all__)
    for name, markup in documented.items():
        shown = ast.parse(f"def {html.unescape(re.sub('<[^>]*>', '', markup)).strip()}: ...")
        arguments = [node.arg for node in ast.walk(shown) if isinstance(node, ast.arg)]
        expected = [] if name in made_for_you else inspect.signature(getattr(cs, name)).parameters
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
