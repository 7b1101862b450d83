"""What a researcher asks of a study, and the order of one participant's questions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from compsearch_jax.collection.limits import RANDOM_SHARE
from compsearch_jax.embedding.limits import DEFAULT_DIM
from compsearch_jax.live.items import Picture
from compsearch_jax.live.limits import ID_PARAMETERS, QUESTIONS

CHOSEN, DRAWN, REPEAT, CHECK = "a", "r", "p", "c"
"""The letters of a schedule, as the database holds them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design:
    pictures: Sequence[Picture]
    task: str
    instructions: str = ""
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
    seed: int = 0
    retouched: bool = False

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
