"""Planted answers in many layouts are read right, or refused with advice that reads them right."""

import layouts
import numpy as np
import pytest

import compsearch_jax as cs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK, ALL = 12, 120


@pytest.mark.parametrize(
    "seed", [*range(QUICK), *(pytest.param(s, marks=pytest.mark.slow) for s in range(QUICK, ALL))]
)
def test_a_layout_is_read_right_or_refused_with_advice_that_is_right(tmp_path, seed):
    rng, kind = np.random.default_rng(seed), layouts.KINDS[seed % len(layouts.KINDS)]
    planted = layouts.plant(rng, kind)
    source, options = layouts.write(rng, planted, tmp_path)

    assert layouts.decisions(cs.read_judgments(source, **options)) == planted.decisions
    for little in ({}, {"kind": kind}):
        assert layouts.decisions(layouts.read_as_advised(source, **little)) == planted.decisions
