"""Runs of which only the statistics were kept, on disk. `docs/files.md` specifies the format."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from compsearch_jax.files.arrays import check_version, write_archive
from compsearch_jax.files.states import pack_searches, unpack_searches
from compsearch_jax.simulation.runs import Runs
from compsearch_jax.simulation.summary import Summary

FORMAT, _VERSION = "compsearch-summaries", 1


def write_npz(file: BinaryIO, summaries: Sequence[Summary]) -> None:
    state = pack_searches({str(run): summary for run, summary in enumerate(summaries)})
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in state.items() if name not in arrays}
    runs = [{"settings": one.settings, "arguments": one._arguments} for one in summaries]
    write_archive(
        file, {"format": FORMAT, "version": _VERSION, "runs": runs, "values": values}, arrays
    )


def load_npz(path: Path, header: dict[str, Any]) -> Runs:
    check_version(header["version"], _VERSION)
    with np.load(path, allow_pickle=False) as archive:
        found = unpack_searches(dict(archive) | header["values"])
    return Runs(
        dataclasses.replace(found[str(run)], settings=own["settings"], _arguments=own["arguments"])
        for run, own in enumerate(header["runs"])
    )
