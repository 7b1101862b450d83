"""What each long run keeps in a checkpoint, as arrays and plain values by name."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from compsearch_jax.embedding.journal import Progress
from compsearch_jax.files import embeddings
from compsearch_jax.learning.result import Learned
from compsearch_jax.numerics.bundle import Bundle, nested, parts
from compsearch_jax.simulation.claims import as_claims
from compsearch_jax.simulation.curves import Tally
from compsearch_jax.simulation.result import SEARCH_FIELDS, Result
from compsearch_jax.simulation.single import STEP_FIELDS, Trace
from compsearch_jax.simulation.summary import Summary
from compsearch_jax.simulation.totals import Totals

_RULE = ("stop", "epsilon", "budget", "compile_s", "searches_per_s")
_LEARNING_RUN = ("key", "the number of items", "dim", "method", "options", "budget")
"""The arguments that are kept with the state. The checkpoint's settings cover the others."""


def pack_searches(runs: Mapping[str, Result | Summary]) -> Bundle:
    state: Bundle = {}
    for name, run in runs.items():
        own = {field: getattr(run, field) for field in _RULE} | {"key": run._key}
        if isinstance(run, Summary):
            own |= nested("totals", run._totals.bundle()) | {"planned": run._planned}
        else:
            own |= {field: getattr(run, field) for field in SEARCH_FIELDS}
            own |= {field: getattr(run.traces, field, None) for field in STEP_FIELDS}
            own["claims"] = run.claims and run.claims._moments
            if run.curves is not None and run.curves._tally is not None:
                own |= nested("curves", run.curves._tally.bundle())
        state |= nested(name, own)
    return state


def unpack_searches(state: Bundle) -> dict[str, Result | Summary]:
    return {name: _unpack_run(own) for name, own in parts(state).items()}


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


def pack_fits(calls: dict[str, Progress]) -> Bundle:
    state: Bundle = {}
    for name, call in calls.items():
        own: Bundle = {"stage": call.stage, "steps": call.steps, "fingerprint": call._fingerprint}
        own["positions"] = {path: len(leaves) for path, leaves in call._notes.items()}
        for path, leaves in call._notes.items():
            for index, leaf in enumerate(leaves):
                own[f"notes{path}#{index}"] = np.asarray(leaf)  # Only now does it leave a device.
        state |= nested(name, own)
    return state


def unpack_fits(state: Bundle) -> dict[str, Progress]:
    calls = {}
    for name, own in parts(state).items():
        notes = {
            path: [own[f"notes{path}#{index}"] for index in range(count)]
            for path, count in own["positions"].items()
        }
        calls[name] = Progress(own["stage"], own["steps"], notes, own["fingerprint"])
    return calls


def pack_learning(so_far: Learned) -> Bundle:
    assert so_far._fit is not None
    state: Bundle = {"run": [so_far._arguments[name] for name in _LEARNING_RUN]}
    for name, embedding in ("learned", so_far), ("fit", so_far._fit):
        state[name] = embeddings.pack(embedding, state, f"{name}/")
    return state


def unpack_learning(state: Bundle) -> Learned | None:
    if not state:
        return None
    ids = np.arange(len(state["fit/points"]))
    learned, fit = (embeddings.unpack(state[k], state, f"{k}/", ids) for k in ("learned", "fit"))
    assert isinstance(learned, Learned)
    arguments = dict(zip(_LEARNING_RUN, state["run"], strict=True))
    return dataclasses.replace(learned, _fit=fit, _arguments=arguments)


class Codec(NamedTuple):
    """Between what a call gives to `on_chunk` and a checkpoint's state."""

    pack: Callable[[Any], Bundle]
    unpack: Callable[[Bundle], Any]


_RUN = Codec(lambda run: pack_searches({"run": run}), lambda state: unpack_searches(state)["run"])
_FIT = Codec(lambda fit: pack_fits({"fit": fit}), lambda state: unpack_fits(state)["fit"])
CODECS = {
    "simulate": _RUN,
    "stream": _RUN,
    "embed": _FIT,
    "cross_validate": _FIT,
    "learn": Codec(pack_learning, unpack_learning),
}
