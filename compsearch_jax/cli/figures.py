"""The figures of a run, as JSON and as a table for people."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.result import Result

_QUANTILES = (0.5, 0.9, 0.99)
_SETTINGS = ("strategy", "model", "oracle", "items", "dim")
_ENDINGS = {
    "out_of_budget": "were cut off by the budget",
    "out_of_items": "ran out of items",
    "history_full": "filled their history",
    "broken_down": "broke down",
}


def measure(result: Result, within: Sequence[int]) -> dict[str, Any]:
    """The figures of `result`, as plain values with None for NaN and infinity."""
    counts = np.bincount(result.status, minlength=len(Status)).tolist()
    figures = {"searches": result.done}
    figures |= {status.name.lower(): counts[status] for status in Status if status}
    names = ["mean_queries", "stderr_queries"]
    if result.squared_error is not None:
        names += ["mean_squared_error", "stderr_squared_error"]
    quantiles = zip(map(str, _QUANTILES), map(_plain, result.quantile(_QUANTILES)), strict=True)
    return {
        **figures,
        **{name: _plain(getattr(result, name)) for name in names},
        "mean_is_lower_bound": figures["found"] < result.done,
        "quantiles": dict(quantiles),
        "share_within": {str(m): float(result.share_within(m)) for m in within},
        "searches_per_s": _plain(result.searches_per_s),
        "compile_s": result.compile_s,
    }


def print_table(lines: Sequence[dict[str, Any]]) -> None:
    """Print the settings that all runs share, a row for each run, and what qualifies the rows."""
    first = lines[0]
    matched = all(line["model"] == line["oracle"] for line in lines)
    names = [name for name in _SETTINGS if not (matched and name == "oracle")]
    varied = [name for name in names if any(line[name] != first[name] for line in lines)]
    shared = [name for name in (*names, "searches", "stop", "budget") if name not in varied]
    if len({line["flip_rate"] for line in lines}) > 1:
        varied.append("flip_rate")
    rows = [
        {name.replace("_", " "): _cell(line[name]) for name in varied} | _row(line)
        for line in lines
    ]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in rows[0]:
        table.add_column(heading, justify="left" if heading in _SETTINGS[:3] else "right")
    for row in rows:
        table.add_row(*row.values())

    # A narrow terminal wraps the lines, which is better than cutting digits off.
    console = Console(width=1000, markup=False, highlight=False, emoji=False)
    console.print(", ".join(f"{name} {_cell(first[name])}" for name in shared), end="\n\n")
    console.print(table)
    console.print()
    for note in _notes(lines):
        console.print(note)


def _row(line: dict[str, Any]) -> dict[str, str]:
    rate = {"searches/s": _cell(round(line["searches_per_s"]))}
    if line["stop"] == "budget":
        error = with_error(line["mean_squared_error"], line["stderr_squared_error"])
        return {"queries": f"{line['mean_queries']:g}", "mean squared error": error} | rate
    mean = with_error(line["mean_queries"], line["stderr_queries"])
    row = {"found": _cell(line["found"]), "mean queries": "≥ " * line["mean_is_lower_bound"] + mean}
    for share, queries in line["quantiles"].items():
        row[f"{float(share):.0%}"] = _cell(queries and int(queries))
    return row | {f"within {m}": f"{share:.1%}" for m, share in line["share_within"].items()} | rate


def _notes(lines: Sequence[dict[str, Any]]) -> list[str]:
    first = lines[0]
    among = f"between {first['item_sets']} sets" if first["item_sets"] > 1 else "for one set"
    notes = [f"± is the standard error, {among} of items. The answers are simulated."]
    for ending, words in _ENDINGS.items():
        counts = [line[ending] for line in lines]
        if any(counts) and (first["stop"], ending) != ("budget", "out_of_budget"):
            bound = "" if first["stop"] == "budget" else "; ≥ marks the mean as a lower bound"
            by_row = f" (by row: {'; '.join(map(_cell, counts))})" * (len(counts) > 1)
            notes.append(f"{sum(counts):,} searches {words}{by_row}{bound}.")
    methods = "/".join(dict.fromkeys(line["nearest"] for line in lines))
    notes.append(
        f"Seed {first['seed']}, {first['dtype']} on {first['backend']}, nearest item by {methods}; "
        f"{sum(line['compile_s'] for line in lines):.1f} s of compiling."
    )
    return notes


def with_error(mean: float | None, error: float | None) -> str:
    """Two digits of the error, and as many decimals of the mean."""
    if mean is None:
        return "–"
    if not error:
        return f"{mean:.4g}" if error is None else f"{mean:.4g} ± 0"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    if decimals > 8 or mean > 1e9:
        return f"{mean:.4g} ± {error:.2g}"
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"


def _cell(value: Any) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _plain(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
