"""An embedding as arrays and plain values by name, for a file or a checkpoint."""

import warnings
from typing import Any

import numpy as np

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.embedding.objectives.encoder import Encoder
from compsearch_jax.embedding.objectives.participants import Traits
from compsearch_jax.embedding.people import People, held_out_columns
from compsearch_jax.embedding.preferences.people import IdealPoints
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import ByPerson, Score
from compsearch_jax.host.archives import from_json
from compsearch_jax.judgments.roster import Roster
from compsearch_jax.judgments.training_rows import SeenRows
from compsearch_jax.models.hyperplane import DotProduct
from compsearch_jax.models.spec import DOT_PRODUCT, describe_model, parse_model

_SCALARS = ("method", "prior_std", "converged", "mode_weight", "settings")
_ARRAYS = ("points", "std", "draws", "repeatability")
# The rows set aside for tuning have none of these, but for the new people of preferences.
_UNSTORED = ("folds", "copies", "repeated", "unseen", "probabilities", "new_people", "_by_person")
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
    fields = {name: getattr(embedding, name) for name in _SCALARS}
    if isinstance(embedding, Preferences):
        fields["crowd"] = _pack_crowd(embedding, arrays, f"{prefix}crowd/")
    elif embedding.people is not None:
        fields["people"] = _pack_people(embedding.people, arrays, f"{prefix}people/")
    if embedding._seen is not None:
        arrays[f"{prefix}seen"], fields["rows"] = embedding._seen
    if embedding.penalty is not None:
        fields["penalty"] = embedding.penalty
    return fields | {
        "model": describe_model(embedding.model),
        "validation": _pack_score(embedding.validation),
        "form": embedding._form,
        "mode": embedding.mode and pack(embedding.mode, arrays, f"{prefix}mode/"),
    }


def unpack(fields: dict[str, Any], archive: Any, prefix: str, ids: np.ndarray) -> Embedding:
    arrays = {name: archive.get(prefix + name) for name in _ARRAYS}
    if np.ndim(arrays["points"]) != 2 or len(arrays["points"]) != len(ids):
        raise ValueError("its points do not match its ids")
    build: Any = Embedding
    if "crowd" in fields:
        build = Preferences
        arrays |= _unpack_crowd(fields["crowd"], archive, f"{prefix}crowd/")
    elif fields.get("people"):
        arrays["people"] = _unpack_people(fields["people"], archive, f"{prefix}people/")
    return build(
        ids=ids,
        _form=fields["form"],
        model=DotProduct()
        if fields["model"] == DOT_PRODUCT
        else parse_model(fields["model"]).model,
        _seen=SeenRows(archive[f"{prefix}seen"], fields["rows"]) if "rows" in fields else None,
        penalty=fields.get("penalty"),
        validation=_unpack_score(fields["validation"]),
        mode=fields["mode"] and unpack(fields["mode"], archive, f"{prefix}mode/", ids),
        _encoder=_unpack_encoder(archive, f"{prefix}encoder/"),
        **{name: fields[name] for name in _SCALARS},
        **arrays,
    )


def _pack_score(score: Score | None) -> dict[str, Any] | None:
    if score is None:
        return None
    fields = {name: value for name, value in vars(score).items() if name not in _UNSTORED}
    return fields | ({"new_people": _pack_score(score.new_people)} if score.new_people else {})


def _unpack_score(fields: dict[str, Any] | None) -> Score | None:
    if fields is None:
        return None
    fields = fields | {"new_people": _unpack_score(fields.get("new_people"))}
    return Score(**fields)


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


def _pack_crowd(fit: Preferences, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Add the arrays of the crowd and its people to `arrays`, and return the rest."""
    people = fit.people
    parts = {"mean": np.asarray(fit.crowd.mean), "root": np.asarray(fit.crowd._root)}
    parts |= {"points": people.points, "std": people.std, "answers": people.answers}
    parts["answers_guessed"] = people._guessing
    if people._held_out is not None:
        parts |= held_out_columns(people.ids, people._held_out)
    arrays |= {prefix + name: array for name, array in parts.items()}
    return {"ids": people.ids.tolist(), "quirk": fit.quirk, "noise": fit.noise}


def _unpack_crowd(fields: dict[str, Any], archive: Any, prefix: str) -> dict[str, Any]:
    """The fields that `Preferences` have beyond those of an `Embedding`."""
    ids, held = from_json(fields["ids"]), None
    columns = {name: archive[prefix + name] for name in ("points", "std", "answers")}
    columns["_guessing"] = archive[f"{prefix}answers_guessed"]
    if any(len(column) != len(ids) for column in columns.values()):
        raise ValueError("its people's ideal points do not match their ids")
    if f"{prefix}held_out" in archive:
        held = ByPerson(ids, archive[f"{prefix}held_out"], archive[f"{prefix}accuracy"])
    return {
        "people": IdealPoints(ids, **columns, _held_out=held),
        "crowd": Gaussian(archive[f"{prefix}mean"], _root=archive[f"{prefix}root"]),
        "quirk": fields["quirk"],
        "noise": fields["noise"],
    }
