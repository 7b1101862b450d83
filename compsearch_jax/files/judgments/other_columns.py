"""The columns of a table that hold no ids, kept as they are until a fit asks for one."""

import dataclasses
import re
import warnings

import numpy as np

from compsearch_jax.files.cells import from_text, is_missing, quoted
from compsearch_jax.files.features import numbers_if_all
from compsearch_jax.files.judgments.request import Request
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.numerics.errors import BadArgument, option

_TIME = re.compile(r"(?:rt|(?:response|reaction)time|duration)(ms|s|sec)?|(ms|seconds)")
_UNIT = re.compile(r":(ms|s)$")
_MOST_MEDIAN_SECONDS = 100


@dataclasses.dataclass(frozen=True)
class SheetColumns:
    sheet: Sheet
    """With only these columns in its frame."""
    time: int | None
    unit: str | None
    decimal: str | None

    def has(self, name: str) -> bool:
        return self._means_files(name) or any(
            column in self.sheet.frame for column in self.sheet.columns.look_up(name)
        )

    def labels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if self._means_files(name):
            assert self.sheet.files is not None
            files = self.sheet.files
            return np.array([*files.categories], np.dtypes.StringDType()), np.asarray(files.codes)
        column = self.sheet.columns.find_one(name, "by")
        if column not in self.sheet.frame:
            raise ValueError(f"--by {quoted(name)} names a column of items or answers")
        codes, texts = self.sheet.distinct(column)
        if self.sheet.frame[column].dtype.kind == "f":
            texts = [text.removesuffix(".0") for text in texts]
        numbers: dict[str, int] = {}
        # In a study's export, NA is what somebody gave as their id.
        is_ours = {"question", "repeat_of"} <= {*(self.sheet.columns.names or [])}
        positions = [
            -1
            if not text or (is_missing(text) and not is_ours)
            else numbers.setdefault(from_text(text), len(numbers))
            for text in texts
        ]
        ids = numbers_if_all(np.array(list(numbers), np.dtypes.StringDType()))
        return ids, np.array(positions, np.int32)[codes]

    def _means_files(self, name: str) -> bool:
        is_free = not self.sheet.columns.look_up(name)
        return name.casefold() == "file" and self.sheet.files is not None and is_free

    def seconds(self) -> np.ndarray | None:
        if self.time is None:
            return None
        sheet, unit = self.sheet, self.unit
        times = sheet.numbers(self.time, sheet.find_decimal([self.time], self.decimal))
        if not np.isfinite(times).any():
            return None
        if unit is None:
            unit = "ms" if np.nanmedian(times) > _MOST_MEDIAN_SECONDS else "s"
            word, other = ("milliseconds", "s") if unit == "ms" else ("seconds", "ms")
            name = sheet.columns.spell(self.time)
            warnings.warn(
                f"{sheet.columns.describe(self.time)} is taken as the {word} of each answer; "
                f"{option('time', f'{name}:{other}')} says otherwise",
                stacklevel=5,
            )
        return times / 1000 if unit == "ms" else times


def other_columns(sheet: Sheet, used: list[int | None], request: Request) -> SheetColumns | None:
    """Those of `sheet` that are not `used`, if there are any."""
    others = [column for column in range(sheet.columns.count) if column not in used]
    time, unit = _find_time(sheet, others, request.time)
    if not others and sheet.files is None:
        return None
    kept = Sheet(sheet.frame[others].reset_index(drop=True), sheet.columns, files=sheet.files)
    return SheetColumns(kept, time, unit, request.decimal)


def names_time(name: str) -> re.Match[str] | None:
    """Whether `name` is a usual one for the time that an answer took."""
    return _TIME.fullmatch(re.sub(r"[\W_]", "", name.casefold()))


def without_unit(time: str | None) -> str | None:
    return time and _UNIT.sub("", time)


def _find_time(sheet: Sheet, others: list[int], asked: str | None) -> tuple[int | None, str | None]:
    """The column of the time taken, and its unit if the user or its name gives that."""
    names = sheet.columns.names or [""] * sheet.columns.count
    usual = {i: names_time(names[i]) for i in others}
    column = next((column for column in others if usual[column]), None)
    if asked is not None:
        column = sheet.columns.find_one(_UNIT.sub("", asked), "time")
        if column not in others:
            raise BadArgument("time", f"{quoted(asked)} names a column of items or answers")
        if given := _UNIT.search(asked):
            return column, given[1]
    if column is None or not (name := usual[column]) or not (unit := name[1] or name[2]):
        return column, None
    return column, "ms" if unit == "ms" else "s"
