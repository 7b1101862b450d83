"""An embedding as arrays and plain values by name, for a file or a checkpoint."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from compsearch_jax.embedding.objectives.encoder import Encoder
from compsearch_jax.embedding.objectives.participants import Traits
from compsearch_jax.embedding.people import People
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import ByPerson, Score
from compsearch_jax.host.archives import from_json
from compsearch_jax.judgments.roster import Roster
from compsearch_jax.judgments.training_rows import SeenRows
from compsearch_jax.models.hyperplane import DotProduct
from compsearch_jax.models.spec import DOT_PRODUCT, describe_model, parse_model

_SCALARS = ("method", "prior_std", "converged", "mode_weight", "settings")
_ARRAYS = ("points", "std", "draws", "repeatability")
# The rows set aside for tuning have none of these.
_UNSTORED = ("folds", "copies", "repeated", "unseen", "probabilities", "_by_person")
_COUNTS = ("answers", "median_seconds", "checks", "checks_passed", "guessing")


def pack(embedding: Embedding, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Add the arrays of `embedding` to `arrays`, and return the rest."""
    arrays |= {prefix + name: getattr(embedding, name) for name in _ARRAYS}
    if embedding._has_own_encoder:
        warnings.warn(
            "the file holds the points, but not your encoder; save that with flax", stacklevel=5
        )
    elif embedding._encoder is not None:
        parts = embedding._encoder.arguments()
        for layer, weights in parts.pop("weights").items():
            parts |= {f"{layer}/{name}": array for name, array in weights.items()}
        arrays |= {f"{prefix}encoder/{name}": array for name, array in parts.items()}
    validation = embedding.validation and dataclasses.asdict(embedding.validation)
    fields = {name: getattr(embedding, name) for name in _SCALARS}
    if embedding.people is not None:
        fields["people"] = _pack_people(embedding.people, arrays, f"{prefix}people/")
    if embedding._seen is not None:
        arrays[f"{prefix}seen"], fields["rows"] = embedding._seen
    if embedding.penalty is not None:
        fields["penalty"] = embedding.penalty
    return fields | {
        "model": describe_model(embedding.model),
        "validation": validation and {k: v for k, v in validation.items() if k not in _UNSTORED},
        "form": embedding._form,
        "mode": embedding.mode and pack(embedding.mode, arrays, f"{prefix}mode/"),
    }


def unpack(fields: dict[str, Any], archive: Any, prefix: str, ids: np.ndarray) -> Embedding:
    arrays = {name: archive.get(prefix + name) for name in _ARRAYS}
    if np.ndim(arrays["points"]) != 2 or len(arrays["points"]) != len(ids):
        raise ValueError("its points do not match its ids")
    return Embedding(
        ids=ids,
        _form=fields["form"],
        model=DotProduct()
        if fields["model"] == DOT_PRODUCT
        else parse_model(fields["model"]).model,
        people=fields.get("people")
        and _unpack_people(fields["people"], archive, f"{prefix}people/"),
        _seen=SeenRows(archive[f"{prefix}seen"], fields["rows"]) if "rows" in fields else None,
        penalty=fields.get("penalty"),
        validation=fields["validation"] and Score(**fields["validation"]),
        mode=fields["mode"] and unpack(fields["mode"], archive, f"{prefix}mode/", ids),
        _encoder=_unpack_encoder(archive, f"{prefix}encoder/"),
        **{name: fields[name] for name in _SCALARS},
        **arrays,
    )


def _unpack_encoder(archive: Any, prefix: str) -> Any:
    parts = {
        name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)
    }
    if not parts:
        return None
    weights: dict[str, Any] = {}
    for layer, name in [name.split("/") for name in parts if "/" in name]:
        weights.setdefault(layer, {})[name] = parts.pop(f"{layer}/{name}")
    return Encoder(weights, **parts)


def _pack_people(people: People, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Add the arrays of `people` to `arrays`, and return the rest."""
    parts = {name: getattr(people._roster, name) for name in _COUNTS} | people._traits._asdict()
    if (held := people._held_out) is not None:
        parts |= {"held_out": held.rows, "accuracy": held.accuracy}
    parts["answers_guessed"] = people._guessing
    arrays |= {prefix + name: array for name, array in parts.items()}
    return {"column": people._roster.column, "ids": people.ids.tolist()}


def _unpack_people(fields: dict[str, Any], archive: Any, prefix: str) -> People:
    ids, held = from_json(fields["ids"]), None
    roster = Roster(fields["column"], ids, **{name: archive[prefix + name] for name in _COUNTS})
    traits = Traits(archive[f"{prefix}mean"], archive[f"{prefix}std"])
    if len(traits.mean) != len(ids) + 1:
        raise ValueError("its participants' weights do not match their ids")
    if f"{prefix}held_out" in archive:
        held = ByPerson(ids, archive[f"{prefix}held_out"], archive[f"{prefix}accuracy"])
    return People(roster, traits, held, archive.get(f"{prefix}answers_guessed"))
