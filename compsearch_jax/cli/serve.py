"""`compsearch serve`. The library is imported late, so that `--help` need not load JAX."""

import contextlib
import gc
import ipaddress
import os
import signal
import socket
from pathlib import Path
from typing import Annotated

import typer

from compsearch_jax.cli import item_options as table
from compsearch_jax.cli.cache import keep_compiled_programs, share_with_children
from compsearch_jax.cli.common import options_under, shown_as
from compsearch_jax.live.limits import MOST_OPTIONS, OPTIONS, STRATEGIES

_LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"]
_LAST_REQUESTS_S = 5

_search = options_under("The searches")
_server = options_under("The server")


def serve(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="PICTURES",
            help="A folder of images, or a table with the columns id, name and picture.",
            show_default="drawn faces",
        ),
    ] = None,
    embedding: Annotated[
        Path | None,
        _search("FILE", "Start from what embed wrote, or from features with the pictures' ids."),
    ] = None,
    strategy: Annotated[
        str, _search("SPEC,...", f"{', '.join(STRATEGIES)}. Several make a blind A/B test.")
    ] = STRATEGIES[0],
    options: Annotated[
        int, _search("K", "The pictures on a screen; gauss takes 2 or 4.", min=2, max=MOST_OPTIONS)
    ] = OPTIONS,
    learn: Annotated[
        bool, _search("", "Whether to refit the embedding as searches finish.")
    ] = True,
    seed: Annotated[int, _search("S", "Fixes targets and questions.", min=0, max=2**32 - 1)] = 0,
    database: Annotated[
        Path | None,
        _server(
            "FILE", "Keeps the answers and the embedding.", show_default="PICTURES.sqlite, here"
        ),
    ] = None,
    host: Annotated[
        str, _server("ADDRESS", "Where to listen; 0.0.0.0 lets others in.")
    ] = "127.0.0.1",
    port: Annotated[int, _server("P", "0 picks a free one.", min=0, max=2**16 - 1)] = 8000,
    allow_host: Annotated[
        list[str] | None, _server("NAME", "On loopback, a proxy's host name to accept too.")
    ] = None,
    retouched: Annotated[
        bool, _server("", "Accept that files changed, but show the same things.", "--retouched")
    ] = False,
    drop: table.Drop = None,
    standardize: table.Standardize = False,
    normalize: Annotated[
        bool, table.option("", "Scale each row to unit length.", "--normalize")
    ] = False,
    id_column: table.IdColumn = None,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
) -> None:
    """Let people search among pictures in a browser, and learn from their answers."""
    try:
        import uvicorn

        from compsearch_jax.cli import serve_inputs as inputs
        from compsearch_jax.live.app import make_app
        from compsearch_jax.live.site import Settings, open_site
    except ModuleNotFoundError as error:
        raise ValueError(
            f'serve needs {error.name}, from the web extra: in a clone, run pip install ".[web]"'
        ) from error

    _start_jax()
    keep_compiled_programs()
    share_with_children()
    strategies = inputs.strategies(strategy, options)
    database = inputs.database(database, path)
    with contextlib.ExitStack() as exits:
        with shown_as("note"):
            pictures, features = inputs.pictures(path, options)
            reading = table.read_options(drop, id_column, variable, separator, decimal, header)
            settings = Settings(
                pictures=pictures,
                strategies=strategies,
                build=inputs.build,
                given=inputs.embedding(embedding, reading, standardize, normalize),
                usual=features,
                seed=seed,
                learns=learn,
                retouched=retouched,
            )
            listener = exits.enter_context(_listen(host, port))
            site = exits.enter_context(open_site(database, settings))
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        private = ipaddress.ip_address(address).is_loopback
        # Without this check, another site's page could reach a private server under its own name.
        hosts = [*_LOOPBACK_NAMES, name, host, *(allow_host or [])] if private else ["*"]
        config = uvicorn.Config(
            make_app(site, hosts),
            access_log=False,
            log_level="warning",
            http="h11",  # It limits the size of the headers, and httptools does not.
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_LAST_REQUESTS_S,
        )
        gc.freeze()  # Otherwise a full collection walks all of JAX while visitors wait.
        # uvicorn raises the signal again when it has stopped, and the database must still close.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            typer.echo(f"Serving {len(pictures):,} pictures at http://{name}:{port}/")
            typer.echo(f"The answers go to {database}. Ctrl-C stops the server.")
            uvicorn.Server(config).run([listener])


def _start_jax() -> None:
    """A step is so short that it is quickest on the thread that asks for it."""
    import jax

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Refits share the GPU.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "PJRT_NPROC" not in os.environ:
        os.environ["PJRT_NPROC"] = "1"  # XLA's count of threads, which it reads as it starts.
        jax.devices()
        del os.environ["PJRT_NPROC"]  # Refits use every core.


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ValueError(f"cannot listen on {host}:{port}: {cause}; see --host, --port") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers' receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
