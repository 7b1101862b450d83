import jax
import numpy as np
import pytest
from judged import planted
from marks import slow

import compsearch_jax as cs
from compsearch_jax.embedding import driver

KEY = jax.random.key(0)
_, ROWS = planted(0, model=cs.TSTE(8))
pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="a GPU adds gradients up in no fixed order"
)


@pytest.fixture(autouse=True)
def several_chunks_a_round(monkeypatch):
    monkeypatch.setattr(driver, "_IDS_A_CHUNK", 500_000)


def each_stage(seen):
    """The first, a middle and the last report of each stage."""
    stages = {}
    for progress in seen:
        stages.setdefault(progress.stage, []).append(progress)
    return [one[place] for one in stages.values() for place in (0, len(one) // 2, -1)]


@pytest.mark.parametrize(
    "options",
    [
        {"dim": 2},
        slow({"dim": 2, "method": "variational"}),
        slow({"dim": 2, "method": "posterior", "draws": 100}),
        slow({"dim": "auto"}),
        slow({"dim": 2, "features": planted(0)[0]}),
    ],
    ids=["mle", "variational", "posterior", "auto", "encoder"],
)
def test_a_fit_resumes_from_any_stage_to_the_same_bits(options):
    seen = []
    whole = cs.embed(KEY, ROWS, on_chunk=seen.append, **options)
    for earlier in each_stage(seen):
        again = []
        resumed = cs.embed(KEY, ROWS, resume=earlier, on_chunk=again.append, **options)
        for name in "points", "std", "draws":
            np.testing.assert_array_equal(getattr(resumed, name), getattr(whole, name))
        assert (resumed.model, resumed.validation) == (whole.model, whole.validation)
        # No step is taken twice.
        assert len(again) == len(seen) - 1 - seen.index(earlier)
        assert [earlier, *again][-1].steps == seen[-1].steps


@pytest.mark.slow
def test_folds_on_threads_resume_to_the_same_score():
    seen = []
    whole = cs.cross_validate(KEY, ROWS, dim=2, folds=3, on_chunk=seen.append)
    for earlier in seen[0], seen[len(seen) // 2], seen[-1]:
        assert cs.cross_validate(KEY, ROWS, dim=2, folds=3, resume=earlier) == whole


def test_another_calls_progress_is_refused():
    seen = []
    cs.embed(KEY, ROWS, dim=2, on_chunk=seen.append)
    usual = {"key": KEY, "judgments": ROWS, "dim": 2, "resume": seen[3]}
    for change, cause in [
        ({"key": jax.random.key(1)}, "key was"),
        ({"judgments": ROWS[::-1]}, "other judgments"),
        ({"dim": 3}, "dim was 2, and is now 3"),
        ({"model": cs.STE()}, "model was TSTE, and is now STE"),
        ({"fit_noise": False}, "fit_noise was True, and is now False"),
        ({"prior_std": 2.0}, "prior_std was not given, and is now 2.0"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cs.embed(**usual | change)
    with pytest.raises(ValueError, match="folds was not given, and is now 10"):
        cs.cross_validate(**usual)
    with pytest.raises(ValueError, match="what on_chunk was given"):
        cs.embed(**usual | {"resume": "folder"})


def test_an_interrupted_fit_goes_on_from_its_folder(tmp_path):
    def interrupt(progress):
        if progress.steps > 500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cs.embed(KEY, ROWS, dim=2, on_chunk=interrupt, checkpoint=tmp_path)
    seen = []
    resumed = cs.embed(KEY, ROWS, dim=2, on_chunk=seen.append, checkpoint=tmp_path)
    assert seen[0].steps > 500
    np.testing.assert_array_equal(resumed.points, cs.embed(KEY, ROWS, dim=2).points)
    with pytest.raises(ValueError, match="dim was 2, and is now 3"):
        cs.embed(KEY, ROWS, dim=3, checkpoint=tmp_path)


def test_a_resume_with_no_listener_takes_no_round_for_the_next():
    seen = []
    whole = cs.embed(KEY, ROWS, dim=2, on_chunk=seen.append)
    for earlier in (one for one in seen if one.stage == "fitting"):
        np.testing.assert_array_equal(
            cs.embed(KEY, ROWS, dim=2, resume=earlier).points, whole.points
        )
