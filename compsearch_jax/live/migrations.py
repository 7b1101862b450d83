"""Turn what earlier releases stored into the current formats, which alone the readers know."""

import sqlite3
from typing import Any


def upgrade_session(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no filters, whose keys may be absent from version 2 as well."""
    return stored | {"version": 2} if stored.get("version") == 1 else stored


def upgrade_database(db: sqlite3.Connection, study_tables: str, *, on_disk: bool) -> None:
    """Version 1 lacks the tables of studies, which the script `study_tables` creates.

    Unless `on_disk`, only this connection gets them, and the file stays as it is.
    """
    if db.execute("PRAGMA user_version").fetchone()[0] != 1:
        return
    if on_disk:
        db.executescript(f"BEGIN; {study_tables} PRAGMA user_version = 2; COMMIT")
    else:
        temporary = study_tables.replace("CREATE TABLE", "CREATE TEMP TABLE")
        db.executescript(f"PRAGMA temp_store = MEMORY; {temporary}")
