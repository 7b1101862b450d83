"""Planted answers in many layouts are read right, or refused with the options to choose from."""

import layouts
import numpy as np
import pytest
from marks import slow_except

import compsearch_jax as cs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK, ALL = 12, 50
# These have a counter or a time that could pass for an item.
HARD = 147, 275, 370, 377


@pytest.mark.parametrize("seed", slow_except([*range(ALL), *HARD], *range(QUICK)))
def test_a_layout_is_read_right_or_refused(tmp_path, seed):
    rng, kind = np.random.default_rng(seed), layouts.KINDS[seed % len(layouts.KINDS)]
    planted = layouts.plant(rng, kind)
    source, options = layouts.write(rng, planted, tmp_path)

    assert layouts.decisions(cs.read_judgments(source, **options)) == planted.decisions
    for little in ({}, {"kind": kind}, {"kind": kind, "codes": options.get("codes", ())}):
        found = layouts.read_or_refusal(source, **little)
        if isinstance(found, str):
            assert "  columns=" in found
        else:
            assert layouts.decisions(found) == planted.decisions
