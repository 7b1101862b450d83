"""A study's progress, for people."""

from typing import Any

import typer

from compsearch_jax.cli.common import print_rows

_MOST_LISTED = 30


def print_progress(line: dict[str, Any]) -> None:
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
        print_rows([*map(_row, people)], left=("participant", "began"))
    if len(people) < line["participants"]:
        typer.echo("Only those who failed a check are listed; --json has everybody.")
    typer.echo(f"{len(line['failed']) or 'None'} of the participants failed a check.\n")


def _row(person: dict[str, Any]) -> dict[str, str]:
    seconds = person["median_seconds"]
    return {
        "participant": person["participant"],
        "began": person["day"],
        "answers": f"{person['answers']:,} of {person['questions']:,}",
        "checks failed": f"{person['checks_failed']:,} of {person['checks']:,}",
        "repeats the same": f"{person['repeats_same']:,} of {person['repeats']:,}",
        "median seconds": "–" if seconds is None else f"{seconds:.1f}",
    }
