"""The participants of a fit: within its archive, and as a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from compsearch_jax.embedding.objectives.participants import Traits
from compsearch_jax.embedding.people import People
from compsearch_jax.embedding.scores import ByPerson
from compsearch_jax.files.arrays import from_json
from compsearch_jax.files.cells import as_cell
from compsearch_jax.host.atomic import replacing
from compsearch_jax.judgments.roster import Roster

if TYPE_CHECKING:
    import pandas as pd

_COUNTS = ("answers", "median_seconds", "checks", "checks_passed", "guessing")


def pack(people: People, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Add the arrays of `people` to `arrays`, and return the rest."""
    parts = {name: getattr(people._roster, name) for name in _COUNTS} | people._traits._asdict()
    if (held := people._held_out) is not None:
        parts |= {"held_out": held.rows, "accuracy": held.accuracy}
    parts["answers_guessed"] = people._guessing
    arrays |= {prefix + name: array for name, array in parts.items()}
    return {"column": people._roster.column, "ids": people.ids.tolist()}


def unpack(fields: dict[str, Any], archive: Any, prefix: str) -> People:
    ids, held = from_json(fields["ids"]), None
    roster = Roster(fields["column"], ids, **{name: archive[prefix + name] for name in _COUNTS})
    traits = Traits(archive[f"{prefix}mean"], archive[f"{prefix}std"])
    if len(traits.mean) != len(ids) + 1:
        raise ValueError("its participants' weights do not match their ids")
    if f"{prefix}held_out" in archive:
        held = ByPerson(ids, archive[f"{prefix}held_out"], archive[f"{prefix}accuracy"])
    return People(roster, traits, held, archive.get(f"{prefix}answers_guessed"))


def write_table(path: Path, frame: "pd.DataFrame") -> None:
    """`frame` is from `People.to_frame`."""
    guarded = frame.assign(participant=frame["participant"].map(as_cell))
    with replacing(path) as file:
        guarded.to_csv(file, index=False, float_format="%.6g")
