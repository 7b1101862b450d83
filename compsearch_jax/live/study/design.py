"""What a researcher asks of a study, and the order of one participant's questions."""

import dataclasses
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compsearch_jax.collection.limits import RANDOM_SHARE
from compsearch_jax.embedding.limits import DEFAULT_DIM
from compsearch_jax.files.sources import decoded
from compsearch_jax.live.limits import ID_PARAMETERS, MOST_TEXT_BYTES, QUESTIONS
from compsearch_jax.live.site import SiteSettings, digest_of
from compsearch_jax.numerics.errors import BadArgument, name_of

CHOSEN, DRAWN, REPEAT, CHECK = "a", "r", "p", "c"
"""The letters of a schedule, as the database holds them."""
_ONE_IN = 20
"""Of the questions are repeats by default, and as many are checks."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design(SiteSettings):
    task: str
    instructions: str = ""
    consent: str | None = None
    """What participants must agree to before anything is stored."""
    questions: int = QUESTIONS
    """For each participant, with the repeats and the checks."""
    repeats: int = 0
    checks: int = 0
    random_share: float = RANDOM_SHARE
    code: str | None = None
    """If this and `return_url` are None, the database makes up a code and keeps it."""
    return_url: str | None = None
    id_parameters: Sequence[str] = ID_PARAMETERS
    keeps_ids: bool = False
    dim: int = DEFAULT_DIM

    def __post_init__(self) -> None:
        if self.return_url is not None:
            parts = urllib.parse.urlsplit(self.return_url)
            if parts.scheme not in ("http", "https") or not parts.netloc:
                cause = f"must start with https:// or http://; got {self.return_url!r}"
                raise BadArgument("return_url", cause)

    @property
    def consent_digest(self) -> str | None:
        """An agreement names its text by this, since a restart may have brought another."""
        return self.consent and digest_of(self.consent).hex()

    def schedule(self, rng: np.random.Generator) -> str:
        """A letter for each question. Neither `repeats` nor `checks` may be over a quarter.

        The checks are spread evenly. The repeats come in the second half, and ask random questions
        of the first, since people are bound to waver on the chosen ones.
        """
        letters, half = np.full(self.questions, CHOSEN), self.questions // 2

        def assign(letter: str, count: int, places: np.ndarray) -> None:
            letters[rng.permutation(places[letters[places] == CHOSEN])[:count]] = letter

        places = np.arange(self.questions)
        for stretch in np.array_split(places, self.checks) if self.checks else ():
            assign(CHECK, 1, stretch)
        assign(DRAWN, self.repeats, places[:half])
        assign(REPEAT, (letters == DRAWN).sum(), places[half:])
        fresh = np.isin(letters, [CHOSEN, DRAWN]).sum()
        wanted = int(self.random_share * fresh + rng.random())
        assign(DRAWN, max(wanted - (letters == DRAWN).sum(), 0), places)
        return "".join(letters)


def share_of_questions(argument: str, given: int | None, questions: int) -> int:
    """The number of `repeats` or `checks`."""
    if given is not None and 4 * given > questions:
        cause = f"may be a quarter of the {questions:,} {name_of('questions')} at most"
        raise BadArgument(argument, cause)
    return questions // _ONE_IN if given is None else given


def read_text(argument: str, path: Path) -> str:
    try:
        if not path.is_file():
            raise ValueError("no such file")
        if path.stat().st_size > MOST_TEXT_BYTES:
            raise ValueError(f"it may have {MOST_TEXT_BYTES >> 10} KiB")
        if not (text := decoded(path.read_bytes(), "plain text").strip()):
            raise ValueError("the file is empty")
    except ValueError as error:
        raise BadArgument(argument, f"{path}: {error}") from None
    return text
