"""The server's process: it listens, opens a site, and answers until it is told to stop."""

import contextlib
import gc
import ipaddress
import os
import signal
import socket
from collections.abc import Callable, Sequence

import jax
import uvicorn

from compsearch_jax.live.routes import make_app
from compsearch_jax.live.search.site import SearchSite
from compsearch_jax.live.study.site import StudySite
from compsearch_jax.numerics.errors import name_of

_LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"]
_LAST_REQUESTS_S = 5


def serve(
    site: SearchSite | StudySite,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    on_ready: Callable[[str], object],
) -> None:
    """Run `site` until Ctrl-C or SIGTERM. `on_ready` gets its address.

    On loopback it answers only under its own names and `allowed_hosts`.
    """
    with _listen(host, port) as listener, site:
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        private = ipaddress.ip_address(address).is_loopback
        # Without this check, another site's page could reach a private server under its own name.
        hosts = [*_LOOPBACK_NAMES, name, host, *allowed_hosts] if private else ["*"]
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
            on_ready(f"http://{name}:{port}/")
            uvicorn.Server(config).run([listener])


def start_jax() -> None:
    """A step is so short that it is quickest on the thread that asks for it."""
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
        # `create_server` wraps the system's error in one that repeats the address.
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise ValueError(
            f"cannot listen on {host}:{port}: {cause.strerror}; "
            f"see {name_of('host')}, {name_of('port')}"
        ) from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers' receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
