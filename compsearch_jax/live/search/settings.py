"""What a site of searches is given: its pictures, its strategies and an embedding to start from."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files import embeddings, features
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.read_items import read_features
from compsearch_jax.files.save_and_load import load
from compsearch_jax.learning.searching import search_on
from compsearch_jax.live.demo_faces import faces
from compsearch_jax.live.items import Picture
from compsearch_jax.live.limits import MOST_STRATEGIES, OPTIONS, STRATEGIES
from compsearch_jax.live.site import SiteSettings, items_to_show
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.numerics.errors import BadArgument, name_of, option
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.sweeps.settings import ITEMS
from compsearch_jax.sweeps.strategies import parse_strategy


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(SiteSettings):
    strategies: Sequence[str]
    given: Embedding | None = None
    usual: Embedding | None = None
    """What a new database starts from if nothing is `given`."""
    learns: bool = True


def parse_strategies(text: str, options: int = OPTIONS) -> list[str]:
    """The SPECs between the commas, each in its plain spelling.

    They name `options` unless it is the default. So a search keeps its size of screen through a
    restart, and another size begins another trial.
    """
    try:
        specs = [_plain_spec(part.strip(), options) for part in text.split(",")]
    except ValueError as error:
        raise BadArgument("strategy", f"{text}: {error}") from None
    if len(set(specs)) < len(specs) or len(specs) > MOST_STRATEGIES:
        raise BadArgument("strategy", f"takes up to {MOST_STRATEGIES} strategies, each once")
    return specs


def _plain_spec(text: str, options: int) -> str:
    if (name := text.lower().partition(":")[0]) not in STRATEGIES:
        raise ValueError(f"the page takes {', '.join(STRATEGIES)}; not {name!r}")
    spec = parse_strategy(ITEMS, text)
    for key in sorted(spec.given.keys() & {"options", "repeat", "prior"}):
        raise ValueError(
            f"{key} is fixed: the page shows as many unseen pictures as {name_of('options')}"
        )
    if options != OPTIONS:
        spec = dataclasses.replace(spec, given=spec.given | {"options": options})
    spec.kind.make(np.eye(2), Probit(1.0), **spec.given)  # It refuses what it cannot take.
    return str(spec)


def build(text: str, fit: Embedding) -> Strategy:
    spec = parse_strategy(ITEMS, text)
    return search_on(fit, spec.kind.make, **{"options": OPTIONS} | spec.given)


def pictures_to_search(path: Path | None, options: int) -> tuple[list[Picture], Embedding | None]:
    """With their features, if those are known."""
    if path is None:
        return faces()
    if (readable := items_to_show(path))[0].is_word:
        raise ValueError(
            f"{path}: these are words, which take {option('task', 'triplet')} or odd-one-out; a "
            "table of pictures needs a header with a column called picture"
        )
    if len(readable) <= options:
        raise ValueError(
            f"{path}: {option('options', options)} needs at least {options + 1} pictures, and "
            f"there are {len(readable)}"
        )
    return readable, None


def read_embedding(
    path: Path, options: ReadOptions, standardize: bool, normalize: bool = False
) -> Embedding:
    """What a command saved, or any table of features with ids."""
    table = read_features(path, options)
    as_it_is = options == ReadOptions() and not standardize and not normalize
    if as_it_is and embeddings.is_embedding(path, table):
        return load(path)
    if table.labels is None:
        raise ValueError(f"{path}: nothing says which row is which picture; add a column id")
    for note in table.notes:
        warnings.warn(note, stacklevel=1)
    points = features.standardize(table.values) if standardize else table.values
    if normalize:
        points = features.normalize(points, table.labels)
    return Embedding(ids=table.labels, points=points)
