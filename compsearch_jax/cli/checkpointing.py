"""`--checkpoint`: when a command saves its state, and how it stops."""

import contextlib
import json
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import typer

from compsearch_jax.files import checkpoints
from compsearch_jax.numerics.bundle import Bundle, digest
from compsearch_jax.numerics.devices import check_agreed, count_processes, gather, process_index

_SECONDS = 5.0
_MOST_SHARE_OF_TIME = 0.1
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Saver:
    """Keeps the latest state on offer, and writes it when that is due."""

    def __init__(self, folder: Path | None, settings: dict[str, Any], earlier: Bundle) -> None:
        self.earlier = earlier
        self.signal: int | None = None
        self._folder, self._settings = folder, settings
        self._unsaved: Callable[[], Bundle] | None = None
        self._due, self._failing = time.monotonic() + _SECONDS, False

    def offer(self, state: Callable[[], Bundle]) -> None:
        """`state` may be called at any time until the next offer."""
        self._unsaved = state
        if self.signal is not None:  # Python drops what a handler raises within a finalizer.
            raise KeyboardInterrupt
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> bool:
        """Return whether the folder is up to date. A failure does not end the run."""
        if self._folder is None or self._unsaved is None:
            return True
        began = time.monotonic()
        try:
            checkpoints.write(self._folder, self._settings, self._unsaved())
            self._unsaved, self._failing = None, False
        except OSError as error:
            if not self._failing:
                words = f"no new checkpoint in {self._folder}: {error.strerror or error}"
                typer.echo(f"warning: {words}. The last one is kept.", err=True)
            self._failing = True
        self._due = began + max(_SECONDS, (time.monotonic() - began) / _MOST_SHARE_OF_TIME)
        return not self._failing

    def stop(self, number: int, _: Any) -> None:
        """Handle a signal. Further ones must not cut the last save short."""
        first, self.signal = self.signal is None, number
        if first:
            raise KeyboardInterrupt


@contextlib.contextmanager
def checkpointing(
    folder: Path | None, command: str, identity: Callable[[], dict[str, Any]]
) -> Iterator[Saver]:
    """However the block ends, the last state on offer is saved. Of a job, process 0 keeps it."""
    if folder is None and count_processes() == 1:
        yield Saver(None, {}, {})
        return
    settings = {"the command": command} | identity()
    check_agreed("options or data", digest(json.dumps(settings), folder is None))
    folder, earlier = folder if process_index() == 0 else None, {}
    if folder is not None:
        if earlier := checkpoints.read(folder, settings):
            typer.echo(f"Resuming from {folder}", err=True)
        else:
            checkpoints.write(folder, settings, {})
    saver = Saver(folder, settings, _from_first_process(earlier))
    if folder is None:
        yield saver
        return
    handlers = {number: signal.signal(number, saver.stop) for number in _SIGNALS}
    try:
        yield saver
    finally:
        saved = saver.save()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if saver.signal is not None:
            news = f"Saved a checkpoint in {folder}" if saved else "Stopped"
            typer.echo(f"{news}. The same command goes on from there.", err=True)
            raise typer.Exit(128 + saver.signal)


def _from_first_process(state: Bundle) -> Bundle:
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    values = json.dumps({name: value for name, value in state.items() if name not in arrays})
    arrays = gather(arrays | {"values": values})[0]
    return json.loads(str(arrays.pop("values"))) | arrays
