"""Turn any source into a sheet: a file of any kind, or a data frame. Nothing is unpickled."""

import gzip
import io
import json
import math
import zipfile
from pathlib import Path, PurePath
from typing import Any

import ftfy
import numpy as np
import pandas as pd
import pyarrow.parquet
import scipy.io
import scipy.sparse

from compsearch_jax.files import text
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.dialect import Row
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.header_row import Form, counts_up
from compsearch_jax.files.sheet import Sheet, as_cell_text
from compsearch_jax.host.archives import decoding, read_headers
from compsearch_jax.numerics.errors import BadArgument, option
from compsearch_jax.numerics.memory import check_memory, free_memory

_TABLES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".xlsx")
_ARRAYS = (".npy", ".npz", ".mat")
_SUFFIXES = (*_TABLES, ".gz", ".zip", *_ARRAYS)
_MEMORY_A_BYTE = 4
_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical", "sparse")
# A smaller file is copied, so that it may change or go while a server runs.
_LEAST_MAPPED = 2**23


def read_sheet(source: Path | pd.DataFrame, options: ReadOptions, form: Form) -> Sheet:
    if options.decimal and options.decimal not in (".", ","):
        raise BadArgument("decimal", f"must be . or , but got {options.decimal!r}")
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, form, first_row=0)
    if not source.is_file():
        raise ValueError("this is no file" if source.exists() else "no such file")
    if (suffix := source.suffix.lower()) not in _SUFFIXES:
        raise ValueError(f"the name must end in one of {', '.join(_SUFFIXES)}")
    if suffix in _ARRAYS:
        return _from_arrays(source, options, form)
    suffix = _inner_suffix(source, options.variable)
    if suffix == ".parquet":
        with decoding(suffix):
            table = pyarrow.parquet.read_table(io.BytesIO(_unpack(source, options.variable)))
            frame = table.to_pandas(integer_object_nulls=True)  # Floats would round long ids.
        return _from_frame(frame, form)
    if suffix == ".xlsx":
        with decoding(suffix):
            book = io.BytesIO(_unpack(source, options.variable))
            as_they_are = {"header": None, "dtype": object, "na_filter": False}
            sheets = pd.read_excel(book, sheet_name=None, engine="openpyxl", **as_they_are)
        name = _choose([name for name, cells in sheets.items() if cells.size], options.variable)
        return _from_lists(sheets[name].to_numpy().tolist(), options, form)
    content = decoded(_unpack(source, options.variable), "CSV")
    if suffix in (".json", ".jsonl"):
        return _from_json(content, suffix, options, form)
    return text.from_text(content, options, form)


def typed_lines(path: Path) -> Sheet:
    """The lines that are not blank, as one column. Plain text has no quoting."""
    lines = pd.Series(decoded(path.read_bytes(), "plain text").split("\n"), dtype="string")
    lines.index += 1
    return Sheet(lines[lines.str.strip() != ""].to_frame(), Columns(1), "line")


def decoded(data: bytes, wanted: str) -> str:
    """With plain line ends. `wanted` is what to save the file as, if it is no text."""
    content = ftfy.guess_bytes(data)[0].removeprefix("\ufeff")
    del data  # In a large file, each copy must go as soon as the next is made.
    if "\0" in content:
        raise ValueError(f"this is not text in UTF-8, UTF-16 or Windows-1252; save it as {wanted}")
    return content.replace("\r\n", "\n").replace("\r", "\n") if "\r" in content else content


def _inner_suffix(path: Path, variable: str | None) -> str:
    if path.suffix.lower() == ".zip":
        return PurePath(_member(path, variable)).suffix.lower()
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _member(path: Path, variable: str | None) -> str:
    with decoding(".zip"), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not PurePath(name).name.startswith(".")]
    return _choose([name for name in names if name.lower().endswith(_TABLES)], variable)


def _choose(names: list[str], variable: str | None) -> str:
    if len(names) == 1 or variable in names:
        return variable if variable in names else names[0]
    listing = ", ".join(map(quoted, names[:10])) + (", …" if len(names) > 10 else "")
    if not names:
        raise ValueError("holds no table")
    raise ValueError(f"holds {listing}; name one with {option('variable')}")


def _unpack(path: Path, variable: str | None) -> bytes:
    if path.suffix.lower() == ".zip":
        name = _member(path, variable)
        with decoding(".zip"), zipfile.ZipFile(path) as archive:
            _check_size(archive.getinfo(name).file_size)
            return archive.read(name)
    if path.suffix.lower() == ".gz":  # It does not say how large it is.
        with decoding(".gz"), gzip.open(path) as file:
            content = file.read(most := free_memory() // _MEMORY_A_BYTE)
        if len(content) == most:
            raise ValueError(f"it unpacks to over {most / 1e9:,.1f} GB, too much for the memory")
        return content
    _check_size(path.stat().st_size)
    return path.read_bytes()


def _check_size(size: int) -> None:
    check_memory(_MEMORY_A_BYTE * size, "reading it", "save the table as .npy")


def _from_json(content: str, suffix: str, options: ReadOptions, form: Form) -> Sheet:
    """A list of rows, as lists or records, or a table as pandas writes it."""
    if suffix == ".jsonl":  # Joined so, the decoder's messages give the file's own lines.
        first, *rest = content.lstrip(" ").split("\n")
        content = f"[null{',' if first.strip() else ''}{first}"
        content += "".join(f"\n,{line}" if line.strip() else "\n" for line in rest) + "]"
    with decoding(suffix):
        value = json.loads(content)[1:] if suffix == ".jsonl" else json.loads(content)
        if isinstance(value, dict) and "columns" not in value:  # The rows may be wrapped.
            lists = [one for one in value.values() if isinstance(one, list) and one]
            if len(lists) == 1 and isinstance(lists[0][0], dict | list):
                value = lists[0]
        if isinstance(value, dict) and value.keys() >= {"columns", "data"}:
            value = pd.DataFrame(value["data"], value.get("index"), value["columns"], object)
        elif isinstance(value, dict) and all(isinstance(one, dict) for one in value.values()):
            value = _from_nested(value, form)
        elif isinstance(value, dict) or not all(isinstance(row, list) for row in value):
            value = pd.DataFrame(value, dtype=object)
    if isinstance(value, list):
        return _from_lists(value, options, form)
    return _from_frame(value, form)


def _from_nested(outer: dict[str, dict[str, Any]], form: Form) -> pd.DataFrame:
    """pandas nests rows in columns, or with orient="index" the reverse. Rows are the more."""
    table = pd.DataFrame({key: pd.Series(inner, dtype=object) for key, inner in outer.items()})
    rows, columns = table.shape
    if form.of_numbers and columns > rows:
        raise ValueError(
            f"it may hold {columns:,} items of {rows:,} features, or the reverse; save it with "
            'orient="split" or orient="records"'
        )
    are_numbered = [all(str(key).isdecimal() for key in keys) for keys in table.axes]
    by_index = columns > rows if are_numbered[0] == are_numbered[1] else are_numbered[1]
    return table.T if by_index and not form.of_numbers else table


def _from_lists(rows: list[list[Any]], options: ReadOptions, form: Form) -> Sheet:
    texts = [Row(line, [*map(as_cell_text, cells)]) for line, cells in enumerate(rows, 1)]
    return text.from_rows(texts, options, form)


def _from_frame(frame: pd.DataFrame, form: Form, first_row: int = 1) -> Sheet:
    """As `to_csv` would write it. Among features, a column of vectors stands for their entries."""
    named = [(str(name), cells) for name, cells in frame.items()]
    index = frame.index
    is_count = index.equals(pd.RangeIndex(len(index)))
    if any(index.names) or not (is_count or counts_up([*map(str, index)], [0])):
        levels = map(index.get_level_values, range(index.nlevels))
        named = [(level.name or "", level.to_series()) for level in levels] + named
    names, columns = [], []
    for name, cells in named:
        if form.of_numbers and len(cells) and isinstance(cells.iloc[0], list | np.ndarray):
            parts = pd.DataFrame(cells.tolist())
            names += [f"{name}{i + 1}" for i in parts]
            columns += [part.array for _, part in parts.items()]
            continue
        if cells.dtype == object and pd.api.types.infer_dtype(cells) != "integer":
            cells = cells.infer_objects()  # Beside a blank, it would make floats of long ids.
        if cells.dtype.kind not in "biuf" and not isinstance(cells.dtype, pd.StringDtype):
            cells = cells.astype(object).map(as_cell_text).astype("string[pyarrow]")
        names.append(str(name).strip())
        columns.append(cells.array)
    rows = pd.RangeIndex(first_row, first_row + len(frame))
    table = pd.DataFrame(dict(enumerate(columns)), rows, copy=False)
    return Sheet(table, Columns(len(names), None if counts_up(names, [0]) else names))


def _from_arrays(path: Path, options: ReadOptions, form: Form) -> Sheet:
    """An array with an entry for each row joins the table: `ids`, or cblearn's answers `y`."""
    beside = "ids" if form.of_numbers else "y"
    array, extra = read_arrays(path, options.variable, beside)
    array = array[:, None] if array.ndim == 1 and form.of_numbers else array
    if form.of_numbers and array.dtype.kind not in "biuf":
        raise ValueError(f"features must be real numbers, got {array.dtype}")
    if array.ndim != 2 or array.dtype.kind not in "biufSU":
        wanted = "(items, dim)" if form.of_numbers else "(rows, ids)"
        raise ValueError(f"a table has the shape {wanted}, got {array.shape} of {array.dtype}")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    frame = pd.DataFrame(array, pd.RangeIndex(1, len(array) + 1), copy=False)
    if extra is None:
        return Sheet(frame, Columns(array.shape[1]), array=array)
    if extra.size != len(array) or (extra.ndim > 1 and extra.size not in extra.shape):
        rows = "items" if form.of_numbers else "rows"
        raise ValueError(f"{beside!r} has the shape {extra.shape}; there are {len(array):,} {rows}")
    frame[array.shape[1]] = extra.ravel()
    columns = Columns(array.shape[1] + (beside == "y"))
    return Sheet(frame, columns, beside=array.shape[1], array=array)


def read_arrays(path: Path, variable: str | None, beside: str) -> tuple[np.ndarray, Any]:
    """The one table in a file, or the one called `variable`; and any array called `beside`.

    A large .npy file of features, which have `ids` beside them, is mapped and not copied.
    """
    if path.suffix.lower() == ".npz":
        return _read_npz(path, variable, beside)
    if path.suffix.lower() == ".mat":
        return _read_mat(path, variable, beside)
    with decoding(".npy"):
        array = np.lib.format.open_memmap(path, "r")
    _check_array_size(array.shape, array.dtype.itemsize if beside == "ids" else None)
    is_mapped = beside == "ids" and array.nbytes >= _LEAST_MAPPED
    return np.asarray(array) if is_mapped else np.array(array), None


def _read_npz(path: Path, variable: str | None, beside: str) -> tuple[np.ndarray, Any]:
    with decoding(".npz"):
        headers = read_headers(path)
    numeric = {name: shape for name, (shape, dtype) in headers.items() if dtype.kind in "biuf"}
    numeric.pop("ids", None)
    name = _choose_array(numeric, list(headers), variable)
    shape, dtype = headers[name]
    _check_array_size(shape, dtype.itemsize if beside == "ids" else None)
    with decoding(".npz"), np.load(path, allow_pickle=False) as archive:
        return archive[name], None if name == beside else archive.get(beside)


def _read_mat(path: Path, variable: str | None, beside: str) -> tuple[np.ndarray, Any]:
    """Only answers are read beside the table."""
    with decoding(".mat"):
        hdf5 = scipy.io.matlab.matfile_version(path)[0] == 2
        listed = [] if hdf5 else scipy.io.whosmat(path)
    if hdf5:
        raise ValueError("MATLAB's format 7.3 is not read; save the matrix with -v7")
    numeric = {name: shape for name, shape, kind in listed if kind.startswith(_MATLAB_NUMBERS)}
    name = _choose_array(numeric, [name for name, _, _ in listed], variable)
    _check_array_size(numeric[name])
    with decoding(".mat"):
        found = scipy.io.loadmat(path, variable_names=[name, "y"], spmatrix=False)
    extra = found.get("y") if beside == "y" != name else None
    if extra is not None and ("y", extra.shape, "logical") in listed:
        extra = extra.astype(bool)
    return found[name].toarray() if scipy.sparse.issparse(found[name]) else found[name], extra


def _choose_array(
    numeric: dict[str, tuple[int, ...]], names: list[str], variable: str | None
) -> str:
    tables = [name for name, shape in numeric.items() if len(shape) == 2 and min(shape) > 1]
    tables = tables or [name for name, shape in numeric.items() if math.prod(shape) > 1]
    if variable in numeric or (variable is None and len(tables) == 1):
        return variable or tables[0]
    listing = ", ".join(map(quoted, names)) or "nothing"
    if variable is None and tables:
        raise ValueError(f"holds {listing}; name the table with {option('variable')}")
    called = "" if variable is None else f" called {quoted(variable)}"
    raise ValueError(f"holds no table of numbers{called}; it has {listing}")


def _check_array_size(shape: tuple[int, ...], itemsize: int | None = None) -> None:
    """A table with no `itemsize` is converted on its way, which takes several copies."""
    check_memory(
        (itemsize or 32) * math.prod(shape), f"an array of shape {shape}", "use fewer items"
    )
