"""The `compsearch` command."""

import io
import sys
import traceback
from typing import Annotated

import typer

import compsearch_jax
from compsearch_jax.cli import job
from compsearch_jax.cli.common import Command
from compsearch_jax.cli.embed import embed
from compsearch_jax.cli.evaluate import EvaluateCommand, evaluate
from compsearch_jax.cli.export import export
from compsearch_jax.cli.learn import learn
from compsearch_jax.cli.plan import plan
from compsearch_jax.cli.propose import propose
from compsearch_jax.cli.report import report
from compsearch_jax.cli.serve import serve
from compsearch_jax.cli.simulate import simulate
from compsearch_jax.cli.study import study

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in simulate, embed, evaluate, plan, propose, learn, study, serve, report, export:
    app.command(cls=EvaluateCommand if command is evaluate else Command)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(compsearch_jax.__version__)
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Comparison-based search in JAX."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Bad input ends it with status 2 and one line that names the cause."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII terminal has no ±.
    try:
        app(arguments, prog_name="compsearch")
    except (ValueError, OSError, MemoryError) as error:
        typer.echo(f"error: {str(error) or 'out of memory'}", err=True)
        job.leave(2)
        sys.exit(2)
    except SystemExit as ending:
        job.leave(int(ending.code or 0))
        raise
    except Exception:
        job.leave(1, traceback.format_exc())
        raise
