"""Decide what each column of a table of judgments means."""

import dataclasses
import re
from collections.abc import Sequence

from compsearch_jax.embedding.limits import MOST_OPTIONS, WIDTHS
from compsearch_jax.files.cells import is_missing, is_number, number, quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.layout import counts_up

_NAMES = {
    "anchor": "anchor head center centre reference ref query target probe",
    "near": "near nearer winner closer close positive pos similar chosen",
    "far": "far farther further loser negative neg dissimilar rejected",
    "left": "left option1 optiona",
    "right": "right option2 optionb",
    "answer": "answer winner chosen choice response selected",
    "odd": "odd oddoneout oddone outlier",
    "central": "central mostcentral",
    "weight": "count counts weight weights votes n frequency",
    "screen": "screen",
}
_SLOTS = {
    "triplet": ("anchor", "near", "far"),
    "answer": ("anchor", "left", "right", "answer"),
    "odd-one-out": ("", "", "odd"),
    "most-central": ("central", "", ""),
}
_ANCHORLESS = {"odd-one-out": "odd", "most-central": "central"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """What the user says about a file of judgments. None leaves it to the reader."""

    kind: str | None = None
    columns: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None


@dataclasses.dataclass(frozen=True)
class Roles:
    kind: str
    ids: list[int]
    """The columns of ids, in the order of the kind."""
    weight: int | None
    group: int | None
    open_ended: bool
    """Whether a row may go on past the table's width, with more options."""
    guessed: bool
    """Whether a header's names left the order of the columns to decide."""


def roles_of(name: str) -> set[str]:
    """What a column called `name` is known to hold."""
    word = re.sub(r"(ids?|index|idx)$", "", re.sub(r"[\W_]", "", name.casefold()))
    return {role for role, names in _NAMES.items() if word in names.split()}


def find_roles(columns: Columns, sample: list[list[str]], request: Request) -> Roles:
    """`sample` holds the first rows of data, each with a cell for each of `columns`."""
    named: dict[str, list[int]] = {}
    for column, name in enumerate(columns.names or []):
        for role in roles_of(name):
            named.setdefault(role, []).append(column)
    weight = _optional(columns, request.weight, "--weight", named.get("weight"))
    by_row = request.group == "row" and "row" not in (columns.names or [])
    group = None if by_row else _optional(columns, request.group, "--group", named.get("screen"))
    ids = columns.find_all(request.columns, "--columns")
    kind, guessed = request.kind or "triplet", False
    if ids:
        if len(set(ids)) < len(ids):
            raise ValueError("--columns names a column twice")
        last = roles_of(columns.names[ids[-1]]) if columns.names else set()
        kind = "answer" if request.kind is None and len(ids) == 4 and "answer" in last else kind
    else:
        kind = _kind_of(named, columns, request.kind)
        taken = [weight, group, *named.get("screen", [])]
        ids, guessed = _by_name_or_order(kind, named, _in_use(columns, sample, taken), columns)
    if len(ids) == WIDTHS.get(kind, 0) + 1 and weight is None:
        weight = ids.pop()
        _check_weights(columns, sample, ids, weight, kind)
    _check_ids(sample, ids, kind)
    open_ended = kind not in WIDTHS and not request.columns and (guessed or not columns.names)
    return Roles(kind, ids, weight, group, open_ended, guessed)


def _optional(
    columns: Columns, given: str | None, option: str, named: list[int] | None
) -> int | None:
    return columns.find_one(given, option) if given is not None else named[0] if named else None


def _kind_of(named: dict[str, list[int]], columns: Columns, given: str | None) -> str:
    """A header that shows the kind overrules one that is compatible with it."""
    shown = next((kind for kind, role in _ANCHORLESS.items() if role in named), None)
    if named.keys() >= {"anchor", "left", "right", "answer"}:
        shown = "answer"
    elif named.keys() >= {"anchor", "near", "far"}:
        lists = (columns.names or [])[named["far"][0]].casefold().startswith("rejected")
        shown = "choice" if lists else "triplet"
    elif named.keys() >= {"left", "right"} and shown is None and given in (None, "triplet"):
        return "answer"
    if given and shown and given != shown and {given, shown} & _ANCHORLESS.keys():
        raise ValueError(
            f"the header shows judgments of kind {shown}, not {given}; "
            "leave --kind out, or name the columns with --columns"
        )
    return shown or given or "triplet"


def _in_use(columns: Columns, sample: list[list[str]], taken: list[int | None]) -> list[int]:
    """The columns that are left once empty ones and row numbers are set aside."""
    names = columns.names or [""] * columns.count
    used = [
        column
        for column in range(columns.count)
        if column not in taken and (names[column] or any(row[column].strip() for row in sample))
    ]
    if len(used) > 3 and columns.names and names[used[0]].lower() in ("", "unnamed: 0", "index"):
        return used[1:]
    return used


def _by_name_or_order(
    kind: str, named: dict[str, list[int]], free: list[int], columns: Columns
) -> tuple[list[int], bool]:
    """Named columns take their places, and the others fill the rest in order."""
    slots = _SLOTS.get(kind, ("anchor",))
    if kind == "choice" and named.keys() >= {"near", "far"}:
        slots = _SLOTS["triplet"]
    placed = [named[slot][0] if slot in named else None for slot in slots]
    for slot in slots:
        if len(named.get(slot, [])) > 1:
            both = " and ".join(map(columns.describe, named[slot][:2]))
            raise ValueError(f"{both} could each be the {slot}; name the columns with --columns")
    if len(slots) > 1 and None not in placed:
        return [column for column in placed if column is not None], False
    rest = [column for column in free if column not in placed]
    if kind == "answer" and len(rest) < placed.count(None):
        raise ValueError("the kind answer needs 4 columns: anchor, left, right and the one chosen")
    filled = [rest.pop(0) if column is None and rest else column for column in placed]
    return [column for column in filled if column is not None] + rest, bool(columns.names)


def _check_weights(
    columns: Columns, sample: list[list[str]], ids: list[int], weight: int, kind: str
) -> None:
    """An unnamed last column is a count, unless it looks like something else."""
    cells = [row[weight].strip() for row in sample]
    advice = f"if {columns.describe(weight)} holds counts, pass --weight {weight + 1}"
    repeats = sum(row[weight].strip() in (row[i].strip() for i in ids[1:]) for row in sample)
    values = {number(cell, ".") for cell in cells}
    if kind == "triplet" and len(sample) < 2 * repeats:
        raise ValueError(f"the last column repeats an option, so pass --kind answer; {advice}")
    if 2 * sum(map(is_number, cells)) < len(cells):
        raise ValueError(
            f"there is one column more than the kind {kind} has, and it holds no counts; "
            "see --kind and --columns"
        )
    if len(sample) > 5 and counts_up([row[ids[0]].strip() for row in sample]):
        raise ValueError(f"the first column counts the rows, so pass --columns; {advice}")
    if values in ({0, 1}, {-1, 1}) or (values == {1, 2} and len(sample) > 20 and _even(cells)):
        raise ValueError(
            f"{columns.describe(weight)} may be a code for the option chosen; write the id of that "
            f"option, and pass --kind answer; {advice}"
        )


def _even(cells: list[str]) -> bool:
    return 0.3 < cells.count(cells[0]) / len(cells) < 0.7


def _check_ids(sample: list[list[str]], ids: list[int], kind: str) -> None:
    wanted = WIDTHS.get(kind)
    if len(ids) < 3 or len(ids) != (wanted or len(ids)):
        advice = "see --separator and --kind"
        if len(ids) > (wanted or 3):
            advice = "pick them with --columns, or pass --kind ranking or --kind choice"
        if len(ids) > MOST_OPTIONS and len(sample) < len(ids):
            advice = "a judgment is a row, so does the table need transposing?"
        raise ValueError(
            f"the kind {kind} has {wanted or '3 or more'} columns of ids, and here there "
            f"{'is' if len(ids) == 1 else 'are'} {len(ids):,}; {advice}"
        )
    if kind == "choice":
        return
    numbered = all(is_number(row[ids[0]]) or is_missing(row[ids[0]]) for row in sample)
    for cell in (row[column] for row in sample for column in ids if numbered):
        if re.fullmatch(r"\W*\d+([ ;|,]+\d+)+\W*", cell) and not is_number(cell):
            raise ValueError(f"{quoted(cell)} is a list of ids; pass --kind choice")
