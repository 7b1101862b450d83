"""`compsearch report`."""

import itertools
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from compsearch_jax.cli.common import print_rows
from compsearch_jax.live.limits import MODES, PAUSE_S
from compsearch_jax.numerics.errors import BadArgument

_MOST_LISTED = 30
_APART = ("study", "edition")
_ENDS = ("mean", "low", "high")
_MEASURES = {"queries": "queries a search", "seconds": "seconds an answer"}


def report(
    database: Annotated[Path, typer.Argument(metavar="DATABASE", help="What serve wrote.")],
    mode: Annotated[
        str | None,
        typer.Option(metavar="|".join(MODES), help="Only these searches.", show_default="both"),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="A JSON object for each strategy or study.")
    ] = False,
) -> None:
    """Show a study's progress and who failed its checks, or compare strategies of search."""
    import compsearch_jax
    from compsearch_jax.live.database import reading
    from compsearch_jax.live.search import trials
    from compsearch_jax.live.study import record

    if mode not in (None, *MODES):
        raise BadArgument("mode", f"must be {' or '.join(MODES)}; got {mode!r}")
    with reading(database) as db:
        lines = trials.report(db, mode)
        studies = [] if mode else [record.progress(db, task) for task in record.tasks(db)]
    if not lines and not studies:
        what = "such searches" if mode else "searches or participants"
        typer.echo(f"{database} has no {what} yet.", err=True)
    elif as_json:
        for line in lines + studies:
            typer.echo(json.dumps(line | {"version": compsearch_jax.__version__}, allow_nan=False))
    else:
        for study in studies:
            _print_study(study)
        if lines:
            _print_trials(lines)


def _print_trials(lines: list[dict[str, Any]]) -> None:
    trials = [[*trial] for _, trial in itertools.groupby(lines, lambda line: line["trial"])]
    for trial in trials:
        if not any(line["searches"] for line in trial):
            typer.echo(f"Trial {trial[0]['trial']}: nobody has answered\n")
            continue
        among = "between visitors" if trial[0]["unit"] == "visitor" else "for its one visitor"
        typer.echo(f"Trial {trial[0]['trial']}: means, with 95% intervals {among}\n")
        print_rows(_rows(trial), left=("strategy",))
    typer.echo(f"Answers over {PAUSE_S} s are not timed.")
    if unanswered := sum(line["unanswered"] for line in lines):
        typer.echo(f"Searches with no answer ({unanswered:,}) are not counted.")
    if unfinished := sum(line["searches"] - line["found"] for line in lines):
        typer.echo(
            f"The queries leave out the searches that are open or were given up ({unfinished:,}), "
            "which tend to be the long ones."
        )
    if len(trials) > 1:
        typer.echo("Trials do not compare, since the server learns from one to the next.")


def _rows(lines: list[dict[str, Any]]) -> list[dict[str, str]]:
    rows = []
    for line in lines:
        row = {"strategy": line["strategy"]}
        row |= {name: f"{line[name]:,}" for name in ("visitors", "searches", "found")}
        for measure, heading in _MEASURES.items():
            row[heading] = _cell("", *(line[f"{end}_{measure}"] for end in _ENDS))
        rows.append(row)
    for line in lines[1:]:
        row = dict.fromkeys(rows[0], "") | {"strategy": f"{line['strategy']} − {line['baseline']}"}
        for measure, heading in _MEASURES.items():
            difference = line[f"difference_{measure}"]
            row[heading] = _cell("+", *(difference[end] for end in _ENDS))
        rows.append(row)
    return rows


def _cell(sign: str, mean: float | None, low: float | None, high: float | None) -> str:
    if mean is None:
        return "–"
    style = f"{sign}z.2f"  # The z keeps a minus off what rounds to 0.
    return f"{mean:{style}}" + ("" if low is None else f" [{low:{style}}, {high:{style}}]")


def _print_study(line: dict[str, Any]) -> None:
    """All participants of a small study, and of a large one those who failed a check."""
    judged = line["answers"] - line["checks"]
    typer.echo(
        f"The {line['task']} study: {line['finished']:,} of {line['participants']:,} participants "
        f"have finished.\n{line['answers']:,} answers: {line['adaptive']:,} to chosen questions, "
        f"{line['random']:,} to random ones and {line['checks']:,} to checks. That is "
        f"{judged / line['items']:,.1f} for each of {line['items']:,} items.\n"
    )
    people = sorted(line["people"], key=lambda person: -person["checks_failed"])
    if len(people) > _MOST_LISTED:
        people = people[: len(line["failed"])]
    if people:
        # One id may have a line for a pilot, and another for the study itself.
        telling = [name for name in _APART if len({one[name] for one in line["people"]}) > 1]
        rows = [_person_row(person, telling) for person in people]
        print_rows(rows, left=("participant", *telling, "began"))
    if len(people) < line["participants"]:
        typer.echo("Only those who failed a check are listed; --json has everybody.")
    typer.echo(f"{len(line['failed']) or 'None'} of the participants failed a check.\n")


def _person_row(person: dict[str, Any], telling: list[str]) -> dict[str, str]:
    seconds = person["median_seconds"]
    return {
        "participant": person["participant"],
        **{name: str(person[name] or "–") for name in telling},
        "began": person["day"],
        "answers": f"{person['answers']:,} of {person['questions']:,}",
        "checks failed": f"{person['checks_failed']:,} of {person['checks']:,}",
        "repeats the same": f"{person['repeats_same']:,} of {person['repeats']:,}",
        "median seconds": "–" if seconds is None else f"{seconds:.1f}",
    }
