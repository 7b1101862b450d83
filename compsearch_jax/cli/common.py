"""What the commands share. The library is imported late, so that `--help` need not load JAX."""

import contextlib
import shlex
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from compsearch_jax.numerics.errors import called_with

if TYPE_CHECKING:
    from rich.progress import Progress


class Command(TyperCommand):
    """While it runs, the library's messages name each argument by this command's flag.

    It also keeps the command line, quoted for a shell, as `command` in its context's `meta`.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["compsearch", str(self.name), *args])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        flags = {str(one.name): one.opts[0] for one in self.params if one.opts[0].startswith("--")}
        with called_with(flags | {"key": "--seed"}):
            return super().invoke(ctx)


def options_under(panel: str) -> Any:
    """A maker of options that `--help` lists under `panel`."""

    def option(metavar: str, text: str, *names: str, **settings: Any) -> Any:
        return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **settings)

    return option


def progress_bar(*columns: Any, hidden: bool) -> "Progress":
    """A bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(
        *columns, console=console, transient=True, disable=hidden or not console.is_terminal
    )


def print_rows(rows: Sequence[dict[str, str]], left: Sequence[str]) -> None:
    """A table, and an empty line. The columns not in `left` are aligned to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in rows[0]:
        table.add_column(heading, justify="left" if heading in left else "right")
    for row in rows:
        table.add_row(*row.values())
    # A narrow terminal wraps the lines, which is better than cutting digits off.
    Console(width=1000, markup=False, highlight=False, emoji=False).print(table, "")


@contextlib.contextmanager
def shown_as(word: str) -> Iterator[None]:
    """Print the library's warnings as plain lines, each once."""
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := str(message)) not in shown:
            shown.add(text)
            typer.echo(f"{word}: {text}", err=True)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning, module=r"(?!jax\.)")
        warnings.showwarning = show
        yield
