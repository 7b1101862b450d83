import gc
import os
import signal
from pathlib import Path

import hypothesis
import jax
import pytest

from compsearch_jax.numerics.device_tuning import ACCELERATOR, CPU, tuned_for
from compsearch_jax.numerics.memory import make_room_for_code
from compsearch_jax.numerics.nearest import seen

# The command must leave nothing in the user's cache, here or in a child process.
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
jax.config.update("jax_enable_compilation_cache", False)

# Most of a test's time is compiling. The tests keep every core busy, so splitting a compile among
# threads only adds work. JAX 0.10 still has its earlier code generator, which takes a third less
# time. CI runs the commands, and `make test` under the newest JAX, with the usual one.
FLAGS = ["--xla_cpu_parallel_codegen_split_count=1", os.environ.get("XLA_FLAGS", "")]
if jax.__version_info__[:2] == (0, 10):
    FLAGS.insert(0, "--xla_cpu_use_fusion_emitters=false")
os.environ["XLA_FLAGS"] = " ".join(FLAGS)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a CUDA device")


def shared_state():
    variables = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    return {
        "folder": Path.cwd(),
        "handlers": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "frozen objects": gc.get_freeze_count() > 0,
        **variables,
        **jax.config.values,
    }


@pytest.fixture(autouse=True)
def nothing_leaks():
    """A test leaves the process as it found it. Variables and settings may be added by imports."""
    make_room_for_code()
    before = shared_state()
    yield
    after = shared_state()
    assert {name: after.get(name) for name in before} == before


@pytest.fixture
def accelerator():
    """Take the code that an accelerator takes, on whatever device."""
    with tuned_for(ACCELERATOR):
        yield


@pytest.fixture(params=[CPU, ACCELERATOR], ids=lambda tuned: tuned.name)
def either_tuning(request):
    with tuned_for(request.param):
        yield request.param


@pytest.fixture
def always_listed(monkeypatch):
    """Keep a list of the items seen wherever their number is bounded, as among a million."""
    monkeypatch.setattr(seen, "_is_smaller_as_a_list", lambda leaves, most: True)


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
