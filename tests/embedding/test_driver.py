import jax
import numpy as np
import pytest
from judged import planted
from marks import slow

import compsearch_jax as cs
from compsearch_jax.embedding import driver
from compsearch_jax.judgments import minibatches

_, ROWS = planted(0, model=cs.TSTE(8))


@pytest.mark.parametrize("method", ["mle", slow("posterior")])
def test_between_chunks_the_state_stays_on_the_device(monkeypatch, method):
    """A buffer that the host has read, or sent back, is another object or is not taken over."""
    advance, last, continued = driver._advance, [], []

    def watched(algorithm, count, objective, settings, task, state, first):
        given = jax.tree.leaves(state)
        if first > 0 and any(leaf is given[0] for leaf in last):
            continued.append(all(ours is theirs for ours, theirs in zip(given, last, strict=True)))
        state, finite = advance(algorithm, count, objective, settings, task, state, first)
        assert finite.shape == ()
        assert max(given, key=np.size).is_deleted()
        last[:] = jax.tree.leaves(state)
        chunks.append(first)
        return state, finite

    chunks, reports = [], []
    monkeypatch.setattr(driver, "_IDS_A_CHUNK", 500_000)
    monkeypatch.setattr(driver, "_advance", watched)
    cs.embed(jax.random.key(0), ROWS, dim=2, method=method, draws=100, on_chunk=reports.append)
    new_stages = 3 if method == "posterior" else 0
    assert continued == [True] * (np.count_nonzero(chunks) - new_stages) != []
    *_, newest = reports[0]._notes.values()
    assert all(isinstance(leaf, jax.Array) for leaf in newest[1:])


@pytest.mark.parametrize("lanes", [1, 2])
def test_a_large_set_is_shuffled_and_split_on_the_device(monkeypatch, lanes):
    monkeypatch.setattr(minibatches, "_FEWEST_TO_SHUFFLE_ON_DEVICE", 1000)
    rows = np.arange(count := 5000)[:, None] + [0, 1, 2]
    judgments, held = cs.Judgments(rows, weights=1 + rows[:, 0] % 3), np.arange(count) % 7 == 0
    rng = np.random.default_rng(0)
    batches = minibatches.make_batches(rng, [judgments] * lanes, 500, 2, without=[held] * lanes)
    assert isinstance(batches.answers.ids, jax.Array)
    for ids, weights in zip(
        np.asarray(batches.answers.ids), np.asarray(batches.weights), strict=True
    ):
        assert (ids == ids[0] + np.arange(3)[:, None]).all()
        assert np.bincount(ids[0], weights).tolist() == (judgments.weights * ~held).tolist()
        # The mean row number of a random batch has this standard error.
        means = ids[0].reshape(batches.count, -1).mean(1)
        assert np.abs(means - ids[0].mean()).max() < 4.5 * count / np.sqrt(12 * batches.size)
