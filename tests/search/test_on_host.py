import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from compsearch_jax.search.on_host import on_host

QUEUED_ON_ONE_CORE = """
import os

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np

from compsearch_jax.search.on_host import on_host

# The sum matters: XLA counts no cosines, and runs a program that it finds cheap without queueing.
busy = jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, x: jnp.cos(x) + 2, x))


def count_on_host(*arrays):
    return sum(np.count_nonzero(array) for array in arrays)


# XLA copies only an array whose address is not aligned. Among eight, some will not be.
count = jax.jit(lambda x: on_host(count_on_host, jnp.int32(0), *(x[n:] for n in range(8))))
ones = jnp.ones(30_000)
count(ones).block_until_ready()
print(count(busy(ones)))
"""


@pytest.mark.parametrize("rows", [0, 1, 8_192, 20_000])
def test_an_array_reaches_the_host_whole_and_in_order(rows):
    array = np.arange(rows * 3, dtype=np.int32).reshape(rows, 3)
    returned = jax.jit(lambda x: on_host(np.negative, x, x))(jnp.asarray(array))
    np.testing.assert_array_equal(returned, -array)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux's CPU affinity")
def test_a_large_call_that_is_queued_on_one_core_returns():
    command = [sys.executable, "-c", QUEUED_ON_ONE_CORE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert int(done.stdout) == sum(30_000 - n for n in range(8))
