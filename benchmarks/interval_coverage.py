"""How often the 95% intervals of an accuracy cover the truth, with one file for each person.

Each simulated person guesses a share of the time, which is uniform between 0 and 0.3. The truth is
the accuracy of the fit on new answers: of new people if the files are groups, or else of these.
"""

import argparse
import json
import warnings

import jax
import numpy as np
import pandas as pd
from scipy import special

import compsearch_jax as cs

ITEMS, ROWS, MOST_LAPSE = 20, 1800, 0.3
QUESTIONS = np.argwhere(np.ones((ITEMS,) * 3))
QUESTIONS = QUESTIONS[(np.roll(QUESTIONS, 1, 1) != QUESTIONS).all(1)]


def lead(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    anchor, first, second = points[rows.T]
    return np.square(second - anchor).sum(1) - np.square(first - anchor).sum(1)


def first_is_chosen(points: np.ndarray, rows: np.ndarray, lapse: float) -> np.ndarray:
    return (1 - lapse) * special.expit(2 * lead(points, rows)) + lapse / 2


def true_accuracy(truth: np.ndarray, points: np.ndarray, lapse: float) -> float:
    predicted = QUESTIONS[lead(points, QUESTIONS) > 0]
    return float(first_is_chosen(truth, predicted, lapse).mean())


def one_file(rng, truth: np.ndarray, count: int, lapse: float) -> pd.DataFrame:
    rows = rng.choice(QUESTIONS, count)
    kept = rng.random(count) < first_is_chosen(truth, rows, lapse)
    return pd.DataFrame(
        np.where(kept[:, None], rows, rows[:, [0, 2, 1]]), columns=["anchor", "near", "far"]
    )


def covers(seed: int, files: int, group: str | None, task: str, folds: int) -> bool:
    rng, key = np.random.default_rng([seed, files]), jax.random.key(seed)
    truth, lapses = rng.normal(size=(ITEMS, 2)), rng.uniform(0, MOST_LAPSE, files)
    judgments = cs.read_judgments(
        [one_file(rng, truth, ROWS // files, x) for x in lapses], group=group
    )
    if task == "evaluate":
        points = truth + rng.normal(0, 0.5, truth.shape)
        score = cs.evaluate(judgments, {"noisy": points})["noisy"].score
    else:
        points = cs.embed(key, judgments, 2).points
        score = cs.cross_validate(key, judgments, 2, folds=min(files, folds) if group else folds)
    lapse = lapses.mean() if judgments.groups is None else MOST_LAPSE / 2
    return abs(score.accuracy - true_accuracy(truth, points, lapse)) < 1.96 * score.stderr_accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--folds", type=int, default=5)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    for task in "evaluate", "embed":
        for files, group in [
            (2, None),
            (3, None),
            (5, None),
            (30, None),
            (2, "file"),
            (3, "file"),
            (5, "file"),
        ]:
            share = np.mean(
                [covers(seed, files, group, task, asked.folds) for seed in range(asked.runs)]
            )
            print(
                json.dumps({"task": task, "files": files, "group": group, "covered": share}),
                flush=True,
            )
