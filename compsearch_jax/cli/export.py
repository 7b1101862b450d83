"""`compsearch export`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from compsearch_jax.cli.outputs import Output, check_outputs, save_outputs


def export(
    database: Annotated[Path, typer.Argument(metavar="DATABASE", help="What serve wrote.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv.", show_default="standard output")
    ] = None,
) -> None:
    """Write the visitors' answers as judgments that embed reads."""
    from compsearch_jax.files.atomic import replacing
    from compsearch_jax.live import history
    from compsearch_jax.live.database import reading

    check_outputs({"the database": database}, {"--out": out}, suffixes=(".csv",))
    with reading(database) as db:
        count = history.export(db, text := io.StringIO())
    if not count:
        raise ValueError(f"{database} has no judgments yet; they come from searches that finish")
    if out is None:
        sys.stdout.buffer.write(text.getvalue().encode())
        return

    def write(path: Path) -> None:
        with replacing(path) as file:
            file.write(text.getvalue().encode())

    save_outputs(Output(f"{count:,} judgments", out, write))
