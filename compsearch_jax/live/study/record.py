"""What the participants have answered, read from the database."""

import itertools
import json
import sqlite3
import statistics
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from compsearch_jax.files.cells import as_text, write_rows
from compsearch_jax.files.judgments.formats import shown_columns
from compsearch_jax.judgments.limits import ADAPTIVE, AS_CHECK, RANDOM, SAMPLING


class Answer(NamedTuple):
    participant: int
    place: int
    items: list[int]
    """Their numbers, as they were shown."""
    chosen: int
    sampling: str
    repeats: int | None
    """The place of the question that this one asks again."""
    seconds: float

    def passes(self, task: str) -> bool:
        """As a check. The right answer is the anchor itself, or else the item shown once."""
        return self.items.count(self.chosen) == (2 if task == "triplet" else 1)


def tasks(db: sqlite3.Connection) -> list[str]:
    """Those that have participants."""
    return [task for (task,) in db.execute("SELECT DISTINCT task FROM participants ORDER BY task")]


def answers(db: sqlite3.Connection, task: str) -> Iterator[Answer]:
    """By participant, and in the order given."""
    for participant, place, text, position, *rest in db.execute(
        "SELECT participant, place, items, position, sampling, repeats, seconds FROM questions "
        "JOIN participants ON participant = number WHERE task = ? AND position IS NOT NULL "
        "ORDER BY participant, place",
        (task,),
    ):
        items = json.loads(text)
        yield Answer(participant, place, items, items[position + (task == "triplet")], *rest)


def count_answers(db: sqlite3.Connection, task: str) -> int:
    query = "SELECT count(position) FROM questions JOIN participants ON participant = number"
    return db.execute(f"{query} WHERE task = ?", (task,)).fetchone()[0]


def export(db: sqlite3.Connection, task: str, file: BinaryIO) -> int:
    """Write a CSV row for each answer, and return how many there are."""
    rows = db.execute("SELECT number, id FROM pictures")
    labels = {number: as_text(label) for number, label in rows}
    people, chosen = _participants(db, task), "answer" if task == "triplet" else "odd"
    table = []
    for answer in answers(db, task):
        person = people[answer.participant]
        cells = [labels[number] for number in (*answer.items, answer.chosen)]
        repeats = "" if answer.repeats is None else answer.repeats + 1
        about = [f"{answer.seconds:.3f}", answer.sampling, answer.place + 1, repeats, person["day"]]
        table.append([as_text(person["participant"]), *cells, *about])
    others = "seconds", SAMPLING, "question", "repeat_of", "day"
    write_rows(file, ["participant", *shown_columns(task), chosen, *others], table, "\n")
    return len(table)


def progress(db: sqlite3.Connection, task: str) -> dict[str, Any]:
    """The study's totals, and under `people` a line for each participant."""
    people, counts = _participants(db, task), dict.fromkeys([RANDOM, ADAPTIVE, AS_CHECK], 0)
    for number, own in itertools.groupby(answers(db, task), lambda answer: answer.participant):
        given = list(own)
        people[number] |= _conduct(given, task)
        for answer in given:
            counts[answer.sampling] += 1
    lines = [
        person | {"finished": person["answers"] == person["questions"]}
        for person in people.values()
    ]
    (served,) = db.execute("SELECT items FROM studies WHERE task = ?", (task,)).fetchone()
    return {
        "task": task,
        "items": len(json.loads(served)),
        "participants": len(lines),
        "finished": sum(line["finished"] for line in lines),
        "answers": sum(counts.values()),
        "random": counts[RANDOM],
        "adaptive": counts[ADAPTIVE],
        "checks": counts[AS_CHECK],
        "failed": [line["participant"] for line in lines if line["checks_failed"]],
        "people": lines,
    }


def _conduct(given: list[Answer], task: str) -> dict[str, Any]:
    checks = [answer.passes(task) for answer in given if answer.sampling == AS_CHECK]
    same = [one.chosen == given[one.repeats].chosen for one in given if one.repeats is not None]
    return {
        "answers": len(given),
        "checks": len(checks),
        "checks_failed": checks.count(False),
        "repeats": len(same),
        "repeats_same": sum(same),
        "median_seconds": statistics.median(one.seconds for one in given) if given else None,
    }


def _participants(db: sqlite3.Connection, task: str) -> dict[int, dict[str, Any]]:
    """As if none had answered. One whose id was not kept goes by their number."""
    rows = db.execute(
        "SELECT participants.number, id, day, length(schedule), study, edition, code, consented "
        "FROM participants LEFT JOIN editions ON edition = editions.number "
        "WHERE participants.task = ? ORDER BY participants.number",
        (task,),
    ).fetchall()
    prefix = "no id " if any(row["id"] for row in rows) else ""  # An id has no spaces.
    return {
        number: {"participant": label or f"{prefix}{number}", "day": day, "questions": questions}
        | {"study": study or None, "edition": edition, "code": code, "consented": bool(consented)}
        | _conduct([], task)
        for number, label, day, questions, study, edition, code, consented in rows
    }
