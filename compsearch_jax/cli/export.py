"""`compsearch export`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from compsearch_jax.cli.outputs import Output, check_outputs, save_outputs
from compsearch_jax.collection.limits import TASKS
from compsearch_jax.live.limits import SEARCH
from compsearch_jax.numerics.errors import BadArgument


def export(
    database: Annotated[Path, typer.Argument(metavar="DATABASE", help="What serve wrote.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv.", show_default="standard output")
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(
            "--task",
            metavar="TASK",
            help=f"{', '.join([SEARCH, *TASKS])}.",
            show_default="the only one that has been run",
        ),
    ] = None,
    backup: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Copy the whole database instead, even while it serves."),
    ] = None,
) -> None:
    """Write the visitors' answers as judgments that embed reads."""
    if backup is not None:
        if out is not None or task is not None:
            raise BadArgument("backup", "copies the whole database, and takes no --out or --task")
        _back_up(database, backup)
        return

    from compsearch_jax.host.atomic import replacing
    from compsearch_jax.live.database import reading
    from compsearch_jax.live.search import record as search_record
    from compsearch_jax.live.study import record

    check_outputs({"the database": database}, {"--out": out}, suffixes=(".csv",), growing="--out")
    if task not in (None, SEARCH, *TASKS):
        raise BadArgument("task", f"must be one of {', '.join([SEARCH, *TASKS])}; got {task!r}")
    with reading(database) as db:
        run = [SEARCH, *record.tasks(db)] if search_record.count_found(db) else record.tasks(db)
        if task is None and len(run) > 1:
            raise ValueError(
                f"{database} has answers to several tasks; pass --task {' or '.join(run)}"
            )
        task, text = task or (run[0] if run else SEARCH), io.BytesIO()
        if task == SEARCH:
            count = search_record.export(db, text)
        else:
            count = record.export(db, task, text) if task in run else 0
    if not count:
        source = "searches that finish" if task == SEARCH else f"serve --task {task}"
        raise ValueError(f"{database} has no judgments yet; they come from {source}")
    if out is None:
        sys.stdout.buffer.write(text.getvalue())
        return

    def write(path: Path) -> None:
        with replacing(path) as file:
            file.write(text.getvalue())

    save_outputs(Output(f"{count:,} judgments", out, write))


def _back_up(database: Path, backup: Path) -> None:
    from compsearch_jax.host.atomic import check_destination
    from compsearch_jax.live.database import back_up

    check_destination(backup, (".sqlite",))
    if backup.exists():
        raise BadArgument("backup", f"{backup} exists, and may hold answers; name a new file")
    back_up(database, backup)
    typer.echo(f"Saved a copy of {database} to {backup}", err=True)
