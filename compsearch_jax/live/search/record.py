"""What the visitors' searches have said, read from the database."""

import json
import sqlite3
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Int

from compsearch_jax.files.cells import as_text, write_rows
from compsearch_jax.live.limits import OPTIONS


class Pick(NamedTuple):
    search: sqlite3.Row
    pictures: list[int]
    """The target, the option chosen, and the others, padded with −1 to the widest screen."""


def count_found(db: sqlite3.Connection) -> int:
    return db.execute("SELECT count(*) FROM searches WHERE status = 'found'").fetchone()[0]


def picks(db: sqlite3.Connection) -> Iterator[Pick]:
    """The answers that compare options with a target that the visitor went on to find."""
    width = _widest_screen(db)
    for row in db.execute(
        "SELECT number, visitor, day, trial, mode, strategy, target, answers.options, position, "
        "seconds FROM searches JOIN answers ON search = number "
        "WHERE status = 'found' AND NOT undone AND position >= 0 ORDER BY search, answers.revision"
    ):
        options = json.loads(row["options"])
        if len(options) > 1 and row["target"] not in options:
            chosen = options.pop(row["position"])
            yield Pick(row, [row["target"], chosen, *options] + [-1] * (width - 1 - len(options)))


def pick_table(db: sqlite3.Connection) -> Int[np.ndarray, "picks pictures"]:
    """The `pictures` of each pick."""
    rows = [pick.pictures for pick in picks(db)]
    return np.array(rows, np.int64).reshape(-1, 1 + _widest_screen(db))


def export(db: sqlite3.Connection, file: BinaryIO) -> int:
    """Write a CSV row for each pick, and return how many there are."""
    rows = db.execute("SELECT number, id FROM pictures")
    labels = {number: as_text(label) for number, label in rows} | {-1: ""}
    rejected = [f"rejected{place}" for place in range(1, _widest_screen(db))]
    about = ["visitor", "day", "trial", "mode", "strategy"]
    table = []
    for search, pictures in picks(db):
        cells = [labels[number] for number in pictures]
        seconds = f"{search['seconds']:.3f}"
        table.append([search["number"], *cells, seconds, *(search[name] for name in about)])
    write_rows(file, ["search", "anchor", "chosen", *rejected, "seconds", *about], table, "\n")
    return len(table)


def _widest_screen(db: sqlite3.Connection) -> int:
    """At least the default, so that an export always has the columns for that."""
    # Options are a JSON list of numbers, and not every SQLite has the functions for JSON.
    commas = "length(options) - length(replace(options, ',', ''))"
    return max(
        db.execute(f"SELECT ifnull(max({commas}), 0) + 1 FROM answers").fetchone()[0], OPTIONS
    )
