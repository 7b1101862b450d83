"""Runs on disk, with each search or only their statistics. `docs/files.md` has the formats."""

import csv
import dataclasses
import io
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from compsearch_jax.files.cells import as_text, write_rows
from compsearch_jax.host.archives import read_header, set_apart, write_archive
from compsearch_jax.host.atomic import replacing
from compsearch_jax.host.migrations import RESULTS, SUMMARIES, header_of, upgrade
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.claims import as_claims
from compsearch_jax.simulation.curves import CURVE_FIELDS, Curves, Groups
from compsearch_jax.simulation.packing import pack_runs, unpack_runs
from compsearch_jax.simulation.result import SEARCH_FIELDS, Result
from compsearch_jax.simulation.rollout import STEP_FIELDS, Trace
from compsearch_jax.simulation.runs import Runs
from compsearch_jax.simulation.summary import Summary

_ARRAYS = (*SEARCH_FIELDS, "item_set")
_SCALARS = ("stop", "epsilon", "budget", "compile_s", "searches_per_s")
_CSV_SETTINGS = {"strategy": str, "model": str, "oracle": str, "items": int, "dim": int}
_CSV_SETTINGS |= {"stop": str, "budget": int, "seed": int, "version": str}
_CSV_SEARCH = ("item_set", "target", "label", "queries", "status", "squared_error", "kendall_tau")
CUT_SHORT = "it is cut short, as by a copy that was interrupted or a full disk"


def load(path: Path) -> Runs:
    return Runs(_load_csv(path) if path.suffix.lower() == ".csv" else _load_npz(path))


def save(path: Path, results: Sequence[Result]) -> None:
    """Write runs that share their `labels`."""
    with replacing(path) as file:
        (_save_csv if path.suffix.lower() == ".csv" else _save_npz)(file, results)


def _checked(header: dict[str, Any]) -> dict[str, Any]:
    if header.get("format") != RESULTS:
        raise ValueError("compsearch did not write it")
    return upgrade(header)


def _save_npz(file: BinaryIO, results: Sequence[Result]) -> None:
    arrays: dict[str, Any] = {}
    runs = []
    for run, result in enumerate(results):
        scalars = {name: getattr(result, name) for name in _SCALARS}
        runs.append(scalars | {"key": result._key, "settings": result.settings})
        arrays |= {f"{run}/{name}": getattr(result, name) for name in _ARRAYS}
        arrays |= {f"{run}/{name}": getattr(result.traces, name, None) for name in STEP_FIELDS}
        arrays |= {
            f"{run}/curves/{name}": getattr(result.curves, name, None) for name in CURVE_FIELDS
        }
        groups = result.curves and result.curves._groups
        arrays[f"{run}/curves/groups"] = groups.sums if groups else None
        arrays[f"{run}/claims"] = result.claims and result.claims._moments
    labels = None if results[0].labels is None else results[0].labels.tolist()
    header = header_of(RESULTS) | {"runs": runs, "labels": labels}
    header["arguments"] = [result._arguments for result in results]
    write_archive(file, header, arrays)


def _load_npz(path: Path) -> list[Result]:
    header = _checked(read_header(path))
    with np.load(path, allow_pickle=False) as archive:
        labels = header["labels"] and np.array(header["labels"], np.dtypes.StringDType())
        results = []
        for run, fields in enumerate(header["runs"]):
            fields["_key"] = tuple(fields.pop("key"))
            fields["_arguments"] = header["arguments"][run]
            fields |= {name: archive.get(f"{run}/{name}") for name in _ARRAYS}
            if f"{run}/ids" in archive:
                steps = (archive[f"{run}/{name}"] for name in STEP_FIELDS)
                fields["traces"] = Trace(fields["queries"], fields["status"], *steps)
            if f"{run}/curves/queries" in archive:
                curves = {name: archive.get(f"{run}/curves/{name}") for name in CURVE_FIELDS}
                groups = archive.get(f"{run}/curves/groups")
                fields["curves"] = Curves(
                    **curves, _groups=None if groups is None else Groups(groups)
                )
            fields["claims"] = as_claims(archive.get(f"{run}/claims"))
            results.append(Result(**fields, labels=labels))
    return results


def _save_csv(file: BinaryIO, results: Sequence[Result]) -> None:
    header = ["format", "format_version", "run", *_CSV_SETTINGS, *_CSV_SEARCH, "rows"]
    write_rows(file, header, _csv_rows(results))


def _csv_rows(results: Sequence[Result]) -> Iterator[list[Any]]:
    rows = sum(len(result.queries) for result in results)  # Or a cut between two would not show.
    statuses = [status.name.lower() for status in Status]
    for run, result in enumerate(results):
        known = {"stop": result.stop, "budget": result.budget} | result.settings
        settings = [*header_of(RESULTS).values(), run, *map(known.get, _CSV_SETTINGS)]
        at_points = result.targets.ndim == 2
        labels = None if at_points else result.labels
        columns: list[Any] = [
            result.item_set,
            map(json.dumps, result.targets.tolist()) if at_points else result.targets,
            None if labels is None else (as_text(labels[target]) for target in result.targets),
            result.queries,
            map(statuses.__getitem__, result.status),
            result.squared_error,
            result.kendall_tau,
        ]
        filled = (itertools.repeat("") if column is None else column for column in columns)
        yield from ([*settings, *search, rows] for search in zip(*filled, strict=False))


def _load_csv(path: Path) -> list[Result]:
    with path.open("rb") as raw:
        raw.seek(-1, io.SEEK_END)
        if raw.read() not in b"\r\n":
            raise ValueError(f"its last line has no end, so {CUT_SHORT}")
    results = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        for _, group in itertools.groupby(csv.DictReader(file), lambda row: row.get("run")):
            first = next(group)
            _checked(
                {"format": first.get("format"), "version": int(first.get("format_version", 0))}
            )
            rows = [
                [*(row[name] for name in _CSV_SEARCH[:-1]), row.get("kendall_tau")]
                for row in itertools.chain([first], group)
            ]
            sets, targets, _, queries, statuses, errors, taus = zip(*rows, strict=True)
            at_points = targets[0].startswith("[")
            settings: dict[str, Any] = {
                name: kind(first[name]) if first[name] else None
                for name, kind in _CSV_SETTINGS.items()
            }
            result = Result(
                queries=np.array(queries, np.int64),
                status=np.array([Status[name.upper()] for name in statuses], np.int8),
                targets=np.array([*map(json.loads, targets)])
                if at_points
                else np.array(targets, np.int32),
                kendall_tau=np.array(taus, float) if taus[0] else None,
                squared_error=np.array(errors, float) if errors[0] else None,
                item_set=np.array(sets, np.int32) if sets[0] else None,
                stop=settings["stop"],
                budget=settings["budget"],
                settings=settings,
            )
            results.append(result)
    if not results:
        raise ValueError(f"it holds no searches, so {CUT_SHORT}")
    found, written = sum(len(result.queries) for result in results), int(first.get("rows") or 0)
    if found < written:
        raise ValueError(
            f"it has {found:,} of its {written:,} rows, so {CUT_SHORT}; "
            "if rows were removed on purpose, remove the column called rows too"
        )
    return results


def write_summaries(file: BinaryIO, summaries: Sequence[Summary]) -> None:
    values, arrays = set_apart(pack_runs({str(run): one for run, one in enumerate(summaries)}))
    runs = [{"settings": one.settings, "arguments": one._arguments} for one in summaries]
    write_archive(file, header_of(SUMMARIES) | {"runs": runs, "values": values}, arrays)


def load_summaries(path: Path, header: dict[str, Any]) -> Runs:
    header = upgrade(header)
    with np.load(path, allow_pickle=False) as archive:
        found = unpack_runs(dict(archive) | header["values"])
    return Runs(
        dataclasses.replace(found[str(run)], settings=own["settings"], _arguments=own["arguments"])
        for run, own in enumerate(header["runs"])
    )
