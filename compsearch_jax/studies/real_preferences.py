"""Real people's preferences among colours, replayed (Palmer and Schloss 2010)."""

import itertools
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import stats

import compsearch_jax as cs

MODEL = cs.Logistic(1.5637, scheme="normalized")


def replay(key: jax.Array, search: Any, said: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """After so many questions, the chance of "left" for each person and each pair not asked."""
    how: dict[str, Any] = {"searches": len(said), "budget": marks[-1], "progress": False}
    asked: Any = cs.interview(key, search, lambda who, ids: said[who, *ids.T], **how).traces
    left, right = np.indices(said.shape[1:])
    chances = np.zeros((len(marks), *said.shape))
    for (row, mark), person in itertools.product(enumerate(marks), range(len(said))):
        if isinstance(search, cs.PreferenceSearch):
            so_far = np.where(np.arange(marks[-1]) < mark, asked.choices[person], -1)
            chance = search.prob(search.replay(asked.ids[person], so_far), left, right)
        else:  # The slides' strategies rank by the distance to their estimate.
            far = np.square(np.asarray(search.items) - asked.estimates[person, mark - 1]).sum(1)
            chance = far[left] < far[right]
        chances[row, person] = np.where(said[person] < 0, np.nan, chance)
        first, second = asked.ids[person, :mark].T
        chances[row, person, first, second] = chances[row, person, second, first] = np.nan
    return chances


def run(study: cs.Study) -> None:
    frame = pd.read_csv(study.data("colours/answers.csv"))
    lab = cs.read_items(study.data("colours/items.csv"), id_column="id", fit_cube=True)
    who, people = frame["person"].factorize()
    said = np.full((len(people), len(lab), len(lab)), -1)  # A missing answer is "can't tell".
    said[who, frame["left"], frame["right"]] = frame["answer"] == "right"
    marks = np.array(study.setting("questions", [1, 2, 5, 10, 15, 20, 30, 40], quick=[5, 20]))
    quarters = np.array_split(study.rng.permutation(48), 4)[: study.setting("fits", 4, quick=1)]
    slides = study.setting("slides", ["infogain", "epmv", "mcmv"], quick=["mcmv"])
    found: dict[str, list[np.ndarray]] = {}
    for held in quarters:
        fit = cs.embed(study.key, cs.read_judgments(frame[~np.isin(who, held)]), dim=10)
        searches: dict[str, Any] = {"preference": cs.PreferenceSearch(fit)}
        searches["random"] = cs.PreferenceSearch(fit, utility="random")
        searches["mcmv, from the crowd"] = cs.IdealPointSearch(fit, fit.model, prior=fit.crowd)
        searches |= {f"{x}, in CIELAB": cs.IdealPointSearch(lab, MODEL, utility=x) for x in slides}
        for name, search in searches.items():
            found.setdefault(name, []).append(replay(study.key, search, said[held], marks))

    left, at_20, right = said[np.concatenate(quarters)] == 0, marks == 20, {}
    panel = study.panel("People held out of the fit", "questions", "accuracy on pairs not asked")
    for name, parts in found.items():
        chances = np.concatenate(parts, 1)
        right[name] = np.mean((chances > 0.5) == left, (2, 3), where=~np.isnan(chances))
        panel.line(name, marks, right[name].mean(1), stats.sem(right[name], 1))
    (gains,) = (right["preference"] - right["random"])[at_20]
    interval = stats.ttest_1samp(gains, 0).confidence_interval()
    study.estimate("gain over random pairs", cs.Estimate(gains.mean(), *interval))

    (chances,) = np.concatenate(found["preference"], 1)[at_20]
    tenths = pd.DataFrame({"x": chances.ravel(), "y": left.ravel()}).groupby(chances.ravel() // 0.1)
    panel = study.panel("After 20 questions", "predicted probability", "share of answers")
    panel.line("preference", *tenths.mean()[tenths.size() >= 200].to_numpy().T)
    panel.axes.axline((0, 0), (1, 1), color="grey", lw=0.8)
