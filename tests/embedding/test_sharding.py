import os
import subprocess
import sys
from pathlib import Path

# The number of devices is fixed when JAX starts, so this runs in a process of its own.
CODE = """
import jax, numpy as np, compsearch_jax as cs
from judged import planted
from reference import pair_log_prob
from compsearch_jax.embedding import parallel
from compsearch_jax.embedding import sharding
from compsearch_jax.judgments.minibatches import make_batches
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.objectives.loss import Objective

points, rows = planted(0, count=1001)
model, rng = cs.Probit(0.4), np.random.default_rng(0)
family = Family.of(model, 2, False, False)
host = make_batches(rng, [cs.Judgments(rows)], 190, 2)
meshes = [sharding.choose_mesh(n) for n in (1001, 6 * 10**5, 10**8)]
assert [mesh and mesh.size for mesh in meshes] == [None, 2, 3]
assert host.count > 1 and host.size % 3
objective = Objective(family, blur=0)
fit = lambda points, batches: objective.total_log_likelihood(points, family.knobs(1.0), batches)
found = []
for mesh in None, sharding.choose_mesh(10**8):
    batches = sharding.place(host, mesh)
    found.append(jax.jit(jax.vmap(jax.value_and_grad(fit), (None, 0)))(points, batches))
sizes = {shard.data.size for shard in batches.weights.addressable_shards}
assert sizes == {batches.weights.size // 3}
np.testing.assert_allclose(found[1][0], pair_log_prob(model, *points[rows.T]).sum(), rtol=1e-5)
np.testing.assert_allclose(found[1][1], found[0][1], atol=1e-3)

# Preferences, under a q so narrow that its draws do not matter.
from compsearch_jax.embedding.objectives.loss import Minibatch, Parameters, Task
from compsearch_jax.embedding.preferences.objective import Layout, PreferenceObjective
liked = cs.Judgments(rows, kind="preference")
layout = Layout.around(*(rng.normal(size=(len(x), 2)) for x in (liked.ids, liked.people)), None)
layout.items.log_std[:], layout.people.log_own[:] = -20, 40
host = make_batches(rng, [liked], 190, 2)
def loss(layout, batches):
    batch = Minibatch(Task(batches, None, None, None, None), 1)
    return PreferenceObjective(family).loss(jax.random.key(0), Parameters(layout, None), batch)
slopes = [
    jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(layout, sharding.place(host, mesh))
    for mesh in (None, sharding.choose_mesh(10**8))
]
jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=0.1), *slopes)

# As on a host with three accelerators: each device takes its own jobs.
from compsearch_jax.numerics.device_tuning import ACCELERATOR, tuned_for
import threading
from compsearch_jax.embedding.journal import Journal
together = threading.Barrier(3, timeout=60)
def where(jobs, journal):
    together.wait()
    return [jax.numpy.zeros(()).device.id] * len(jobs)
with tuned_for(ACCELERATOR):
    devices = parallel.run_jobs(where, range(6), 0, 1, True, Journal.open())
assert sorted(devices) == [0, 0, 1, 1, 2, 2]
"""


def test_sharded_answers_give_the_same_likelihood_and_gradient():
    variables = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", CODE],
        cwd=Path(__file__).parents[1],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
