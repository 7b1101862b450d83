"""The editions of a study: one database may serve a pilot, and then the study itself.

Each participant belongs to the edition in which they began, and can earn only its code.
"""

import json
import secrets
import sqlite3
from collections.abc import Iterable

from compsearch_jax.live.site import digest_of
from compsearch_jax.live.study.design import Design

_CODE_BYTES = 4


def enter(db: sqlite3.Connection, design: Design, items: Iterable[int]) -> sqlite3.Row:
    """Record that `design` is being served with these items, and return its edition."""
    numbers = sorted(items)
    db.execute(
        "INSERT INTO studies VALUES (?, ?, ?, ?) ON CONFLICT (task) "
        "DO UPDATE SET items = excluded.items, dim = excluded.dim",
        (design.task, json.dumps(numbers), design.dim, _new_code()),
    )
    asked = design.task, numbers, design.questions, design.repeats, design.checks
    told = design.instructions, design.consent, design.code, design.return_url
    digest, made_up = digest_of(json.dumps([asked, told])), _made_up_code(db, design)
    code = design.code or (None if design.return_url else made_up)
    db.execute(
        "INSERT OR IGNORE INTO editions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (design.task, digest, design.questions, made_up, code, design.return_url, design.consent),
    )
    edition = db.execute("SELECT * FROM editions WHERE digest = ?", (digest,)).fetchone()
    # Version 2 of the database had no editions. Those whom the upgrade found under way go on in
    # this one. Those who had finished get none, since what they finished may have been a pilot.
    db.execute(
        "UPDATE participants SET edition = ? WHERE task = ? AND edition IS NULL AND "
        "length(schedule) > (SELECT count(position) FROM questions WHERE participant = number)",
        (edition["number"], design.task),
    )
    return edition


def _made_up_code(db: sqlite3.Connection, design: Design) -> str:
    """There is one for each length of study. It may have been registered with a platform, so it
    outlasts smaller changes, such as a mended sentence or a picture taken away."""
    query = "SELECT questions, made_up FROM editions WHERE task = ?"
    if codes := dict(map(tuple, db.execute(query, (design.task,)))):
        return codes.get(design.questions) or _new_code()
    return db.execute("SELECT code FROM studies WHERE task = ?", (design.task,)).fetchone()[0]


def _new_code() -> str:
    return secrets.token_hex(_CODE_BYTES).upper()
