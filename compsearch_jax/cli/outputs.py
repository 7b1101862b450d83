"""The files that a command writes: checked before the work, and not lost after it.

The library is imported late, so that `--help` need not load JAX.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import typer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = {
    "--out": (".npz", ".csv"),
    "--judgments": (".csv",),
    "--people": (".csv",),
    "--report": (".html",),
    "--table": (".tex", ".md"),
    "--plot": (".png", ".pdf", ".svg"),
}
_AT_RISK = "it may hold people's answers, and is left as it is; name another file, or delete it"


class Output(NamedTuple):
    what: str
    """As in "Saved the embedding"."""
    path: Path | None
    """None if it was not asked for."""
    write: Callable[[Path], object]


def check_outputs(
    sources: dict[str, Path | None],
    outputs: dict[str, Path | None],
    checkpoint: Path | None = None,
    suffixes: tuple[str, ...] = (),
    growing: str = "",
) -> None:
    """Refuse what could not be written, or would replace answers, a source or another output.

    `outputs` has the path of each option, and `suffixes` replaces those that they usually take.
    The option `growing` writes answers, so only its rows can show whether any would be lost.
    """
    from compsearch_jax.host.atomic import check_destination, check_room
    from compsearch_jax.host.checkpoints import NAME

    taken = dict(sources)
    if checkpoint is not None:
        taken |= {"the checkpoint": checkpoint / NAME, "the checkpoint's folder": checkpoint}
    for option, path in outputs.items():
        if path is None:
            continue
        for what, other in taken.items():
            if other is not None and _is_same(path, other):
                raise ValueError(f"{option} {path} would overwrite {what}")
        check_destination(path, suffixes or _SUFFIXES[option])
        if option != growing:
            check_no_answers(path)
        check_room(path)
        taken[option] = path


def check_no_answers(path: Path) -> None:
    from compsearch_jax.files.overwriting import may_hold_answers

    if may_hold_answers(path):
        raise ValueError(f"{path}: {_AT_RISK}")


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def figure_output(path: Path | None, draw: Callable[[], "Figure"]) -> Output:
    from compsearch_jax.host.atomic import replacing

    def write(path: Path) -> None:
        figure = draw()
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())

    return Output("the figure", path, write)


def save_outputs(*outputs: Output, quiet: bool = False) -> None:
    """Write each where it belongs, or else in a second place. Then raise if any had to move."""
    failures = []
    for what, path, write in outputs:
        if path is None:
            continue
        try:
            _write_unless_answers_are_lost(path, write)
        except (OSError, ValueError) as error:  # A folder that has gone is a ValueError.
            cause = getattr(error, "strerror", None) or str(error).removeprefix(f"{path}: ")
            spare = _save_elsewhere(path.resolve().name or "output", write)
            fate = f"Saved {what} to {spare} instead" if spare else f"No other place took {what}"
            failures.append(f"{path}: cannot be written: {cause}. {fate}")
        else:
            if not quiet:
                typer.echo(f"Saved {what} to {path}", err=True)
    if failures:
        raise OSError("\nerror: ".join(failures))


def _write_unless_answers_are_lost(path: Path, write: Callable[[Path], object]) -> None:
    """Answers may also have come into the file since the command began."""
    from compsearch_jax.files.overwriting import keeps_every_row, may_hold_answers

    if may_hold_answers(path):
        with tempfile.TemporaryDirectory() as folder:
            write(trial := Path(folder, path.name))
            if path.suffix.lower() != ".csv" or not keeps_every_row(path, trial):
                raise ValueError(_AT_RISK)
    write(path)


def _save_elsewhere(name: str, write: Callable[[Path], object]) -> Path | None:
    for folder in _spare_folders():
        try:
            write(folder / name)
        except (OSError, ValueError):
            shutil.rmtree(folder, ignore_errors=True)
        else:
            return folder / name
    return None


def _spare_folders() -> Iterator[Path]:
    """A new, private folder in each place that may lie on another disk."""
    for place in tempfile.gettempdir, Path.home, Path.cwd:
        with contextlib.suppress(OSError, RuntimeError):  # A user may have no home.
            yield Path(tempfile.mkdtemp(prefix="compsearch-", dir=place()))
