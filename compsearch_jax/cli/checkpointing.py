"""`--checkpoint`: what a command says about it, and how a signal stops the command."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Self

import typer

from compsearch_jax.files.checkpoints import Saver
from compsearch_jax.host.identity import Arguments
from compsearch_jax.numerics.bundle import Bundle

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class CommandSaver(Saver):
    """While it is open, Ctrl-C and SIGTERM save the state and end the command."""

    _signal: int | None = None

    @contextlib.contextmanager
    def open(self, command: str, identity: Callable[[], Arguments]) -> Iterator[Self]:
        with super().open(command, identity):
            if self.folder is None:
                yield self
                return
            if self.earlier:
                typer.echo(f"Resuming from {self.folder}", err=True)
            handlers = {number: signal.signal(number, self._stop) for number in _SIGNALS}
            try:
                yield self
            finally:
                saved = self.save()
                for number, handler in handlers.items():
                    signal.signal(number, handler)
                if self._signal is not None:
                    news = f"Saved a checkpoint in {self.folder}" if saved else "Stopped"
                    typer.echo(f"{news}. The same command goes on from there.", err=True)
                    raise typer.Exit(128 + self._signal)

    def offer(self, state: Callable[[], Bundle]) -> None:
        super().offer(state)
        if self._signal is not None:  # Python drops what a handler raises within a finalizer.
            raise KeyboardInterrupt

    def _stop(self, number: int, _: FrameType | None) -> None:
        """Further signals must not cut the last save short."""
        first, self._signal = self._signal is None, number
        if first:
            raise KeyboardInterrupt

    def _warn(self, text: str) -> None:
        typer.echo(f"warning: {text}", err=True)


def checkpointing(
    folder: Path | None, command: str, identity: Callable[[], Arguments]
) -> contextlib.AbstractContextManager[Saver]:
    return CommandSaver(folder).open(command, identity)
