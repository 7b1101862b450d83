"""Turn the options of `compsearch serve` into the arguments of a site."""

import warnings
from pathlib import Path

from compsearch_jax.cli.settings import ITEMS
from compsearch_jax.cli.specs import parse_list
from compsearch_jax.cli.strategies import parse_strategy
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files import embeddings
from compsearch_jax.files.arrays import decoding, read_header
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.stored import load
from compsearch_jax.files.tables import read_features, reading
from compsearch_jax.files.text import read_text
from compsearch_jax.live import geometry
from compsearch_jax.live.faces import faces
from compsearch_jax.live.limits import MOST_STRATEGIES, OPTIONS, STRATEGIES
from compsearch_jax.live.pictures import Picture, read_pictures
from compsearch_jax.search.strategy import Strategy


def strategies(text: str) -> list[str]:
    """The SPECs, each in its plain spelling."""

    def parse(part: str) -> str:
        if (name := part.lower().partition(":")[0]) not in STRATEGIES:
            raise ValueError(f"the page takes {', '.join(STRATEGIES)}; not {name!r}")
        spec = parse_strategy(ITEMS, part)
        for key in sorted(spec.given.keys() & {"options", "repeat", "prior"}):
            raise ValueError(f"{key} is fixed: the page shows {OPTIONS} unseen pictures")
        geometry.try_out(spec.kind.make, **spec.given)
        return str(spec)

    specs = parse_list(text, "--strategy", parse)
    if len(set(specs)) < len(specs) or len(specs) > MOST_STRATEGIES:
        raise ValueError(f"--strategy takes up to {MOST_STRATEGIES} strategies, each once")
    return specs


def build(text: str, fit: Embedding) -> Strategy:
    spec = parse_strategy(ITEMS, text)
    return geometry.search_on(fit, spec.kind.make, options=OPTIONS, **spec.given)


def database(given: Path | None, pictures: Path | None) -> Path:
    path = given or Path(f"{pictures.resolve().stem if pictures else 'faces'}.sqlite")
    if not path.resolve().parent.is_dir() or path.is_dir():
        raise ValueError(f"--database {path} must name a file in a folder that exists")
    return path


def pictures_and_embedding(
    path: Path | None, embedding: Path | None
) -> tuple[list[Picture], Embedding | None]:
    pictures, features = (read_pictures(path), None) if path else faces()
    return pictures, _read_embedding(embedding) if embedding else features


def _read_embedding(path: Path) -> Embedding:
    """What a command saved, or any table of features with ids."""
    table, std = read_features(path, ReadOptions()), None
    with reading(path):
        if path.suffix.lower() == ".npz":
            with decoding(".npz"):
                is_ours = read_header(path).get("format") == embeddings.FORMAT
            if is_ours:
                return load(path)
        elif table.names:
            std = embeddings.split_spreads(read_text(path, ReadOptions()))[1]
        if table.labels is None:
            raise ValueError("nothing says which row is which picture; give it a column called id")
    for note in table.notes:
        warnings.warn(note, stacklevel=1)
    return Embedding(ids=table.labels, points=table.values, std=std)
