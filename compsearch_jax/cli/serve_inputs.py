"""Turn the options of `compsearch serve` into the arguments of a site."""

import dataclasses
import warnings
from pathlib import Path

from compsearch_jax.cli.specs import parse_list
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files import embeddings, features
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.save_and_load import load
from compsearch_jax.files.tables import read_features
from compsearch_jax.live.faces import faces
from compsearch_jax.live.items import MEDIA_TYPES, Picture, read_pictures
from compsearch_jax.live.limits import MOST_STRATEGIES, OPTIONS, STRATEGIES
from compsearch_jax.live.picture_files import only_readable
from compsearch_jax.live.search import embeddings as placement
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.sweeps.settings import ITEMS
from compsearch_jax.sweeps.strategies import parse_strategy


def strategies(text: str, options: int = OPTIONS) -> list[str]:
    """The SPECs, each in its plain spelling.

    They name `options` unless it is the default. So a search keeps its size of screen through a
    restart, and another size begins another trial.
    """

    def parse(part: str) -> str:
        if (name := part.lower().partition(":")[0]) not in STRATEGIES:
            raise ValueError(f"the page takes {', '.join(STRATEGIES)}; not {name!r}")
        spec = parse_strategy(ITEMS, part)
        for key in sorted(spec.given.keys() & {"options", "repeat", "prior"}):
            raise ValueError(f"{key} is fixed: the page shows as many unseen pictures as --options")
        if options != OPTIONS:
            spec = dataclasses.replace(spec, given=spec.given | {"options": options})
        placement.try_out(spec.kind.make, **spec.given)
        return str(spec)

    specs = parse_list(text, "--strategy", parse)
    if len(set(specs)) < len(specs) or len(specs) > MOST_STRATEGIES:
        raise ValueError(f"--strategy takes up to {MOST_STRATEGIES} strategies, each once")
    return specs


def build(text: str, fit: Embedding) -> Strategy:
    spec = parse_strategy(ITEMS, text)
    return placement.search_on(fit, spec.kind.make, **{"options": OPTIONS} | spec.given)


def database(given: Path | None, pictures: Path | None) -> Path:
    source = pictures.resolve() if pictures else Path("faces")
    path = given or Path(f"{source.name if source.is_dir() else source.stem}.sqlite")
    if not path.resolve().parent.is_dir() or path.is_dir():
        raise ValueError(f"--database {path} must name a file in a folder that exists")
    return path


def items(path: Path | None) -> list[Picture]:
    """The pictures or the words of a study."""
    if path is None:
        return faces()[0]
    listed = read_pictures(path)
    if not listed[0].is_word:
        return only_readable(listed)
    if listed[0].name.lower().endswith(tuple(MEDIA_TYPES)):
        raise ValueError(f"{path}: no header names a column called picture")
    return listed


def pictures(path: Path | None, options: int) -> tuple[list[Picture], Embedding | None]:
    """Those of a search, with their features if those are known."""
    if path is None:
        return faces()
    if (readable := items(path))[0].is_word:
        raise ValueError(
            f"{path}: these are words, which take --task triplet or odd-one-out; a table of "
            "pictures needs a header with a column called picture"
        )
    if len(readable) <= options:
        raise ValueError(
            f"{path}: --options {options} needs at least {options + 1} pictures, and there are "
            f"{len(readable)}"
        )
    return readable, None


def embedding(
    path: Path | None, options: ReadOptions, standardize: bool, normalize: bool = False
) -> Embedding | None:
    """What a command saved, or any table of features with ids."""
    as_it_is = options == ReadOptions() and not standardize and not normalize
    if path is None:
        if not as_it_is:
            raise ValueError("--drop, --standardize and the like are for the table of --embedding")
        return None
    table = read_features(path, options)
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
