"""The participants of a fit: within its archive, and as a table."""

from pathlib import Path
from typing import TYPE_CHECKING

from compsearch_jax.files.cells import as_cell
from compsearch_jax.host.atomic import replacing

if TYPE_CHECKING:
    import pandas as pd


def write_table(path: Path, frame: "pd.DataFrame") -> None:
    """`frame` is from `People.to_frame`."""
    guarded = frame.assign(participant=frame["participant"].map(as_cell))
    with replacing(path) as file:
        guarded.to_csv(file, index=False, float_format="%.6g")
