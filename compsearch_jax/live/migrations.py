"""Turn what earlier releases stored into the current formats, which alone the readers know."""

import sqlite3
from typing import Any

_FROM_VERSION_2 = """
CREATE TABLE editions (
    number INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    questions INTEGER NOT NULL,
    made_up TEXT NOT NULL,
    code TEXT,
    return_url TEXT,
    consent TEXT
);
ALTER TABLE participants ADD COLUMN study TEXT;
ALTER TABLE participants ADD COLUMN edition INTEGER;
ALTER TABLE participants ADD COLUMN consented INTEGER NOT NULL DEFAULT 0;
"""


def upgrade_session(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no filters, whose keys may be absent from version 2 as well."""
    return stored | {"version": 2} if stored.get("version") == 1 else stored


def upgrade_database(db: sqlite3.Connection, study_tables: str) -> None:
    """Version 1 lacks the tables of studies, which the script `study_tables` creates.

    Version 2 does not say in which study or edition someone took part, so both stay null.
    """
    scripts = {1: study_tables, 2: _FROM_VERSION_2}
    if script := scripts.get(db.execute("PRAGMA user_version").fetchone()[0]):
        db.executescript(f"BEGIN; {script} PRAGMA user_version = 3; COMMIT")
