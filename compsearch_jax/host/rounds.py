"""The answers of an interview: a file a round, so that saving one never rewrites the others."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compsearch_jax.host.archives import decoding, read_header, write_archive
from compsearch_jax.host.atomic import replacing
from compsearch_jax.host.migrations import ROUND, header_of, upgrade
from compsearch_jax.numerics.errors import named_errors

UNANSWERED = -2


class Round(NamedTuple):
    """The questions that were open together, with a row for each."""

    searches: np.ndarray
    ids: np.ndarray
    points: np.ndarray
    positions: np.ndarray
    """Chosen, or −1 for "can't tell", or `UNANSWERED`."""


def has_rounds(folder: Path) -> bool:
    return any(folder.glob("round-*.npz"))


def read_round(folder: Path, number: int) -> Round | None:
    if not (path := _path(folder, number)).exists():
        return None
    with named_errors(path), decoding("a round of answers"):
        if (header := read_header(path)).get("format") != ROUND:
            raise ValueError("compsearch did not write it as one")
        upgrade(header)
        with np.load(path, allow_pickle=False) as archive:
            return Round(*(archive[name] for name in Round._fields))


def write_round(folder: Path, number: int, answered: Round) -> None:
    with replacing(_path(folder, number)) as file:
        write_archive(file, header_of(ROUND), answered._asdict())


def write_reply(folder: Path, number: int, reply: object) -> Path:
    """Keep as text what could not be read as a round's answers, beside any earlier such reply."""
    earlier = len(list(folder.glob(f"reply-{number:06}-*.txt")))
    path = folder / f"reply-{number:06}-{earlier + 1}.txt"
    with replacing(path) as file, np.printoptions(threshold=sys.maxsize):
        file.write(ascii(reply).encode())
    return path


def _path(folder: Path, number: int) -> Path:
    return folder / f"round-{number:06}.npz"
