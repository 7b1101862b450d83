"""Turn what earlier releases stored into the current formats, which alone the readers know."""

import sqlite3
from collections.abc import Sequence
from typing import Any


def upgrade_session(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no filters, whose keys may be absent from version 2 as well."""
    return stored | {"version": 2} if stored.get("version") == 1 else stored


def upgrade_database(db: sqlite3.Connection, scripts: Sequence[str]) -> None:
    """Run those of `scripts`, one for each version, that the database has not had.

    Version 2 does not say in which study or edition someone took part, so both stay null.
    """
    if lacking := scripts[db.execute("PRAGMA user_version").fetchone()[0] :]:
        db.executescript(f"BEGIN; {''.join(lacking)} PRAGMA user_version = {len(scripts)}; COMMIT")
