"""The counts of `make gpu-check`, on a module small enough to count by eye."""

import runpy
from pathlib import Path

main_loop = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/hlo_cost.py"))["main_loop"]

MODULE = """HloModule example

%fetch (table: f32[1000], ids: s32[10]) -> f32[10] {
  %table = f32[1000]{0} parameter(0)
  %ids = s32[10]{0} parameter(1)
  ROOT %rows = f32[10]{0} gather(%table, %ids)
}

%one (x: f32[10]) -> f32[10] {
  %x = f32[10]{0} parameter(0)
  ROOT %y = f32[10]{0} negate(%x)
}

%two (x: f32[10]) -> f32[10] {
  %x = f32[10]{0} parameter(0)
  %y = f32[10]{0} negate(%x)
  ROOT %z = f32[10]{0} negate(%y)
}

%test (x: f32[10]) -> pred[] {
  %x = f32[10]{0} parameter(0)
  ROOT %on = pred[] compare(%x)
}

%step (x: f32[10]) -> f32[10] {
  %table = f32[1000]{0} parameter(0)
  %ids = s32[10]{0} constant(0)
  %a = f32[10]{0} fusion(%table, %ids), kind=kLoop, calls=%fetch
  %b = f32[10]{0} while(%a), condition=%test, body=%one, config={"known_trip_count":{"n":"3"}}
  %c = f32[10]{0} while(%b), condition=%test, body=%two
  ROOT %d = f32[10]{0} conditional(%c), branch_computations={%one, %two}
}

ENTRY %main (x: f32[10]) -> f32[10] {
  %x = f32[10]{0} parameter(0)
  %small = f32[10]{0} while(%x), condition=%test, body=%one
  ROOT %large = f32[10]{0} while(%small), condition=%test, body=%step
}
"""


def test_a_turn_counts_every_launch_within_it():
    fetches, negations, tests = 1, 3 + 2 + 2, 2 + 1
    cost = main_loop(MODULE)
    assert (cost.launches, cost.loops, cost.branches) == (fetches + negations + tests, 2, 1)
    assert cost.bytes == 120 * fetches + 80 * negations + 41 * tests
