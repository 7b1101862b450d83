"""The two guards of `make gpu-check` that need no compiler for a GPU."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import psutil
import pytest

from compsearch_jax.numerics.safe import matmul


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")


def test_a_product_in_tf32_is_found_in_any_branch_unless_it_is_marked():
    from rough_products import MARK, rough_products

    def count(product, dtype=jnp.float32):
        def turn(_, x):
            return jax.lax.cond(x.sum() > 0, jax.jit(product), lambda x, _: x, x, x)

        program = jax.make_jaxpr(lambda x: jax.lax.fori_loop(0, 3, turn, x))
        return len(list(rough_products(program(jnp.ones((2, 2), dtype)))))

    assert count(jnp.matmul) == 1
    assert count(lambda x, y: jnp.einsum("ij,jk", x, y, precision="high")) == 1
    assert count(matmul) == count(jnp.matmul, jnp.int32) == 0
    assert count(jax.named_scope(MARK)(jnp.matmul)) == 0


def test_a_call_past_the_limit_is_ended_with_its_children_and_the_next_runs(tmp_path):
    from time_limit import TimeLimit

    note = tmp_path / "pid"
    spin = f"import os; open({str(note)!r}, 'w').write(str(os.getpid()))\nwhile True: pass"
    with TimeLimit(1) as limit:
        with pytest.raises(TimeoutError, match="stopped after 1 s"):
            limit.call(subprocess.call, [sys.executable, "-c", spin])
        assert limit.call(abs, -3)[0] == 3
    running = {one.pid for one in psutil.process_iter(["status"]) if one.info["status"] != "zombie"}
    assert int(note.read_text()) not in running
