"""Several sheets as one."""

import bisect
import itertools

import numpy as np
import pandas as pd

from compsearch_jax.files.columns import Columns
from compsearch_jax.files.sheet import Sheet


def join(sheets: list[tuple[str, Sheet]]) -> Sheet:
    """Match the columns by their names, or else by their order. Lines are counted on and on."""
    if len(sheets) == 1:
        return sheets[0][1]
    files, parts = zip(*sheets, strict=True)
    if len(kinds := {bool(sheet.columns.names): file for file, sheet in sheets}) > 1:
        raise ValueError(f"{kinds[True]} has a header, and {kinds[False]} has none")
    lengths = [len(sheet.frame) for sheet in parts]
    lines = [sheet.frame.index.to_numpy(np.int64) for sheet in parts]
    starts = [0, *itertools.accumulate(int(own.max(initial=0)) + 1 for own in lines)]
    found: dict[tuple[str, int], dict[int, int]] = {}
    names: dict[tuple[str, int], str] = {}
    for part, sheet in enumerate(parts):
        own = [*(sheet.columns.names or []), *[""] * sheet.frame.shape[1]][: sheet.frame.shape[1]]
        keys = [name.casefold() for name in own]
        for column, key in enumerate(keys):
            found.setdefault(place := (key, keys[:column].count(key)), {})[part] = column
            names.setdefault(place, own[column])

    def gather(columns: dict[int, int]) -> pd.Categorical:
        numbers, codes = {"": 0}, [np.zeros(length, np.int32) for length in lengths]
        for part, column in columns.items():
            rows, texts = parts[part].distinct(column)
            own = [numbers.setdefault(text, len(numbers)) for text in texts]
            codes[part] = np.array(own, np.int32)[rows]
        return pd.Categorical.from_codes(np.concatenate(codes), list(numbers))

    def name_line(line: int) -> str:
        part = bisect.bisect_right(starts, line) - 1
        return f"{line - starts[part]} of {files[part]}"

    index = np.concatenate([own + start for own, start in zip(lines, starts, strict=False)])
    frame = pd.DataFrame(dict(enumerate(map(gather, found.values()))), index)
    columns = Columns(max(sheet.columns.count for sheet in parts))
    if True in kinds:
        columns = Columns(len(names), list(names.values()))
    notes = [f"in {file}, {note}" for file, sheet in sheets for note in sheet.notes]
    source = pd.Categorical(np.array(files, object)).take(np.repeat(range(len(files)), lengths))
    return Sheet(frame, columns, parts[0].word, notes, parts[0].numeric, name_line, None, source)
