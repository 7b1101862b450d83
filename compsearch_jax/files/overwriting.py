"""Whether writing to a file would destroy people's answers, which cannot be made again."""

import collections
import csv
import io
import itertools
import re
import zipfile
from pathlib import Path

from compsearch_jax.files.sources import decoded
from compsearch_jax.host.archives import read_header
from compsearch_jax.host.migrations import JUDGMENTS
from compsearch_jax.simulation.limits import INTERVIEWED

# The headers of the tables that commands write, and that hold no answers.
_OURS = re.compile(
    r"id(,x\d+)+(,sd\d+)*|format,format_version,run,.*|participant,flagged,.*"
    r"|panel,series,x_name,.*|(anchor,left,right|item1,item2,item3|anchor(,stimulus\d+)+),sampling"
)
_CELL, _FEWEST_CELLS = re.compile(r"[^\s,;|\0]+"), 3


def may_hold_answers(path: Path) -> bool:
    """A lab's log can have any layout, so any table counts that no command wrote as it is."""
    if not path.is_file():
        return False
    if path.suffix.lower() == ".npz":
        return _archive_may_hold_answers(path)
    if path.suffix.lower() != ".csv":
        return False
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header = file.readline().strip()
        if not _OURS.fullmatch(header):
            lines = itertools.chain([header], file)
            cells = itertools.accumulate(len(_CELL.findall(line)) for line in lines)
            return any(count >= _FEWEST_CELLS for count in cells)
        if not header.endswith("sampling"):
            return False
        # Answers may have been typed beside the questions, or over their last column.
        width = header.count(",") + 1
        rows = (row for row in csv.reader(file) if any(row))
        return any(any(row[width:]) or row[-1] not in ("random", "adaptive") for row in rows)


def keeps_every_row(old: Path, new: Path) -> bool:
    """Whether the table `new` only adds to `old`, as a later export of one study does."""
    return not _rows(old) - _rows(new)


def _rows(path: Path) -> collections.Counter[tuple[str, ...]]:
    """Without the header and any blanks, which depend on the widest row."""
    rows = csv.reader(io.StringIO(decoded(path.read_bytes(), "CSV")))
    next(rows, None)
    return collections.Counter(tuple(filter(None, row)) for row in rows if any(row))


def _archive_may_hold_answers(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    try:
        header = read_header(path)
    except (ValueError, zipfile.BadZipFile):
        return True
    if any(arguments.get(INTERVIEWED) for arguments in header.get("arguments", [])):
        return True
    written_as = header.get("format", "")
    return written_as == JUDGMENTS or not written_as.startswith("compsearch-")
