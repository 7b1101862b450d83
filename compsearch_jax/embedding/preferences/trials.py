"""Trials of a fit to preferences, each without some people and some questions of the others.

They give the held-out figures, and say how sure a search may be about a new person.
"""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from compsearch_jax.embedding.arguments import Job
from compsearch_jax.embedding.preferences.calibration import calibrate, draw_replays, without_mirage
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.scores import (
    Score,
    Tally,
    by_person,
    by_unit,
    independent_people,
    tally_rows,
)
from compsearch_jax.judgments.questions import ODD, scramble
from compsearch_jax.judgments.splits import FEWEST_TO_VALIDATE, split_preferences
from compsearch_jax.judgments.table import Judgments

LARGE, NEGLIGIBLE_SHARE = 2 * 10**6, 0.005
_TRIALS, _FEWEST_PEOPLE, _ENOUGH_PEOPLE = 4, 4, 200
"""So many trials hold out each person once. Where one can spare enough people, it alone is made."""
_HELD_SHARE, _MOST_HELD_ROWS = 0.1, 50_000


class Trial(NamedTuple):
    """Masks of the rows that it leaves out."""

    strangers: np.ndarray
    questions: np.ndarray
    are_apart: bool
    """Whether the strangers share no group with the others."""

    @property
    def left_out(self) -> np.ndarray:
        return self.strangers | self.questions


def draw_trials(rng: np.random.Generator, judgments: Judgments) -> list[Trial]:
    if len(judgments) < FEWEST_TO_VALIDATE:
        return []
    questions, together = split_preferences(judgments)
    are_apart = int(np.count_nonzero(np.bincount(together))) >= _FEWEST_PEOPLE
    whose = together if are_apart else np.asarray(judgments._people)
    present = rng.permutation(np.flatnonzero(np.bincount(whose)))
    parts = np.array_split(present, _TRIALS)
    if len(present) < _FEWEST_PEOPLE:
        parts = [present[:0]]
    elif len(present) >= _TRIALS * _ENOUGH_PEOPLE // 2:
        parts = [present[: min(len(present) // _TRIALS, _ENOUGH_PEOPLE)]]
    lots = scramble(questions * ODD + rng.integers(2**64, dtype=np.uint64)) >> 40
    share = min(_HELD_SHARE, _MOST_HELD_ROWS / len(judgments))
    if len(judgments) >= LARGE:
        share = min(share, NEGLIGIBLE_SHARE)
    lots //= np.uint64(2**24 * share)  # The questions with the lot k are those of trial k.
    trials = []
    for number, part in enumerate(parts):
        strangers = np.isin(whose, part)
        trials.append(Trial(strangers, (lots == number) & ~strangers, are_apart))
    return [trial for trial in trials if not trial.left_out.all()]


def calibrated(
    fit: Preferences, job: Job, trials: list[Trial], fits: list[Preferences]
) -> list[Preferences]:
    """The fit and those of the trials, as they are to predict new people."""
    replays = [
        draw_replays(job.rng, one._population, job.judgments[trial.strangers])
        for trial, one in zip(trials, fits, strict=True)
        if trial.strangers.any()
    ]
    if not replays:  # With nobody to try it on, people are taken to differ as much as items do.
        return [dataclasses.replace(fit, quirk=max(float(fit.utilities().std()), 1.0)), *fits]
    quirk, noise, mirage = calibrate(replays)
    crowds = [jax.device_get(without_mirage(one._population, mirage)) for one in (fit, *fits)]
    return [
        dataclasses.replace(one, quirk=quirk, noise=noise, crowd=crowd)
        for one, crowd in zip((fit, *fits), crowds, strict=True)
    ]


def validated(
    fit: Preferences, judgments: Judgments, trials: list[Trial], fits: list[Preferences]
) -> Preferences:
    def scored(masks: list[np.ndarray]) -> Score | None:
        fair = True if judgments.random is None else judgments.random
        rows = [np.flatnonzero(mask & fair) for mask in masks]
        if not sum(map(len, rows)):
            return None
        tallies = [
            tally_rows(one._mixture, one._with_people(judgments[own], None))
            for one, own in zip(fits, rows, strict=True)
            if len(own)
        ]
        sums, held = Tally.join(tallies), judgments[np.concatenate(rows)]
        score = by_unit(sums, independent_people(held)).score(len(held))
        return dataclasses.replace(score, _by_person=by_person(sums, held, np.asarray(held.people)))

    if (known := scored([trial.questions for trial in trials])) is None:
        return fit
    new = scored([trial.strangers & trial.are_apart for trial in trials])
    new = new and dataclasses.replace(new, _by_person=None)
    people = dataclasses.replace(fit.people, _held_out=known._by_person)
    validation = dataclasses.replace(known, new_people=new, _by_person=None)
    return dataclasses.replace(fit, people=people, validation=validation)
