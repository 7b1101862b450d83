"""A run as arrays and plain values by name, for a checkpoint or a file of summaries."""

from collections.abc import Mapping

from compsearch_jax.host.checkpoints import Codec
from compsearch_jax.numerics.bundle import Bundle, nested, parts
from compsearch_jax.simulation.claims import as_claims
from compsearch_jax.simulation.curves import Tally
from compsearch_jax.simulation.result import SEARCH_FIELDS, Result
from compsearch_jax.simulation.rollout import STEP_FIELDS, Trace
from compsearch_jax.simulation.summary import Summary
from compsearch_jax.simulation.totals import Totals

_RULE = ("stop", "epsilon", "budget", "compile_s", "searches_per_s")


def pack_runs(runs: Mapping[str, Result | Summary]) -> Bundle:
    state: Bundle = {}
    for name, run in runs.items():
        state |= nested(name, _pack_run(run))
    return state


def unpack_runs(state: Bundle) -> dict[str, Result | Summary]:
    return {name: _unpack_run(own) for name, own in parts(state).items()}


def _pack_run(run: Result | Summary) -> Bundle:
    own = {field: getattr(run, field) for field in _RULE} | {"key": run._key}
    if isinstance(run, Summary):
        return own | nested("totals", run._totals.bundle()) | {"planned": run._planned}
    own |= {field: getattr(run, field) for field in SEARCH_FIELDS}
    own |= {field: getattr(run.traces, field, None) for field in STEP_FIELDS}
    own["claims"] = run.claims and run.claims._moments
    if run.curves is not None and run.curves._tally is not None:
        own |= nested("curves", run.curves._tally.bundle())
    return own


def _unpack_run(own: Bundle) -> Result | Summary:
    fields: Bundle = {field: own.get(field) for field in _RULE} | {"_key": tuple(own["key"])}
    if "totals" in (inner := parts(own)):
        return Summary(
            _totals=Totals.from_bundle(inner["totals"]), _planned=own["planned"], **fields
        )
    fields |= {field: own.get(field) for field in SEARCH_FIELDS}
    if "ids" in own:
        fields["traces"] = Trace(own["queries"], own["status"], *map(own.__getitem__, STEP_FIELDS))
    fields["claims"] = as_claims(own.get("claims"))
    return Result(**fields, curves=Tally.of(inner["curves"]).curves() if inner else None)


RUN_CODEC = Codec(_pack_run, _unpack_run)
