import os
import re
from pathlib import Path

import hypothesis
import jax
import pytest

# The command must leave nothing in the user's cache, here or in a child process.
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
jax.config.update("jax_enable_compilation_cache", False)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("slow.txt").read_text("utf-8").splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    for item in items:
        if any(re.search(pattern, item.nodeid) for pattern in patterns):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True, scope="module")
def room_for_compiled_code():
    """Linux allows 65,530 memory maps. A program takes hundreds, and XLA crashes at the limit."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def data_file():
    """Find a public data set, which is not part of the repository."""

    def find(name):
        folder = os.environ.get("COMPSEARCH_DATA")
        if not folder or not (Path(folder) / name).is_file():
            pytest.skip(f"needs {name} in the folder that COMPSEARCH_DATA names")
        return Path(folder) / name

    return find


@pytest.fixture
def compilations():
    """A list that grows by one entry for each program that XLA compiles."""
    events = []

    def listen(event, seconds, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
