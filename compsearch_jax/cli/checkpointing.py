"""`--checkpoint`: what a command says about it, and how a signal stops the command."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

import typer

from compsearch_jax.host.checkpoints import NAME
from compsearch_jax.host.processes import process_index

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def stoppable(folder: Path | None) -> Iterator[Callable[[], None]]:
    """Ctrl-C and SIGTERM interrupt the block, whose calls save in `folder`, and end the command.

    It gives a function to call after each chunk, since Python drops what a signal's handler raises
    within a finalizer.
    """
    if folder is None or process_index() != 0:
        yield lambda: None
        return
    received: list[int] = []

    def stop(number: int, _: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # Further signals must not cut the last save short.
            raise KeyboardInterrupt

    def stop_if_asked() -> None:
        if received:
            raise KeyboardInterrupt

    if (folder / NAME).exists():
        typer.echo(f"Resuming from {folder}", err=True)
    handlers = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        yield stop_if_asked
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            typer.echo(f"Stopped. The same command goes on from {folder}.", err=True)
            raise typer.Exit(128 + received[-1])
