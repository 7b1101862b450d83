"""Runs of which only the statistics were kept, on disk. `docs/files.md` specifies the format."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from compsearch_jax.host.archives import set_apart, write_archive
from compsearch_jax.host.migrations import SUMMARIES, header_of, upgrade
from compsearch_jax.simulation.packing import pack_runs, unpack_runs
from compsearch_jax.simulation.runs import Runs
from compsearch_jax.simulation.summary import Summary


def write_npz(file: BinaryIO, summaries: Sequence[Summary]) -> None:
    values, arrays = set_apart(pack_runs({str(run): one for run, one in enumerate(summaries)}))
    runs = [{"settings": one.settings, "arguments": one._arguments} for one in summaries]
    write_archive(file, header_of(SUMMARIES) | {"runs": runs, "values": values}, arrays)


def load_npz(path: Path, header: dict[str, Any]) -> Runs:
    header = upgrade(header)
    with np.load(path, allow_pickle=False) as archive:
        found = unpack_runs(dict(archive) | header["values"])
    return Runs(
        dataclasses.replace(found[str(run)], settings=own["settings"], _arguments=own["arguments"])
        for run, own in enumerate(header["runs"])
    )
