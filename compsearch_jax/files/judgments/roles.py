"""Decide what each column of a table of judgments means."""

import dataclasses
import re
from collections.abc import Sequence

from compsearch_jax.embedding.limits import WIDTHS
from compsearch_jax.files.cells import is_number
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.judgments.plausibility import check_ids, check_weights, repeats_an_id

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
_LIKE_A_COUNT = r"(?i)\b(count|weight|vote|freq|times\b|num)"
_MOST_LISTED = 20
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
    notes: list[str]


def roles_of(name: str) -> set[str]:
    """What a column called `name` is known to hold."""
    word = re.sub(r"(ids?|index|idx)$", "", re.sub(r"[\W_]", "", name.casefold()))
    if re.fullmatch(r"rejected\d+", word):
        return {"rival"}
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
    guessed, notes = False, []
    if len(set(ids)) < len(ids):
        raise ValueError("--columns names a column twice")
    if ids:
        among = {role: found for role, found in named.items() if set(found) & set(ids)}
        kind = request.kind or _kind_of(among, columns, None)
        role = _ANCHORLESS.get(kind, "")
        if role in among and among[role][0] not in (ids[-1], ids[_SLOTS[kind].index(role)]):
            raise ValueError(
                f"--columns puts {columns.describe(among[role][0])} in the wrong place"
            )
    else:
        kind = _kind_of(named, columns, request.kind)
        taken = [weight, group, *named.get("screen", [])]
        ids, guessed = _by_name_or_order(kind, named, _in_use(columns, sample, taken), columns)

    singles_out = kind in _ANCHORLESS and len(ids) == 4 and repeats_an_id(sample, ids[:3], ids[3])
    if len(ids) == WIDTHS.get(kind, 0) + 1 and weight is None and not singles_out:
        weight = ids.pop()
        check_weights(columns, sample, ids, weight, kind)
        notes.append(_as_counts(columns, weight, kind, bool(request.columns)))
    check_ids(sample, ids[:3] if singles_out else ids, kind)
    if guessed:
        order = ", ".join(map(columns.describe, ids[:_MOST_LISTED])) + ", …" * (
            len(ids) > _MOST_LISTED
        )
        notes.append(f"the kind {kind} is read from {order}; --columns picks others")
    for column, name in enumerate(columns.names or []):
        if weight is None and column not in (*ids, group) and re.search(_LIKE_A_COUNT, name):
            notes.append(f"{columns.describe(column)} is not used; see --weight")
    open_ended = kind not in WIDTHS and not request.columns and (guessed or not columns.names)
    return Roles(kind, ids, weight, group, open_ended, notes)


def _as_counts(columns: Columns, weight: int, kind: str, listed: bool) -> str:
    """A note on the spare column. With a name that is not known, it could hold anything."""
    name = columns.names[weight] if columns.names else ""
    if name and not is_number(name) and (not listed or roles_of(name)):
        raise ValueError(
            f"there is one column more than the kind {kind} has; pick the ids with --columns, or "
            f"if {columns.describe(weight)} holds counts, pass --weight {weight + 1}"
        )
    return f"{columns.describe(weight)} is taken as counts; --columns can leave it out"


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
    elif _has_rivals(named):
        shown = "choice"
    elif named.keys() >= {"left", "right"} and shown is None and given in (None, "triplet"):
        return "answer"
    if given and shown and given != shown and {given, shown} & _ANCHORLESS.keys():
        raise ValueError(
            f"the header shows judgments of kind {shown}, not {given}; "
            "leave --kind out, or name the columns with --columns"
        )
    return shown or given or "triplet"


def _has_rivals(named: dict[str, list[int]]) -> bool:
    """Whether the header is anchor, chosen, rejected1, rejected2, …"""
    return named.keys() >= {"anchor", "near"} and len(named.get("rival", [])) > 1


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
    slots, with_rivals = _SLOTS.get(kind, ("anchor",)), False
    if kind == "choice" and named.keys() >= {"near", "far"}:
        slots = _SLOTS["triplet"]
    elif with_rivals := kind == "choice" and _has_rivals(named):
        slots = ("anchor", "near")
    placed = [named[slot][0] if slot in named else None for slot in slots]
    for slot in slots:
        if len(named.get(slot, [])) > 1:
            both = " and ".join(map(columns.describe, named[slot][:2]))
            raise ValueError(f"{both} could each be the {slot}; name the columns with --columns")
    if len(slots) > 1 and None not in placed:
        rivals = named["rival"] if with_rivals else []
        return [column for column in placed if column is not None] + rivals, False
    rest = [column for column in free if column not in placed]
    if (
        _ANCHORLESS.get(kind) in named and len(rest) == 3
    ):  # The three shown, and then the one singled out.
        return rest + [column for column in placed if column is not None], True
    if kind == "answer" and len(rest) < placed.count(None):
        raise ValueError("the kind answer needs 4 columns: anchor, left, right and the one chosen")
    filled = [rest.pop(0) if column is None and rest else column for column in placed]
    return [column for column in filled if column is not None] + rest, bool(columns.names)
