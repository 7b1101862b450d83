"""A sweep's table as LaTeX or Markdown, and its figure as PDF or SVG."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compsearch_jax.host.atomic import check_destination, replacing
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.intervals import Estimate, student_interval
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.runs import Runs
from compsearch_jax.simulation.summary import Summary

FIGURES, TABLES = (".pdf", ".svg", ".png"), (".tex", ".md")
_HEADINGS = {"queries": "queries", "squared_error": "squared error", "kendall_tau": "Kendall's tau"}
_HEADINGS["log10_distance"] = "log10 distance"
_MARKUP = re.compile(r"[\\`*_{}\[\]<>|#&~$!]")


class _Figure(NamedTuple):
    estimate: Estimate
    is_lower_bound: bool = False


def write_table(path: str | os.PathLike[str], runs: Runs) -> None:
    """Save a row for each run of a sweep, as LaTeX (.tex, for booktabs) or Markdown (.md).

    It has the settings that differ, and each mean and paired difference with its 95% interval.
    A mean of queries has ≥ before it if some searches did not find their target.
    """
    import pandas as pd

    check_destination(path := Path(path), TABLES)
    runs, in_latex = _checked(runs), path.suffix.lower() == ".tex"
    rules = [name for name in ("options", "budget") if len({r.settings[name] for r in runs}) > 1]
    names = list(dict.fromkeys(["strategy", *runs._varied(), *rules]))
    settings = pd.DataFrame(
        {name.replace("_", " "): [_word(run.settings[name]) for run in runs] for name in names}
    )
    baselines = [_word((run.settings["difference"] or {}).get("baseline")) for run in runs]
    if any(baselines):
        settings["baseline"] = baselines
    cells = [{name: _cell(one, in_latex) for name, one in _figures(run).items()} for run in runs]
    table = settings.join(pd.DataFrame(cells)).fillna("")
    if any(broken := [run.endings[Status.BROKEN_DOWN] for run in runs]):
        table["broke down"] = [*map(_word, broken)]
    aligned = ("l" * settings.shape[1]).ljust(table.shape[1], "r")
    if in_latex:
        styled = table.style.format(escape="latex", subset=list(settings)).hide(axis="index")
        text = styled.to_latex(column_format=aligned, hrules=True)
    else:
        table[list(settings)] = settings.map(lambda word: _MARKUP.sub(r"\\\g<0>", word))
        sides = ["left" if side == "l" else "right" for side in aligned]
        text = table.to_markdown(index=False, colalign=sides, disable_numparse=True) + "\n"
    with replacing(path) as file:
        file.write(text.encode())


def write_figure(path: str | os.PathLike[str], runs: Runs) -> None:
    """Save the figure of a sweep, as `compsearch simulate --plot` does: .pdf, .svg or .png."""
    from compsearch_jax.plots.searches import draw

    check_destination(path := Path(path), FIGURES)
    figure = draw(_checked(runs))
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _checked(runs: Any) -> Runs:
    listed = list(runs) if isinstance(runs, Sequence) else [runs]
    if not listed or not all("setting" in getattr(run, "settings", {}) for run in listed):
        raise BadArgument("runs", "must come from sweep, or from a .npz that holds a sweep")
    return Runs(listed)


def _word(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())


def _figures(run: Result | Summary) -> dict[str, _Figure]:
    sets = run.settings["item_sets"]
    freedom = (sets if sets > 1 else run.done) - 1
    figures = {}
    for measure in ([] if run.stop == "budget" else ["queries"]) + run._measures:
        is_cut = measure == "queries" and run.endings[Status.FOUND] < run.done
        mean = student_interval(*run._mean(measure), freedom)
        figures[f"mean {_HEADINGS[measure]}"] = _Figure(mean, is_cut)
    if paired := run.settings["difference"]:
        ends = (math.nan if paired[end] is None else paired[end] for end in ("mean", "low", "high"))
        figures[f"difference in {_HEADINGS[paired['measure']]}"] = _Figure(Estimate(*ends))
    return figures


def _cell(figure: _Figure, in_latex: bool) -> str:
    """As many digits as give the interval's reach two."""
    value, low, high = figure.estimate
    if not math.isfinite(value):
        return ""
    reach = (high - low) / 2
    last = math.floor(math.log10(reach if reach > 0 else abs(value) / 100 or 1)) - 1
    power = (
        0 if -6 <= last <= 4 else math.floor(math.log10(max(abs(value), reach if reach > 0 else 0)))
    )
    written = [f"{x / 10**power:.{max(power - last, 0)}f}" for x in figure.estimate]
    text = "{} [{}, {}]".format(*written) if math.isfinite(reach) else written[0]
    if in_latex:
        text = text.replace(" [", r"\;[") + (rf" \times 10^{{{power}}}" if power else "")
        return "$" + r"\geq " * figure.is_lower_bound + text + "$"
    return "≥ " * figure.is_lower_bound + text + (f" × 1e{power}" if power else "")
