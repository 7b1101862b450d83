"""Planted answers in many layouts are read right, or refused with advice that reads them right."""

import layouts
import numpy as np
import pytest
from marks import slow_except

import compsearch_jax as cs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK, IN_CI, ALL = 12, 50, 120


@pytest.mark.parametrize("seed", slow_except(range(ALL), *range(QUICK), longer=range(IN_CI, ALL)))
def test_a_layout_is_read_right_or_refused_with_advice_that_is_right(tmp_path, seed):
    rng, kind = np.random.default_rng(seed), layouts.KINDS[seed % len(layouts.KINDS)]
    planted = layouts.plant(rng, kind)
    source, options = layouts.write(rng, planted, tmp_path)

    assert layouts.decisions(cs.read_judgments(source, **options)) == planted.decisions
    for little in ({}, {"kind": kind}):
        assert layouts.decisions(layouts.read_as_advised(source, **little)) == planted.decisions
