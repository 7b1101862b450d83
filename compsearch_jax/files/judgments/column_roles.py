"""Decide what each column of a table of judgments means."""

import dataclasses
import re

import numpy as np

from compsearch_jax.files.cells import is_number
from compsearch_jax.files.columns import ROW_NUMBERS, Columns, known_columns
from compsearch_jax.files.judgments.entries import Sample
from compsearch_jax.files.judgments.other_columns import without_unit
from compsearch_jax.files.judgments.request import Request
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.limits import ADAPTIVE, AS_CHECK, PREFERENCE, RANDOM, SAMPLING, WIDTHS
from compsearch_jax.judgments.screening import Misfit
from compsearch_jax.numerics.errors import BadArgument, name_of, option

_NAMES = {
    "anchor": "anchor head center centre reference ref query target probe",
    "near": "near nearer winner closer close positive pos similar chosen",
    "far": "far farther further loser negative neg dissimilar rejected",
    "rival": r"rejected\d+",
    "left": "left option1 optiona",
    "right": "right option2 optionb",
    "answer": "answer winner chosen choice response selected",
    "odd": "odd oddoneout oddone outlier",
    "central": "central mostcentral",
    "weight": "counts? weights? votes",
    "screen": "screen",
    "log": "participant subject subj worker user session date time timestamp rt trial trialtype",
    "shown": r"stim(ulus)?\d* stimuli choices options",
}
_PEOPLE = re.compile(
    "(person|participant|user|subject|subj|worker|rater|respondent|annotator|judge|observer|voter"
    "|customer|consumer|assessor|panell?ist|reviewer|labell?er|evaluator)"
    "(id|name|code|number|num|nr|no|index|idx)?|(prolific)?pid|uid"
)
_SLOTS = {
    "triplet": ("anchor", "near", "far"),
    "answer": ("anchor", "left", "right", "answer"),
    "odd-one-out": ("", "", "odd"),
    "most-central": ("central", "", ""),
}
ANCHORLESS = {"odd-one-out": "odd", "most-central": "central"}
Named = dict[str, list[int]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Roles:
    kind: str
    ids: list[int]
    """The columns of the items shown, in the order of the kind."""
    answer: int | None
    """The column that picks among them, unless their order does."""
    weight: int | None
    group: int | None
    lists: list[int]
    """The columns whose cells are lists."""
    by_order: bool
    """Whether neither the user nor the header has named all of `ids`."""
    spare: bool
    """Whether `weight` is only a column that was left over."""
    person: int | None = None
    """The column that says whose preference a row is."""
    files_are_people: bool = False


def roles_of(name: str) -> set[str]:
    """What a column called `name` is known to hold."""
    word = re.sub(r"(ids?|index|idx)$", "", re.sub(r"[\W_]", "", name.casefold()))
    found = {role for role, names in _NAMES.items() if re.fullmatch(names.replace(" ", "|"), word)}
    return found if word == name.casefold().strip() else found - {"weight"}


def names_people(name: str) -> bool:
    return bool(_PEOPLE.fullmatch(re.sub(r"[\W_]", "", name.casefold())))


def count_known(cells: list[str], asked: set[str]) -> int:
    """1 for what may be the header of judgments, in which the user names the columns `asked`."""
    named = asked & {cell.strip().casefold() for cell in cells}
    known = {frozenset(roles) for roles in map(roles_of, cells) if roles}
    fewest = 2 if len(named) > 1 or frozenset({"shown"}) in known else 3  # One may hold lists.
    if sum(1 for cell in cells if cell.strip()) < fewest or is_number(cells[1]):
        return 0
    return int(bool(named) or len(known) > 1 or any(one & {"odd", "central"} for one in known))


def find_roles(sample: Sample, request: Request) -> Roles:
    columns = sample.columns
    named, (weight, group) = _named(columns), weight_and_group(columns, request)
    ids, by_order = columns.find_all(request.columns, "columns"), False
    if len(set(ids)) < len(ids):
        raise BadArgument("columns", "names a column twice")
    if ids:
        among = {role: found for role, found in named.items() if set(found) & set(ids)}
        kind = request.kind or _kind_of(among, columns, None)
        role = ANCHORLESS.get(kind, "")
        if role in among and among[role][0] not in (ids[-1], *ids[_SLOTS[kind].index(role) :][:1]):
            misplaced = columns.describe(among[role][0])
            raise Misfit(f"{name_of('columns')} puts {misplaced} in the wrong place")
    else:
        kind = _kind_of(named, columns, request.kind)
    is_coded = bool(request.codes) or request.ties is not None
    kind = "answer" if kind == "triplet" and is_coded else kind
    if not ids:
        names = [name for name in (request.by, without_unit(request.time)) if name]
        aside = [column for name in names for column in columns.look_up(name)]
        taken = [weight, group, sampling_column(sample.sheet), *named.get("screen", []), *aside]
        free = unused_columns(sample, taken)
        ids, by_order = _by_name_or_order(kind, named, free, sample, is_coded)
        may_prefer = 0 < len(ids) <= 4 or named.keys() & {"far", "right"}
        if request.kind is None and by_order and may_prefer:
            _refuse_people_as_items(columns, ids[0])

    lists = [column for column in ids if sample.holds_lists(column)]
    if len(lists) == len(ids) >= 3 and not request.codes:
        lists = []  # Then they are names, such as (255, 0, 0).

    def count_ids() -> int:
        return sum(sample.length(column) if column in lists else 1 for column in ids)

    repeats = len(ids) > 1 and sample.share_among(ids[-1], ids[:-1]) > 0.5
    is_picked = count_ids() == 4 if kind in WIDTHS else len(sample.values(ids[-1])) > 1
    is_open = len(ids) > 1 and not sample.values(ids[-1]) and _is_answer(columns, ids[-1])
    picks = is_coded or is_open or kind == "answer" or (repeats and is_picked and kind != "triplet")
    spare = kind in WIDTHS and count_ids() == 4 + picks and weight is None and ids[-1] not in lists
    weight = ids.pop() if spare else weight
    wanted = 3 + picks if kind in WIDTHS else max(count_ids(), 3 + picks)
    if count_ids() != wanted:
        meant = "anchor, left, right and the one chosen" if kind == "answer" else "ids"
        cause = f"the kind {kind} needs {wanted} columns of {meant}, and there are {count_ids():,}"
        raise Misfit(cause)
    answer = ids.pop() if picks else None
    return Roles(
        kind=kind,
        ids=ids,
        answer=answer,
        weight=weight,
        group=group,
        lists=lists,
        by_order=by_order,
        spare=spare,
    )


def _named(columns: Columns) -> Named:
    named: Named = {}
    for column, name in enumerate(columns.names or []):
        for role in roles_of(name):
            named.setdefault(role, []).append(column)
    return named


def weight_and_group(columns: Columns, request: Request) -> tuple[int | None, int | None]:
    named = _named(columns)
    weight = _optional(columns, request.weight, "weight", named.get("weight"))
    if request.group in ("row", "file") and not columns.look_up(request.group):
        return weight, None
    return weight, _optional(columns, request.group, "group", named.get("screen"))


def _refuse_people_as_items(columns: Columns, first: int) -> None:
    """A person may be an anchor, as among faces, if the header speaks of nearness."""
    names = [name.casefold() for name in columns.names or []]
    if names and names_people(names[first]) and not {"near", "far"} <= {*names}:
        raise Misfit(
            f"{columns.describe(first)} would be taken as items. If it says whose preference each "
            f"row is, pass {option('kind', PREFERENCE)}"
        )


def _is_answer(columns: Columns, column: int) -> bool:
    return bool(columns.names and roles_of(columns.names[column]) & {"answer", "odd", "central"})


def _optional(
    columns: Columns, given: str | None, argument: str, named: list[int] | None
) -> int | None:
    return columns.find_one(given, argument) if given is not None else named[0] if named else None


def _kind_of(named: Named, columns: Columns, given: str | None) -> str:
    """A header that shows the kind overrules one that is compatible with it."""
    shown = next((kind for kind, role in ANCHORLESS.items() if role in named), None)
    if named.keys() >= {"anchor", "left", "right", "answer"}:
        shown = "answer"
    elif named.keys() >= {"anchor", "near", "far"}:
        lists = (columns.names or [])[named["far"][0]].casefold().startswith("rejected")
        shown = "choice" if lists else "triplet"
    elif _has_rivals(named):
        shown = "choice"
    elif named.keys() >= {"left", "right"} and shown is None and given in (None, "triplet"):
        return "answer"
    differ = {given, shown} & ANCHORLESS.keys() or (given, shown) == ("ranking", "choice")
    if given and shown and given != shown and differ:
        raise Misfit(f"the header shows judgments of kind {shown}, not {given}")
    return shown or given or "triplet"


def _has_rivals(named: Named) -> bool:
    """Whether the header is anchor, chosen, rejected1, rejected2, …"""
    return named.keys() >= {"anchor", "near"} and len(named.get("rival", [])) > 1


def unused_columns(sample: Sample, taken: list[int | None]) -> list[int]:
    """The columns that are left once empty ones and row numbers are set aside."""
    names = sample.columns.names or [""] * sample.columns.count
    used = [i for i, name in enumerate(names) if i not in taken and (name or any(sample.cells(i)))]
    while len(used) > 3 and sample.columns.names and ROW_NUMBERS.fullmatch(names[used[0]]):
        used.pop(0)
        if not names[used[0]]:
            break
    return used


def _by_name_or_order(
    kind: str, named: Named, free: list[int], sample: Sample, coded: bool
) -> tuple[list[int], bool]:
    """Named columns take their places, and the others fill the rest in order."""
    slots, rivals = _SLOTS.get(kind, ("anchor",)), []
    if kind == "choice" and named.keys() >= {"near", "far"}:
        slots = _SLOTS["triplet"]
    elif kind == "choice" and _has_rivals(named):
        slots, rivals = ("anchor", "near"), named["rival"]
    sure = [named[slot][0] for slot in slots if len(named.get(slot, [])) == 1]
    placed = [one_of(named[slot], slot, sure, sample) if slot in named else None for slot in slots]
    if len(slots) > 1 and None not in placed:
        return [column for column in placed if column is not None] + rivals, False
    for last in [*named.get(ANCHORLESS.get(kind, ""), []), *named.get("answer", [])][:1]:
        rest = [column for column in free if column != last]
        if kind in ANCHORLESS and sum(map(sample.length, rest)) == 3:
            return [*rest, last], True
        if kind not in WIDTHS and (coded or sample.share_among(last, rest or free) > 0.5):
            free = [*rest, last]
    rest = [column for column in free if column not in placed]
    if kind == "answer" and any(map(sample.holds_lists, rest)):
        placed.pop(1)  # One list has both options.
    filled = [rest.pop(0) if column is None and rest else column for column in placed]
    return [column for column in filled if column is not None] + rest, True


def one_of(rivals: list[int], slot: str, sure: list[int], sample: Sample) -> int:
    """Columns may say the same in other ids. Then take the one whose ids `sure` have too."""
    for other in rivals[1:]:
        pairs = set(zip(sample.cells(rivals[0]), sample.cells(other), strict=True))
        if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
            both = " and ".join(map(sample.columns.describe, (rivals[0], other)))
            raise Misfit(f"{both} could each be the {slot}")
    ids = set().union(*map(sample.values, sure))
    return max(rivals, key=lambda column: len(sample.values(column) & ids))


def sampling_column(sheet: Sheet) -> int | None:
    """A column of that name with neither of the two words in it is about something else."""
    column = known_columns(sheet.columns.names or [], {SAMPLING: [SAMPLING]}).get(SAMPLING)
    if column is None or not {RANDOM, ADAPTIVE} & {*map(str.casefold, sheet.distinct(column)[1])}:
        return None
    return column


def check_rows(sheet: Sheet) -> np.ndarray | None:
    """Which rows are marked as attention checks."""
    if (column := sampling_column(sheet)) is None:
        return None
    return sheet.test(column, lambda cell: cell.casefold() == AS_CHECK)


def random_rows(sheet: Sheet) -> np.ndarray | None:
    """Which rows are marked as random. None unless some are marked as adaptive."""
    column = sampling_column(sheet)
    if column is None or not sheet.test(column, lambda cell: cell.casefold() == ADAPTIVE).any():
        return None
    return sheet.test(column, lambda cell: cell.casefold() == RANDOM)
