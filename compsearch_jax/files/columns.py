"""Name the columns of a table, and pick them as a user asks."""

import re
from collections.abc import Iterable, Mapping, Sequence

from compsearch_jax.files.cells import quoted
from compsearch_jax.numerics.errors import BadArgument

# What pandas and R call the row numbers of a table that was saved with them.
ROW_NUMBERS = re.compile(r"(?i)|unnamed: ?\d+(\.\d+)?|\.\.\.\d+|level_0|index")


def known_columns(cells: list[str], roles: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """For each role, the column of the first of its names that the header `cells` has."""
    names = [cell.strip(' #"').casefold() for cell in cells]
    return {
        role: names.index(name)
        for role, known in roles.items()
        for name in reversed(known)
        if name in names
    }


class Columns:
    """The columns of a table, which has `names` if it has a header."""

    def __init__(self, count: int, names: list[str] | None = None) -> None:
        self.count, self.names = count, names

    def describe(self, column: int) -> str:
        """How a message refers to `column`."""
        name = self.names[column] if self.names else ""
        return f"column {quoted(name) if name else column + 1}"

    def spell(self, column: int) -> str:
        """How an option refers to `column`."""
        name = self.names[column] if self.names else ""
        is_plain = re.fullmatch(r"[^-,=!][^,=!]*", name) and (self.names or []).count(name) == 1
        return name if is_plain else str(column + 1)

    def look_up(self, wanted: str) -> list[int]:
        """The columns with a name, in any letter case, or a number: 1 is first, and −1 last."""
        for fold in (str.strip, lambda name: name.strip().casefold()):
            if found := [
                i for i, name in enumerate(self.names or []) if fold(name) == fold(wanted)
            ]:
                return found
        if wanted.strip().removeprefix("-").isdecimal() and 1 <= abs(int(wanted)) <= self.count:
            return [int(wanted) - 1 if int(wanted) > 0 else self.count + int(wanted)]
        return []

    def find(self, wanted: str, argument: str) -> list[int]:
        """As `look_up`, also for several with commas between. It refuses a name that is unknown."""
        if found := self.look_up(wanted):
            return found
        if "," in wanted:
            return self.find_all(wanted.split(","), argument)
        known = f"with no header, columns go by number, from 1 to {self.count}"
        if self.names:
            known = "the columns are " + ", ".join(map(quoted, self.names[:30]))
            if self.count > 30:
                known += ", …"
        raise BadArgument(argument, f"{quoted(wanted)} names no column; {known}")

    def find_all(self, wanted: Iterable[str], argument: str) -> list[int]:
        """The columns that any of `wanted` names."""
        return [column for name in wanted for column in self.find(name, argument)]

    def find_one(self, wanted: str, argument: str) -> int:
        """The one column that `wanted` names."""
        found = self.find(wanted, argument)
        if len(found) > 1:
            raise BadArgument(
                argument, f"{quoted(wanted)} names {len(found)} columns; give a number"
            )
        return found[0]
