"""What the user says about a table of judgments, and the rows that this picks."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compsearch_jax.files.cells import fold, from_text, quoted
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.numerics.errors import BadArgument, name_of


class Condition(NamedTuple):
    column: str
    values: Sequence[str]
    negated: bool = False

    def __str__(self) -> str:
        return f"{self.column}{'!=' if self.negated else '='}{','.join(self.values)}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """What is None or empty is left to the reader."""

    kind: str | None = None
    columns: Sequence[str] = ()
    codes: Sequence[str] = ()
    ties: str | None = None
    votes: Sequence[str] = ()
    where: Sequence[Condition] = ()
    weight: str | None = None
    padding: str | None = None
    group: str | None = None
    by: str | None = None
    time: str | None = None
    """The columns of the participants and of the time taken, which hold no items."""
    ranked: Any = None
    row_weights: Any = None
    row_groups: Any = None
    """These two have an entry for each row, and take the place of a column."""
    decimal: str | None = None
    strict: bool = False


def as_list(values: Any) -> list[str]:
    return [*map(str, values.split(",") if isinstance(values, str) and values else values)]


def as_conditions(where: Any) -> list[Condition]:
    if isinstance(where, Mapping):
        return [
            Condition(str(column), as_list(one if isinstance(one, list | tuple | set) else [one]))
            for column, one in where.items()
        ]
    conditions = []
    for text in [where] if isinstance(where, str) else where:
        if not (parts := re.fullmatch(r"(.+?)(!=|==?)(.*)", text, re.DOTALL)):
            raise BadArgument("where", f"takes COLUMN=A,B or COLUMN!=A; got {quoted(text)}")
        conditions.append(Condition(parts[1], parts[3].split(","), parts[2] == "!="))
    return conditions


def pick_rows(sheet: Sheet, where: Sequence[Condition]) -> Sheet:
    """A value that no row has is probably a slip, and is refused or noted."""
    keep, notes = True, list(sheet.notes)
    for condition in where:
        codes, texts = sheet.distinct(sheet.columns.find_one(condition.column, "where"))
        found = [fold(from_text(text)) for text in texts]
        wanted = {fold(value): value for value in condition.values}
        keep &= (np.isin(found, list(wanted)) != condition.negated)[codes]
        listing = ", ".join(map(quoted, texts[:-1][:10])) + (", …" if len(texts) > 11 else "")
        if not np.any(keep):
            raise BadArgument("where", f"{condition} leaves no row; the column holds {listing}")
        for value in wanted.keys() - set(found):
            cause = f"no row has {quoted(wanted[value])}; there are {listing}"
            notes.append(f"{name_of('where')}: {cause}")
    return dataclasses.replace(sheet.rows(keep), notes=notes) if where else sheet
