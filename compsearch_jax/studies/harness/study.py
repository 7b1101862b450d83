"""`Study`. `docs/files.md` specifies what it writes."""

import functools
import hashlib
import importlib.metadata
import json
import math
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import jax
import numpy as np

from compsearch_jax import __version__
from compsearch_jax.files.cells import as_text, write_rows
from compsearch_jax.host.atomic import replacing
from compsearch_jax.numerics.checks import check_count, count_cores
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.intervals import Estimate
from compsearch_jax.plots.for_papers import FIGURES, TABLES, write_table
from compsearch_jax.simulation.runs import Runs, for_json
from compsearch_jax.studies.harness import data
from compsearch_jax.studies.harness.panel import Panel, draw_sweep

T = TypeVar("T")
_FORMAT, _VERSION = "compsearch-study", 1
_COLUMNS = ("panel", "series", "x_name", "x", "y_name", "y", "stderr", "z", "format_version")
_SWEPT = (
    "setting",
    "strategy",
    "model",
    "oracle",
    "flip_rate",
    "items",
    "dim",
    "item_sets",
    "prior",
    "options",
    "stop",
    "epsilon",
    "budget",
    "searches",
)
_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "optax", "matplotlib")


class Study:
    """Collects a study's settings and panels. `compsearch study` passes one to `run(study)`.

    Args:
        name: Of the files that `save` writes.
        title: Of the figure.
        seed: Fixes `key` and `rng`.
        quick: Whether `setting` gives the small sizes.
        data: The folder of the data sets; by default the one that COMPSEARCH_DATA names.

    Attributes:
        key: A JAX key.
        rng: A NumPy generator.

    >>> import tempfile, compsearch_jax as cs
    >>> study = cs.Study("squares", quick=True)
    >>> x = np.arange(study.setting("count", 1000, quick=10))
    >>> study.panel("Squares", "x", "x²").line("exact", x, x**2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in study.save(folder)]
    ['squares-quick.csv', 'squares-quick.json', 'squares-quick.png']
    """

    def __init__(
        self,
        name: str,
        *,
        title: str = "",
        seed: int = 0,
        quick: bool = False,
        data: str | os.PathLike[str] | None = None,
    ) -> None:
        from matplotlib.figure import Figure

        if not name or Path(name).name != name:
            raise BadArgument("name", f"must be a plain file name, got {name!r}")
        self._seed = check_count("seed", seed, 2**32 - 1, least=0)
        self.key, self.rng = jax.random.key(self._seed), np.random.default_rng(self._seed)
        self._name, self._title, self._quick, self._folder = name, title, bool(quick), data
        self._figure, self._began = Figure(dpi=110, layout="constrained"), time.perf_counter()
        self._panels: list[Panel] = []
        self._sweeps: list[Runs] = []
        self._settings: dict[str, Any] = {}
        self._estimates: dict[str, dict[str, float | None]] = {}
        self._digests: dict[str, str] = {}
        self._on_series: Callable[[str], object] = lambda series: None

    def setting(self, name: str, value: T, *, quick: T | None = None) -> T:
        """Record a setting and return it: `value`, or in a quick run `quick` if that is given."""
        value = quick if self._quick and quick is not None else value
        self._settings[name] = json.loads(json.dumps(value, default=_plain))
        return value

    def estimate(self, name: str, found: Estimate) -> None:
        """Record a figure with its interval, such as a fitted rate."""
        self._estimates[name] = {end: for_json(x) for end, x in Estimate(*found)._asdict().items()}

    def data(self, name: str) -> Path:
        """The path of a data file, whose digest is recorded. If it is absent, name its source."""
        path = data.find(name, self._folder)
        with path.open("rb") as file:
            self._digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return path

    def panel(self, title: str, x: str, y: str, *, log: str = "") -> Panel:
        """Add a panel with the axes `x` and `y`. `log` names the logarithmic ones, as "xy"."""
        if set(log) - {"x", "y"}:
            raise BadArgument("log", f"must be 'x', 'y' or 'xy', got {log!r}")
        axes = self._figure.add_subplot()
        axes.set(xlabel=x, ylabel=y, **{f"{axis}scale": "log" for axis in log})
        axes.set_title(title, fontsize="medium")
        self._panels.append(Panel(axes, lambda series: self._on_series(f"{title}: {series}")))
        return self._panels[-1]

    def sweep(self, title: str, **arguments: Any) -> Runs:
        """Run `cs.sweep` with this study's key, record its settings, and draw it on a new panel.

        The panel has the curves if there are any, and else the mean cost. `save` also writes each
        sweep's table, as LaTeX and as Markdown.
        """
        from compsearch_jax.sweeps.sweep import sweep

        runs = sweep(self.key, **arguments)
        self.setting(title, [{name: run.settings[name] for name in _SWEPT} for run in runs])
        draw_sweep(functools.partial(self.panel, title), runs)
        self._sweeps.append(runs)
        return runs

    def save(self, folder: str | os.PathLike[str], *, figure: str = "png") -> list[Path]:
        """Write the numbers as .csv, the settings as .json and the figure, in `folder`.

        `figure` is its format: `png`, `pdf` or `svg`. The tables of any sweeps come last.
        """
        self._check_panels()
        paths = self._paths(folder, figure)
        Path(folder).mkdir(parents=True, exist_ok=True)
        draw = functools.partial(self._draw, figure)
        writers: list[Callable[[BinaryIO], None]] = [self._write_numbers, self._write_record, draw]
        for path, write in zip(paths, writers, strict=True):
            with replacing(path) as file:
                write(file)
        for number, runs in enumerate(self._sweeps, 1):
            for suffix in TABLES:
                paths.append(Path(folder, f"{paths[0].stem}-table{number}{suffix}"))
                write_table(paths[-1], runs)
        return paths

    def _check_panels(self) -> None:
        if not self._panels:
            raise ValueError("the study has no panel to save")

    def _paths(self, folder: str | os.PathLike[str], figure: str) -> list[Path]:
        if f".{figure}" not in FIGURES:
            raise BadArgument("figure", f"must be png, pdf or svg; got {figure!r}")
        stem = f"{self._name}-quick" if self._quick else self._name
        return [Path(folder, f"{stem}.{suffix}") for suffix in ("csv", "json", figure)]

    def _write_numbers(self, file: BinaryIO) -> None:
        rows = []
        for panel in self._panels:
            names = panel.axes.get_title(), panel.axes.get_xlabel(), panel.axes.get_ylabel()
            title, x_name, y_name = map(as_text, names)
            for series, *numbers in panel._rows:
                x, *rest = ("" if math.isnan(number) else number for number in numbers)
                rows.append([title, as_text(series), x_name, x, y_name, *rest, _VERSION])
        write_rows(file, _COLUMNS, rows)

    def _write_record(self, file: BinaryIO) -> None:
        versions = {"compsearch-jax": __version__, "python": platform.python_version()}
        record = {
            "format": _FORMAT,
            "format_version": _VERSION,
            "study": self._name,
            "quick": self._quick,
            "seed": self._seed,
            "settings": self._settings,
            "estimates": self._estimates,
            "data_sha256": self._digests,
            "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "device": jax.devices()[0].device_kind,
            "cores": count_cores(),
            "seconds": round(time.perf_counter() - self._began, 1),
        }
        file.write(json.dumps(record, indent=2).encode() + b"\n")

    def _draw(self, kind: str, file: BinaryIO) -> None:
        from compsearch_jax.plots.panels import arrange

        title = f"{self._title} – quick run" if self._quick else self._title
        arrange(self._figure, title, [(panel.axes, panel._image) for panel in self._panels])
        self._figure.savefig(file, format=kind)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
