"""`checkpoint=` in the library. The commands' side is in tests/cli/test_checkpoints.py."""

import errno
import functools
import os
import signal

import jax
import numpy as np
import pytest
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.host import checkpoints
from compsearch_jax.simulation.packing import RUN_CODEC

KEY = jax.random.key(3)
SEARCH = cs.GaussSearch(uniform_items(200, 3), cs.Probit(0.11))
SIZES = {"searches": 9000, "budget": 12}


def press_ctrl_c(so_far):
    raise KeyboardInterrupt


@pytest.mark.parametrize("call", [cs.simulate, cs.stream])
def test_an_interrupted_call_saves_silently_and_goes_on(call, tmp_path, capsys):
    run = functools.partial(call, KEY, SEARCH, checkpoint=tmp_path / "deep/state", **SIZES)
    handlers, done = [signal.getsignal(signal.SIGINT)], []

    def stop_once_some_have_ended(so_far):
        handlers.append(signal.getsignal(signal.SIGINT))
        done.append(so_far.done)
        if so_far.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(on_chunk=stop_once_some_have_ended)
    with checkpoints.opened(tmp_path / "deep/state", call.__name__) as saved:
        assert 0 < RUN_CODEC.unpack(saved.earlier).done == done[-1] < 9000
    expected = call(KEY, SEARCH, **SIZES)
    assert run().compare(expected).stderr == 0
    assert run(on_chunk=pytest.fail).endings == expected.endings  # Nothing is left to run.
    assert (len(set(handlers)), *capsys.readouterr()) == (1, "", "")


def test_a_stream_goes_on_in_the_round_that_it_had_reached(tmp_path):
    def stop_in_the_second_round(so_far):
        if so_far._planned > 1000:
            raise KeyboardInterrupt

    run = functools.partial(cs.stream, KEY, SEARCH, precision=0.03, budget=12)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path, on_chunk=stop_in_the_second_round)
    assert run(checkpoint=tmp_path).compare(run()).stderr == 0


def test_a_checkpoint_from_another_call_is_refused_and_kept(tmp_path):
    how = SIZES | {"checkpoint": str(tmp_path)}
    first = cs.simulate(KEY, SEARCH, **how)
    before = (tmp_path / "checkpoint.npz").read_bytes()
    with pytest.raises(ValueError, match=r"checkpoint\.npz: it .*sigma was 0\.11, and is now 0\.5"):
        cs.simulate(KEY, SEARCH.replace(model=cs.Probit(0.5)), **how)
    with pytest.raises(ValueError, match=r"from cs\.simulate, and this is cs\.stream"):
        cs.stream(KEY, SEARCH, **how)
    with pytest.raises(ValueError, match="not both"):
        cs.simulate(KEY, SEARCH, resume=first, **how)
    with pytest.raises(ValueError, match="path of a folder, got True"):
        cs.simulate(KEY, SEARCH, checkpoint=True)
    assert (tmp_path / "checkpoint.npz").read_bytes() == before


def test_a_full_disk_is_a_warning(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_up(_):
        monkeypatch.setattr(checkpoints, "write_archive", no_space)

    with pytest.warns(UserWarning, match="No space left on device"):
        result = cs.simulate(KEY, SEARCH, checkpoint=tmp_path, on_chunk=fill_up, **SIZES)
    assert result.done == 9000


def test_learn_refuses_at_once_a_model_that_it_could_not_store(tmp_path):
    class Own:
        def log_prob(self, anchor, near, far):
            return cs.STE().log_prob(anchor, near, far)

    with pytest.raises(ValueError, match="stores only a built-in model"):
        cs.learn(KEY, uniform_items(30, 2), 64, model=Own(), checkpoint=tmp_path)


@pytest.mark.long
def test_learn_goes_on_from_its_last_refit(tmp_path):
    if jax.default_backend() != "cpu":
        pytest.skip("a GPU adds gradients up in no fixed order")
    run, steps = functools.partial(cs.learn, KEY, uniform_items(30, 2), 32), []
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path, on_chunk=press_ctrl_c)
    resumed = run(checkpoint=tmp_path, on_chunk=steps.append)
    assert [len(step.queries) for step in steps] == [32]
    np.testing.assert_array_equal(resumed.points, run().points)
    with pytest.raises(ValueError, match="budget was 15, and is now 9"):
        run(checkpoint=tmp_path, budget=9)
