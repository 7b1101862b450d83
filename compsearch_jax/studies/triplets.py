"""Search cost against the triplets that the embedding had (thesis Figure 6.4; simulated answers).

The thesis asked people about actors. Here an embedding of the Food triplets answers, and the items
take part in the training triplets as unevenly as the actors did.
"""

import jax
import numpy as np

import compsearch_jax as cs


def run(study: cs.Study) -> None:
    food = cs.read_judgments(study.data("food100/triplets.csv"))
    dim, seeds = study.setting("dim", 5), study.setting("seeds", 5, quick=2)
    sizes = study.setting("triplets", [100, 300, 1000, 3000, 10_000, 40_000], quick=[300, 3000])
    people = cs.embed(study.key, food, dim, model=cs.Probit(1), fit_noise=True)
    hidden, count = people.points / people.points.std(), len(people.points)
    oracle = cs.Probit(people.model.sigma / people.points.std())

    costs = np.zeros((3, len(sizes), seeds))
    for row, seed in np.ndindex(costs.shape[1:]):
        answer_key, fit_key, search_key = jax.random.split(jax.random.fold_in(study.key, seed), 3)
        popularity = np.random.default_rng(seed).permutation(np.linspace(0, np.log(100), count))
        rows = (-popularity - study.rng.gumbel(size=(sizes[row], count))).argsort(1)[:, :3]
        swapped = np.asarray(oracle.sample(answer_key, hidden[rows[:, 0]], hidden[rows[:, 1:]]))
        rows = np.where(swapped[:, None], rows[:, [0, 2, 1]], rows)
        how: dict = {"model": oracle, "method": "variational", "prior_std": 1, "items": count}
        fit = cs.embed(fit_key, rows, dim, **how)
        search = cs.GaussSearch(fit.points, oracle, options=4, item_std=fit.std)
        result = cs.simulate(search_key, search, searches=4000, items=hidden)
        often = np.bincount(rows.ravel(), minlength=count).argsort().argsort() >= count / 2
        groups = np.ones(len(result.queries), bool), often[result.targets], ~often[result.targets]
        costs[:, row, seed] = [result.queries[group].mean() for group in groups]

    panel = study.panel("Four options, on the Food embedding", "triplets", "mean queries", log="x")
    names = {"all targets": "-", "the half judged most": "--", "the half judged least": ":"}
    for (name, style), cost in zip(names.items(), costs, strict=True):
        panel.line(
            f"gauss, {name}", sizes, cost.mean(1), cost.std(1, ddof=1) / seeds**0.5, ls=style
        )
    panel.line("random paging", sizes, (count / 4 + 1) / 2, marker="")
    panel.axes.set_ylim(0, None)
