"""`read_judgments`."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from compsearch_jax.files.cells import is_number
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.header_row import Form
from compsearch_jax.files.judgments import formats, preference_names
from compsearch_jax.files.judgments.column_roles import (
    ANCHORLESS,
    Roles,
    count_known,
    find_roles,
)
from compsearch_jax.files.judgments.entries import Sample
from compsearch_jax.files.judgments.formats import HEADERS, THREE_SHOWN
from compsearch_jax.files.judgments.ids import doubts_about
from compsearch_jax.files.judgments.plausibility import Reading, advise, interpret, other_answers
from compsearch_jax.files.judgments.request import Request, as_conditions, as_list
from compsearch_jax.files.sheet import Sheet, join
from compsearch_jax.files.sources import read_sheet
from compsearch_jax.host.archives import decoding, read_header
from compsearch_jax.host.migrations import JUDGMENTS
from compsearch_jax.judgments import screening
from compsearch_jax.judgments.limits import PREFERENCE, SAMPLING
from compsearch_jax.judgments.screening import check_kind
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.judgments.transitivity import CLEAR, transitivity
from compsearch_jax.numerics.errors import named_errors, option

_LIKE_A_COUNT = r"(?i)\b(count|weight|vote|freq|times\b|num)|^n$"
_MOST_LISTED = 20

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_judgments(
    path: Source | Sequence[Source],
    *,
    kind: str | None = None,
    ranked: int | None = None,
    columns: str | Sequence[str | int] = (),
    codes: str | Sequence[Any] = (),
    ties: str | int | None = None,
    votes: str | Sequence[str | int] = (),
    where: Mapping[str, Any] | str | Sequence[str] = (),
    padding: str | int | None = None,
    weight: str | int | None = None,
    group: str | int | None = None,
    by: str | int | None = None,
    time: str | int | None = None,
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    variable: str | None = None,
) -> Judgments:
    """Read a file, a pandas DataFrame or several of them, with the options of `compsearch embed`.

    Args:
        kind: by default what the header shows, or else `triplet`.
        columns: those of the ids and then of the answer, by name or by number from 1. Several
            columns of answers are those of as many people, who become the column `participant`.
            For preferences, the person's comes first.
        codes: what the answer's column holds for each option, in order; or "sign".
        ties: what it holds for a tie. Such rows are counted in `left_out`.
        votes: in place of an answer, the column with the number of votes for each option.
        where: the rows to read, as {column: a value or a list of them}, or as "COLUMN!=A,B".
        padding: what stands for no item, besides −1 and a blank.
        group: a column, or "file" for each of several sources. Ten or more are groups by default.
        by: for preferences, the column of the people, or "file". By default one with a usual name.
        time: the column of the time that each answer took, as "rt", "rt:ms" or "rt:s". By default
            one with a usual name.

    Impossible rows are left out with a warning that gives their lines, or with `strict` refused.
    A reading that the rows contradict raises `ValueError`, which shows the columns.

    >>> import pandas as pd, compsearch_jax as cs
    >>> log = pd.DataFrame({"shown": ["tea"], "choices": [["soup", "coffee"]], "key": ["j"]})
    >>> found = cs.read_judgments(log, kind="answer", columns="shown,choices,key", codes="f,j")
    >>> found.ids[found.positions].tolist()
    [['tea', 'coffee', 'soup']]
    """
    given = locals()
    return read(given.pop("path"), **given).judgments


def read(source: Any, **given: Any) -> Reading:
    """Takes the arguments of `read_judgments`, and warns as it does."""
    options = {name: given.pop(name, None) for name in ("separator", "header", "variable")}
    given |= {name: as_list(given.get(name) or ()) for name in ("columns", "codes", "votes")}
    as_text = "weight", "group", "by", "time", "padding", "ties"
    given |= {name: str(given[name]) for name in as_text if given.get(name) is not None}
    given["where"] = as_conditions(given.get("where") or ())
    request = Request(**given)
    if request.kind is not None:
        check_kind(request.kind)
    sources = [source] if isinstance(source, str | os.PathLike | pd.DataFrame) else list(source)
    for one in sources:
        with named_errors(one if isinstance(one, str | os.PathLike) else ""):
            if (stored := _stored(one)) is not None:
                return _as_stored(stored, request, len(sources))
    sheets, name = _read_sheets(sources, request, ReadOptions(decimal=request.decimal, **options))
    with named_errors(name):
        sheet = join(sheets)
        del sheets
        request = _with_saved_columns(sheet, _with_answers_beside(sheet, request))
        try:
            reading = interpret(sheet, request)
        except screening.Misfit as misfit:
            raise ValueError(f"{misfit}. {advise(sheet)}") from None
    for note in [*reading.notes, *_notes_on(reading, request)]:
        warnings.warn(f"{name}: {note}" if name else note, stacklevel=3)
    return reading


def read_frame(frame: pd.DataFrame, **request: Any) -> Judgments:
    return read(frame, **request).judgments


def triplets_in(frame: pd.DataFrame) -> np.ndarray:
    """Every row of `frame`, with its columns in the order anchor, near, far."""
    sheet = read_sheet(frame.reset_index(drop=True), ReadOptions(), Form())
    roles = find_roles(Sample(sheet), Request())
    if roles.kind != "triplet" or roles.spare or roles.lists:
        raise ValueError("these columns are no plain triplets; pass Judgments made of them")
    return frame.iloc[:, roles.ids].to_numpy()


def _read_sheets(
    sources: list[Any], request: Request, options: ReadOptions
) -> tuple[list[tuple[str, Sheet]], str]:
    """Each with its name, and the name of all."""
    if not sources:
        raise ValueError("there are no files to read")
    asked = [*request.columns, *request.votes, request.weight, request.group, request.by]
    asked += [condition.column for condition in request.where]
    names = {name.strip().casefold() for name in asked if name and not is_number(name)}
    form, sheets = _form(request.kind, names), []
    for number, source in enumerate(sources, 1):
        source = source if isinstance(source, pd.DataFrame) else Path(source)
        name = str(source) if isinstance(source, Path) else f"table {number}"
        with named_errors(name):
            sheets.append((name, read_sheet(source, options, form)))
    if len(sheets) > 1:
        return sheets, f"{sheets[0][0]} and {len(sheets) - 1:,} more"
    return sheets, name if isinstance(source, Path) else ""


def _form(kind: str | None, asked: set[str]) -> Form:
    def known(cells: list[str]) -> int:
        # Unasked, only a header that names people or a winner and a loser is one of preferences.
        meant = set().union(*map(preference_names.meanings, cells)) if kind is None else set()
        may_prefer = kind == PREFERENCE or "person" in meant or {"winner", "loser"} <= meant
        of_preferences = may_prefer and preference_names.count_known(cells, asked)
        return count_known(cells, asked) or int(of_preferences)

    ragged = kind in ("ranking", "choice", PREFERENCE)
    return Form(count_known=known, ragged=ragged, fewest=2 if kind == PREFERENCE else 3)


def _stored(source: Source) -> Judgments | None:
    """What `source` holds, if `save` wrote it as a .npz."""
    if not isinstance(source, str | os.PathLike):
        return None
    if (path := Path(source)).suffix.lower() != ".npz" or not path.is_file():
        return None
    with decoding(".npz"):
        header = read_header(path)
        return formats.load_npz(path, header) if header.get("format") == JUDGMENTS else None


def _as_stored(judgments: Judgments, request: Request, sources: int) -> Reading:
    """There is nothing to interpret. The sheet and the roles only name the columns."""
    if sources > 1:
        raise ValueError("saved judgments are read by themselves; to join several, save as .csv")
    if request.kind not in (None, judgments.kind):
        raise ValueError(f"it holds judgments of kind {judgments.kind}, not {request.kind}")
    if dataclasses.replace(request, kind=None, strict=False, by=None) != Request(
        columns=[], codes=[], votes=[], where=[]
    ):
        raise ValueError("saved judgments are read as they are; omit the options for a table")
    width = judgments.positions.shape[1]
    sheet = Sheet(pd.DataFrame(), Columns(width + 1, [""] * width + ["weights"]))
    weight = None if judgments.weights is None else width
    roles = Roles(
        kind=judgments.kind,
        ids=list(range(width)),
        answer=None,
        weight=weight,
        group=None,
        lists=[],
        by_order=False,
        spare=False,
    )
    return Reading(judgments, sheet, roles, [])


def _with_saved_columns(sheet: Sheet, request: Request) -> Request:
    """The headers that `save`, `propose` and `export` give to a kind with no anchor leave no doubt
    about the columns."""
    if request.columns or request.codes or request.votes:
        return request
    others = "weight", "screen", SAMPLING
    names = [name.casefold() for name in sheet.columns.names or []]
    ids = [name for name in names if name not in others]
    for kind, singled in ANCHORLESS.items():
        if request.kind not in (None, kind):
            continue
        if tuple(ids) == HEADERS[kind]:
            return dataclasses.replace(request, kind=kind, columns=ids)
        if {*THREE_SHOWN, singled, SAMPLING} <= {*names}:
            return dataclasses.replace(request, kind=kind, columns=[*THREE_SHOWN, singled])
    return request


def _with_answers_beside(sheet: Sheet, request: Request) -> Request:
    """cblearn's `y` is true, or a positive count, for the first option."""
    if sheet.beside != 3 or request.codes or request.kind not in (None, "triplet", "answer"):
        return request
    answers = sheet.frame[sheet.beside]
    codes = ["True", "False"] if answers.dtype == bool else ["sign"]
    if answers.dtype.kind in "if" and answers.min() >= 0 and not (answers > 0).all():
        return request  # Zeros and ones may as well be positions.
    columns = [*request.columns, "4"] if len(request.columns) == 3 else request.columns
    return dataclasses.replace(request, codes=codes, columns=columns)


def _notes_on(reading: Reading, request: Request) -> Iterator[str]:
    judgments, sheet, roles, _ = reading
    describe = sheet.columns.describe
    used = roles.ids if roles.answer is None else [*roles.ids, roles.answer]
    if roles.spare and roles.weight is not None:
        yield f"{describe(roles.weight)} is taken as counts; {option('columns')} can leave it out"
    if roles.by_order and sheet.columns.names:
        order = ", ".join(map(describe, used[:_MOST_LISTED]))
        order += ", …" if len(used) > _MOST_LISTED else ""
        yield f"the kind {roles.kind} is read from {order}; {option('columns')} picks others"
        names = {name.casefold() for name in sheet.columns.names}
        if request.kind is None and {"winner", "loser"} <= names:
            yield f"if {describe(used[0])} names people, pass {option('kind', PREFERENCE)}"
    for column, name in enumerate(sheet.columns.names or []):
        if column in (*used, roles.weight, roles.group, roles.person):
            continue
        if name and roles.weight is None and re.search(_LIKE_A_COUNT, name):
            yield f"{describe(column)} is not used; see {option('weight')}"
    if request.columns:
        for column in other_answers(Sample(sheet, request.padding), roles):
            yield f"{describe(column)} may hold answers too, and is not used"
    is_long = judgments.positions.shape[1] > (2 if roles.kind == PREFERENCE else 3)
    is_ranking = roles.kind == "ranking" or (roles.kind == PREFERENCE and roles.by_order)
    if is_ranking and request.ranked is roles.answer is None and is_long:
        yield f"all options are taken as ranked; if only the first are, pass {option('ranked')}"
    if transitivity(judgments) < -2 * CLEAR:
        yield (
            "the answers look reversed: items that are near a third are far from each other; "
            "check the kind, and the order of the columns and of any codes"
        )
    if sheet.files is not None:
        kept = ~sheet.frame.index.isin(np.concatenate([[], *judgments.left_out.values()]))
        for file in sheet.files.categories.difference(sheet.files[kept].unique()):
            yield f"no judgment comes from {file}; does it have the same columns?"
    yield from doubts_about(judgments.ids)
    for phrase in screening.describe(judgments.left_out, sheet.word, sheet.name_line):
        yield f"left out {phrase}"
