"""Say in plain words what a set of preferences cannot show."""

import warnings

import numpy as np

from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.judgments.table import Judgments

_MOST_LISTED, _LEAST_EXPLAINED = 8, 0.25
_FEW_ANSWERS, _FEWEST_CONTESTS, _FEWEST_PEOPLE = 3, 3, 4
_LEANING, _ENOUGH_TO_LEAN = 0.0, 10
"""The log odds of guessing, and the answers, from which an undecided person is named."""


def warn_of_unknowns(fit: Preferences, judgments: Judgments) -> None:
    for sentence in (*_about_items(fit, judgments), *_about_people(fit)):
        warnings.warn(sentence, stacklevel=3)


def _about_items(fit: Preferences, judgments: Judgments) -> list[str]:
    sentences = []
    if len(sizes := judgments._islands()) > 1:
        rests = "the prior alone, and means nothing"
        if fit._encoder is not None:
            rests = "their features alone"
        sentences.append(
            f"the items fall into {len(sizes):,} groups that no answer connects (of "
            f"{_listed(sizes)} items); which of two items from different groups is preferred "
            f"rests on {rests}"
        )
    unjudged = ~judgments._judged()
    if fit._encoder is None and unjudged.any():
        sentences.append(
            f"nobody judged {_count(unjudged, 'item')} ({_listed(fit.ids[unjudged])}); without "
            "features, such an item is taken to be an average one"
        )
    elif unjudged.sum() > 1:
        known, unknown = (
            fit.points[unjudged].var(0).sum(),
            np.square(fit.std[unjudged]).mean(0).sum(),
        )
        if known < _LEAST_EXPLAINED * (known + unknown):
            sentences.append(
                "the features say little of where the items lie, so the ranks of the "
                f"{unjudged.sum():,} that nobody judged mean little; are their rows matched to the "
                "right items?"
            )
    picks = judgments._decisions()[0]
    wins = np.bincount(picks[:, 0], minlength=len(fit.ids))
    losses = np.bincount(picks[:, 1:].ravel() + 1, minlength=len(wins) + 1)[1:]
    for word, ours, other in ("won", wins, losses), ("lost", losses, wins):
        if (always := (ours >= _FEWEST_CONTESTS) & (other == 0)).any():
            sentences.append(
                f"{_count(always, 'item')} {word} every comparison ({_listed(fit.ids[always])}); "
                "the answers do not say by how much, so the prior sets that"
            )
    return sentences


def _about_people(fit: Preferences) -> list[str]:
    sentences, people = [], fit.people
    if 1 < len(people) < _FEWEST_PEOPLE:
        sentences.append(
            f"{len(people)} people are too few to show how tastes differ, so the crowd's spread "
            "is mostly the prior's"
        )
    if len(people) > 1 and (few := people.answers < _FEW_ANSWERS).any():
        sentences.append(
            f"{_count(few, 'person')} gave only one answer or two ({_listed(people.ids[few])}); "
            "that says little of a taste, so they are placed near the middle of the crowd"
        )
    if people.flagged.any():
        sentences.append(
            f"the answers of {_count(people.flagged, 'person')} look random "
            f"({_listed(people.ids[people.flagged])}); they stay in the fit, but their ideal "
            "points mean nothing"
        )
    leans = people.undecided & (people._guessing > _LEANING) & (people.answers >= _ENOUGH_TO_LEAN)
    if leans.any():
        sentences.append(
            f"{_count(leans, 'person')} may be guessing ({_listed(people.ids[leans])}); it would "
            "take more answers to tell"
        )
    return sentences


def _count(mask: np.ndarray, noun: str) -> str:
    plural = "people" if noun == "person" else f"{noun}s"
    return f"1 {noun}" if mask.sum() == 1 else f"{mask.sum():,} {plural}"


def _listed(labels: np.ndarray) -> str:
    shown = ", ".join(map(repr, labels[:_MOST_LISTED].tolist()))
    return shown + (", …" if len(labels) > _MOST_LISTED else "")
