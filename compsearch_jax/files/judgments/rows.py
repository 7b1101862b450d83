"""Turn a sheet into judgments, once its columns have their roles."""

import numpy as np

from compsearch_jax.files.cells import fold, is_missing, quoted
from compsearch_jax.files.features import numbers_if_all
from compsearch_jax.files.judgments.column_roles import Roles, check_rows, random_rows
from compsearch_jax.files.judgments.entries import Entries, Sample, Split, split_list, split_loosely
from compsearch_jax.files.judgments.ids import read_ids
from compsearch_jax.files.judgments.other_columns import other_columns
from compsearch_jax.files.judgments.request import Request
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import FEWEST_GROUPS, PREFERENCE, WIDTHS, count_anchors
from compsearch_jax.judgments.preferences import Persons
from compsearch_jax.judgments.screening import (
    TIE,
    UNANSWERED,
    Faults,
    Misfit,
    Numbering,
    check_shape,
)
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.errors import BadArgument

UNKNOWN_CODE = "the answer is none of the codes"


def as_judgments(sheet: Sheet, sample: Sample, roles: Roles, request: Request) -> Judgments:
    entries, faults, sizes = Entries(sheet), Faults(), None
    parts = _shown(sheet, sample, roles, request, entries)
    shown, anchors = sum(part.shape[1] for part in parts), count_anchors(form_of(roles.kind))
    persons = _persons(sheet, roles, request) if roles.kind == PREFERENCE else None
    if roles.answer is not None:
        options = np.hstack(parts)[:, anchors:]
        faults |= _without_a_pick(sheet, roles.answer, request)
        is_blank = np.logical_or.reduce([*faults.values()])[:, None]
        picks, sizes = _picks(sheet, roles, request, entries, options, faults)
        parts.append(np.where(is_blank, 0, picks))
    chosen = parts[1].shape[1] if has_two_lists(roles) else 0
    rows = np.hstack(parts)
    del parts
    ids = _as_positions(rows, list(entries.numbers), sheet, request)
    ranked = request.ranked
    if roles.kind != request.kind and request.kind in ("ranking", "choice"):
        ranked = None  # The header has overruled it.
    if chosen:
        rows, ranked = _close_up(rows[:, :1], rows[:, 1 : 1 + chosen], rows[:, 1 + chosen :])
    elif roles.answer is not None and roles.kind not in WIDTHS:
        rows, ranked = _picks_first(
            rows[:, :anchors], rows[:, anchors:shown], rows[:, shown:], faults
        )
    check_shape(rows.shape, roles.kind)

    # Any other row is left out, whatever else it lacks.
    whole = np.logical_and.reduce([ids >= 0 for ids in rows.T[: 3 if persons is None else 2]])
    weights, groups = request.row_weights, request.row_groups
    if weights is None and roles.weight is not None:
        weights = _weights(sheet, roles.weight, request, whole)
    if sizes is not None and (sizes != 1).any():
        weights = sizes if weights is None else sizes * weights
    may_be_files = persons is None or request.group is not None
    if groups is None and may_be_files and _files_are_groups(sheet, request):
        assert sheet.files is not None
        groups = np.array([*sheet.files.categories], np.dtypes.StringDType())[sheet.files.codes]
    elif groups is None and roles.group is not None:
        groups = _groups(sheet, roles.group, whole)
    numbering = Numbering(sheet.word, lambda at: sheet.frame.index[at].to_numpy(), sheet.name_line)
    judgments = Judgments.__new__(Judgments)
    columns = ranked, weights, groups
    others = other_columns(sheet, [*roles.ids, roles.answer], request)
    checks = numbering, request.strict, faults
    judgments._build(rows, ids, roles.kind, *columns, *checks, others, persons, check_rows(sheet))
    judgments._mark(random_rows(sheet))
    judgments._drop_unused_ids()
    if judgments.ids.dtype.kind == "T":  # The only words may have been in rows that are left out.
        judgments = judgments._among(np.sort(numbers_if_all(judgments.ids)))
    return judgments


def _persons(sheet: Sheet, roles: Roles, request: Request) -> Persons:
    if roles.files_are_people:
        assert sheet.files is not None
        files = np.array([*sheet.files.categories], np.dtypes.StringDType())
        return Persons(files, sheet.files.codes.astype(np.int32))
    if roles.person is None:
        return Persons.one(len(sheet.frame))
    codes, texts = sheet.distinct(roles.person)
    counts = np.roll(np.bincount(codes.astype(np.int32) + 1, minlength=len(texts)), -1)
    texts = [text if count else "" for text, count in zip(texts, counts.tolist(), strict=True)]
    labels, positions = read_ids(
        texts, request.decimal, lambda code: sheet.place((codes == code).argmax()), counts
    )
    return Persons(labels, positions[codes])


def _files_are_groups(sheet: Sheet, request: Request) -> bool:
    """By default only if they may be participants: many, and no rounds from `propose`."""
    if request.group is not None:
        if request.group != "file" or sheet.columns.look_up("file"):
            return False
        if sheet.files is None:
            raise BadArgument("group", "file needs several files")
        return True
    if sheet.files is None or len(sheet.files.categories) < FEWEST_GROUPS:
        return False
    return random_rows(sheet) is None or bool(sheet.columns.look_up("participant"))


def has_two_lists(roles: Roles) -> bool:
    """Of those chosen, and of those rejected."""
    return roles.kind == "choice" and len(roles.ids) == 3 and roles.answer is None


def _shown(
    sheet: Sheet, sample: Sample, roles: Roles, request: Request, entries: Entries
) -> list[np.ndarray]:
    """The entries of each column of items."""
    columns, count, parts = list(roles.ids), sheet.columns.count, []
    loosely = split_loosely(sample, columns[0], columns[1:]) if has_two_lists(roles) else None
    open_ended = roles.kind not in WIDTHS and roles.by_order and roles.answer is None
    open_ended &= roles.kind != PREFERENCE or roles.person is not None
    for column in sorted(set(sheet.frame) - set(range(count))):
        if open_ended and not loosely:
            columns.append(column)
        elif (filled := sheet.test(column, bool)).any():
            place = sheet.place(int(filled.argmax()))
            raise Misfit(f"{place}: the table has {count} columns, and this row has more")
    for column in columns:
        split: Split | None = split_list if column in roles.lists else None
        split = loosely if loosely and column != columns[0] else split
        most = sample.length(column) if split and roles.kind in WIDTHS else None
        parts.append(entries.followed(column, entries.of(column, split, most)))
    return parts


def _without_a_pick(sheet: Sheet, column: int, request: Request) -> Faults:
    faults = {}
    if request.ties is not None:
        if (tie := fold(request.ties)) in map(fold, request.codes):
            raise BadArgument("ties", f"{quoted(request.ties)} is also the code of an option")
        faults[TIE] = sheet.test(column, lambda cell: fold(cell) == tie)
    return faults | {UNANSWERED: sheet.test(column, lambda cell: is_missing(cell) or cell == "[]")}


def _picks(
    sheet: Sheet,
    roles: Roles,
    request: Request,
    entries: Entries,
    options: np.ndarray,
    faults: Faults,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The entries that each answer picks among `options`, and the size of a signed count."""
    assert roles.answer is not None
    codes, count = [*map(fold, request.codes)], options.shape[1]
    if codes == ["sign"] and count == 2:
        counts = sheet.numbers(roles.answer, sheet.find_decimal([roles.answer], request.decimal))
        picks = np.where(counts < 0, options[:, 1], np.where(counts >= 0, options[:, 0], 0))
        return picks[:, None], np.abs(np.nan_to_num(counts.astype(float), nan=1, posinf=np.inf))
    if codes and (len(set(codes)) < max(len(codes), count) or count < len(codes) <= 3):
        raise Misfit(f"there are {count} options, and each needs a code of its own")
    split = split_list if roles.answer in roles.lists else None
    answers = entries.of(roles.answer, split, 1 if roles.kind in WIDTHS else None)
    texts = list(entries.numbers)
    if not codes:
        answers = entries.followed(roles.answer, answers)
        for number in (i for i, text in enumerate(texts) if text.lower() in ("left", "right")):
            if roles.kind == "answer" and not (options == number).any():
                side = options[:, [int(texts[number].lower() == "right")]]
                answers = np.where(answers == number, side, answers)
        return answers, None
    # Past the options come two blanks: for an unknown code, and for none.
    places = np.zeros(len(texts), np.int16)
    for entry in np.flatnonzero(np.bincount(answers.ravel())):
        code = fold(texts[entry])
        places[entry] = codes.index(code) if code in codes[:count] else count if code else count + 1
    faults[UNKNOWN_CODE] = (places[answers] == count).any(1)
    return np.take_along_axis(np.pad(options, [(0, 0), (0, 2)]), places[answers], 1), None


def _as_positions(rows: np.ndarray, texts: list[str], sheet: Sheet, request: Request) -> np.ndarray:
    """Overwrite the entries in `rows` with their positions among the ids, and return those."""
    counts = np.sum([np.bincount(column, minlength=len(texts)) for column in rows.T], 0)
    texts = [text if count else "" for text, count in zip(texts, counts.tolist(), strict=True)]
    if request.padding is not None:
        texts = ["" if fold(text) == fold(request.padding) else text for text in texts]
    ids, positions = read_ids(
        texts, request.decimal, lambda entry: sheet.place((rows == entry).any(1).argmax()), counts
    )
    for column in rows.T:
        column[:] = positions[column]
    return ids


def _picks_first(
    anchor: np.ndarray, options: np.ndarray, picks: np.ndarray, faults: Faults
) -> tuple[np.ndarray, np.ndarray | None]:
    rest, strays = options.copy(), np.zeros(len(options), bool)
    for pick in picks.T[..., None]:
        strays |= (pick >= 0)[:, 0] & ~(options == pick).any(1)
        rest[rest == pick] = -1
    faults["one that is chosen is no option"] = strays
    if (anchor.shape[1], options.shape[1], picks.shape[1]) == (0, 2, 1):
        # A winner and a loser, of which there may be too many millions to sort.
        loser = np.where(picks == options[:, :1], options[:, 1:], options[:, :1])
        return np.hstack([picks, loser]), None
    return _close_up(anchor, picks, rest)


def _close_up(
    anchor: np.ndarray, picks: np.ndarray, rest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows with their padding last, and how many each has picked."""
    options = np.hstack([picks, rest])
    options = np.take_along_axis(options, np.argsort(options < 0, 1, kind="stable"), 1)
    width = max(2, (options >= 0).sum(1).max())
    return np.hstack([anchor, options[:, :width]]), (picks >= 0).sum(1)


def _weights(sheet: Sheet, column: int, request: Request, whole: np.ndarray) -> np.ndarray:
    weights = sheet.numbers(column, sheet.find_decimal([column], request.decimal)).astype(float)
    for row in np.flatnonzero(np.isnan(weights) & whole)[:1]:
        (cell,) = sheet.rows([row]).cells(column)
        raise ValueError(f"{sheet.place(row)}: the count {quoted(cell)} is not a number")
    return np.where(np.isnan(weights), 1, weights)


def _groups(sheet: Sheet, column: int, whole: np.ndarray) -> np.ndarray:
    codes, texts = sheet.distinct(column)
    labels = np.array(texts, np.dtypes.StringDType())
    for row in np.flatnonzero((labels == "")[codes] & whole)[:1]:
        raise ValueError(f"{sheet.place(row)}: the group is missing")
    is_array = not sheet.columns.names and not sheet.numeric
    return sheet.frame[column].to_numpy() if is_array else labels[codes]
