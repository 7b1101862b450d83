"""Keep compiled programs between runs of the command. The library itself sets no cache."""

import contextlib
import os
import warnings
from typing import Any

import platformdirs

_MOST_BYTES = 2**30


def keep_compiled_programs() -> None:
    """Point JAX's cache at the user's cache folder, unless JAX's own variables say otherwise."""
    import jax

    config: Any = jax.config
    if config.jax_compilation_cache_dir or not config.jax_enable_compilation_cache:
        return
    folder = platformdirs.user_cache_path("compsearch-jax")
    with contextlib.suppress(OSError):  # Without a cache, a run only starts more slowly.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # JAX's own limit takes a lock, and stops all writing once one write has been cut short.
        entries = [entry for entry in os.scandir(folder) if entry.name.endswith("-cache")]
        if sum(entry.stat().st_size for entry in entries) > _MOST_BYTES:
            for entry in entries:
                os.unlink(entry)
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def share_with_children() -> None:
    """Let the processes that this one starts use the same cache."""
    import jax

    config: Any = jax.config
    if config.jax_compilation_cache_dir:
        for name in "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs":
            os.environ[name.upper()] = str(getattr(config, name))
