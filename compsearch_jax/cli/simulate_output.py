"""The runs of `compsearch simulate` as a table for people."""

import json
import math
from collections.abc import Sequence
from typing import Any

import typer

from compsearch_jax.cli.common import print_rows
from compsearch_jax.simulation.runs import Runs

_SETTINGS = ("strategy", "model", "oracle", "items", "dim", "oracle_dim")
_RULES = ("prior", "searches", "stop", "epsilon", "budget")
_LAWS = {"power": "C × {}^b", "log": "C + b × log2({})", "linear": "C + b × {}"}
_ENDINGS = {
    "out_of_budget": "were cut off by the budget",
    "out_of_items": "ran out of items",
    "history_full": "filled their history",
    "broken_down": "broke down",
}


def print_table(lines: Sequence[dict[str, Any]]) -> None:
    """Print the settings that all runs share, a row for each run, and what qualifies the rows."""
    first = lines[0]
    matched = all(line["model"] == line["oracle"] and not line["oracle_dim"] for line in lines)
    names = [name for name in (*_SETTINGS, *_RULES) if any(line[name] for line in lines)]
    names = [name for name in names if not (matched and name == "oracle")]
    if any(line["options"] != 2 for line in lines):
        names.insert(names.index("searches"), "options")
    varied = [name for name in names if any(line[name] != first[name] for line in lines)]
    shared = [name for name in names if name not in varied]
    if len({line["flip_rate"] for line in lines}) > 1:
        varied.append("flip_rate")
    paired = any(line["difference"] for line in lines)
    rows = [
        {name.replace("_", " "): _cell(line[name]) for name in varied} | _row(line, paired)
        for line in lines
    ]
    title = (f"{name.replace('_', ' ')} {_cell(first[name])}" for name in shared)
    typer.echo(", ".join(title) + "\n")
    print_rows(rows, left=_SETTINGS[:3])
    for note in _notes(lines):
        typer.echo(note)


def print_growth(runs: Runs, settings: Sequence[str], law: str, as_json: bool) -> None:
    """Fit the cost along each of these `settings`."""
    for along in settings:
        frame = runs.growth(along, law=law)
        lines = json.loads(frame.to_json(orient="records", double_precision=15))
        if as_json:
            for line in lines:
                typer.echo(json.dumps({"growth": along, "law": law} | line))
            continue
        typer.echo(f"\nThe cost fitted as {_LAWS[law].format(along)}, with 95% intervals:\n")
        rows = []
        for line in lines:
            value, low, high = (_cell(line.pop(name), ".3g") for name in ("value", "low", "high"))
            row = {name.replace("_", " "): _cell(cell) for name, cell in line.items()}
            rows.append(row | {"b": f"{value} [{low}, {high}]"})
        print_rows(rows, left=_SETTINGS[:3])


def _row(line: dict[str, Any], paired: bool) -> dict[str, str]:
    if line["setting"] == "preference":
        return _row_of_people(line, paired)
    if line["stop"] == "budget":
        row = {"queries": f"{line['mean_queries']:g}"}
    else:
        mean = with_error(line["mean_queries"], line["stderr_queries"])
        row = {"found" if line["epsilon"] is None else "stopped": _cell(line["found"])}
        row["mean queries"] = f"≥ {mean}" if line["mean_is_lower_bound"] else mean
    if "mean_squared_error" not in line and line["stop"] != "budget":
        for share, queries in line["quantiles"].items():
            row[f"{float(share):.0%}"] = _cell(queries and int(queries))
        row |= {f"within {m}": f"{share:.1%}" for m, share in line["share_within"].items()}
    for name, heading in ("squared_error", "mean squared error"), ("kendall_tau", "Kendall's tau"):
        if f"mean_{name}" in line:
            row[heading] = with_error(line[f"mean_{name}"], line[f"stderr_{name}"])
    if line["setting"] == "continuous":
        row["median log10 distance"] = _cell(line["median_log10_distance"], ".2f")
    if claims := line.get("claims"):
        row |= {
            name: with_error(claims[name], claims[f"stderr_{name}"]) for name in ("claimed", "held")
        }
    return row | _comparison(line, paired, "+.3g")


def _row_of_people(line: dict[str, Any], paired: bool) -> dict[str, str]:
    """The squared error is left out. It counts axes that change nobody's ranking."""
    mean, error = (line[f"{name}_kendall_tau"] for name in ("mean", "stderr"))
    wrong = "–" if mean is None else with_error(100 * mean, error and 100 * error) + "%"
    row = {"questions": f"{line['mean_queries']:g}", "pairs ranked wrongly": wrong}
    return row | _comparison(line, paired, "+.1%")


def _comparison(line: dict[str, Any], paired: bool, form: str) -> dict[str, str]:
    """The last columns: any difference from the first strategy, in this `form`, and the speed."""
    row = {}
    if paired:
        difference = line["difference"] or dict.fromkeys(("mean", "low", "high", "ratio"))
        mean, low, high = (_cell(difference[name], form) for name in ("mean", "low", "high"))
        row["difference"] = mean if difference["low"] is None else f"{mean} [{low}, {high}]"
        row["ratio"] = _cell(difference["ratio"], ".3g")
    rate = line["searches_per_s"]
    return row | {"searches/s": _cell(rate, ",.0f" if rate >= 10 else ".2g")}


def _notes(lines: Sequence[dict[str, Any]]) -> list[str]:
    first = lines[0]
    among = f"between {first['item_sets']} sets" if first["item_sets"] > 1 else "for one set"
    among = f", {among} of items" if first["items"] else ""
    notes = [f"± is the standard error{among}. The answers are simulated."]
    if of_people := first["setting"] == "preference":
        notes = [
            "Each search questions a simulated person, drawn from the fit's crowd, and then ranks "
            "the items for them.",
            "With no question, "
            f"the crowd's average taste ranks {first['crowd_kendall_tau']:.1%} of "
            "a person's pairs wrongly. A coin would get 50% wrong.",
            "± is the standard error. Real people follow the fit less closely, so expect more "
            "errors from them.",
        ]
    if first["oracle_dim"] and any(line["model"] for line in lines):
        notes.append(
            "The oracle answers from its own features, and the model is for the strategy's. Unless "
            "both are given, they flip the same share of answers."
        )
    if claims := first.get("claims"):
        notes.append(
            f"Over screens {claims['first']} to {claims['last']}, claimed is the probability given "
            f"to the {claims['best']} best items, and held is how often they held the target."
        )
    if paired := next((line["difference"] for line in lines if line["difference"]), None):
        measure, same = f"mean {paired['measure'].replace('_', ' ')}", "targets"
        if of_people:
            measure, same = "percentage points", "people"
        notes.append(
            f"The difference is in {measure} from {paired['baseline']}, on the same {same}, with "
            "its 95% interval."
        )
    for ending, words in _ENDINGS.items():
        counts = [line[ending] for line in lines]
        if any(counts) and (first["stop"], ending) != ("budget", "out_of_budget"):
            bound = "" if first["stop"] == "budget" else "; ≥ marks the mean as a lower bound"
            by_row = f" (by row: {'; '.join(map(_cell, counts))})" if len(counts) > 1 else ""
            notes.append(f"{sum(counts):,} searches {words}{by_row}{bound}.")
    floored = sum(line.get("at_precision_floor", 0) for line in lines)
    if floored and not of_people:
        advice = "; --float64 goes further" if first["dtype"] == "float32" else ""
        notes.append(f"{floored:,} searches came as near as {first['dtype']} can tell{advice}.")
    for line in lines:
        if (line["queries_a_stage"] or 0) > line["budget"]:
            stage = f"a stage takes {line['queries_a_stage']:,} queries"
            notes.append(f"{line['strategy']} never moved: {stage}. Raise --budget, or omit it.")
    methods = "/".join(dict.fromkeys(line["nearest"] for line in lines if line["nearest"]))
    methods = methods and f", nearest item by {methods}"
    notes.append(
        f"Seed {first['seed']}, {first['dtype']} on {first['backend']}{methods}; "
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


def _cell(value: Any, form: str = "") -> str:
    if value is None:
        return "–"
    if not form and isinstance(value, int):
        return f"{value:,}"
    return format(value, form)
