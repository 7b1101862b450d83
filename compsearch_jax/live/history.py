"""What the visitors' searches have said, read from the database."""

import csv
import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from compsearch_jax.files.cells import as_text
from compsearch_jax.live.limits import OPTIONS


class Pick(NamedTuple):
    search: sqlite3.Row
    pictures: list[int]
    """The target, the option chosen, and the others, padded with −1."""


def count_found(db: sqlite3.Connection) -> int:
    return db.execute("SELECT count(*) FROM searches WHERE status = 'found'").fetchone()[0]


def picks(db: sqlite3.Connection) -> Iterator[Pick]:
    """The answers that compare options with a target that the visitor went on to find."""
    for row in db.execute(
        "SELECT number, visitor, day, trial, mode, strategy, target, answers.options, position, "
        "seconds FROM searches JOIN answers ON search = number "
        "WHERE status = 'found' AND NOT undone AND position >= 0 ORDER BY search, answers.revision"
    ):
        options = json.loads(row["options"])
        if len(options) > 1 and row["target"] not in options:
            chosen = options.pop(row["position"])
            yield Pick(row, [row["target"], chosen, *options] + [-1] * (OPTIONS - 1 - len(options)))


def export(db: sqlite3.Connection, file: TextIO) -> int:
    """Write a CSV row for each pick, and return how many there are."""
    rows = db.execute("SELECT number, id FROM pictures")
    labels = {number: as_text(label) for number, label in rows} | {-1: ""}
    rejected = [f"rejected{place}" for place in range(1, OPTIONS)]
    about = ["visitor", "day", "trial", "mode", "strategy"]
    writer, count = csv.writer(file, lineterminator="\n"), 0
    writer.writerow(["search", "anchor", "chosen", *rejected, "seconds", *about])
    for search, pictures in picks(db):
        cells = [labels[number] for number in pictures]
        seconds = f"{search['seconds']:.3f}"
        writer.writerow([search["number"], *cells, seconds, *(search[name] for name in about)])
        count += 1
    return count
