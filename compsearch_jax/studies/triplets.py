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

    costs = np.zeros((2, 3, len(sizes), seeds))
    for row, seed in np.ndindex(costs.shape[2:]):
        answer_key, fit_key, search_key = jax.random.split(jax.random.fold_in(study.key, seed), 3)
        popularity = np.random.default_rng(seed).permutation(np.linspace(0, np.log(100), count))
        rows = (-popularity - study.rng.gumbel(size=(sizes[row], count))).argsort(1)[:, :3]
        swapped = np.asarray(oracle.sample(answer_key, hidden[rows[:, 0]], hidden[rows[:, 1:]]))
        rows = np.where(swapped[:, None], rows[:, [0, 2, 1]], rows)
        how: dict = {"model": oracle, "method": "variational", "prior_std": 1, "items": count}
        fit = cs.embed(fit_key, rows, dim, **how)
        assert fit.std is not None
        often = np.bincount(rows.ravel(), minlength=count).argsort().argsort() >= count / 2
        for cost, std in zip(costs, (0 * fit.std, fit.std), strict=True):
            search = cs.GaussSearch(fit.points, oracle, options=4, item_std=std)
            result = cs.simulate(search_key, search, searches=4000, items=hidden)
            groups = np.s_[:], often[result.targets], ~often[result.targets]
            cost[:, row, seed] = [result.queries[group].mean() for group in groups]

    names = {"all targets": "-", "the half judged most": "--", "the half judged least": ":"}
    for title, table in zip(("On the means", "With the deviations"), costs, strict=True):
        panel = study.panel(title, "triplets", "mean queries of four options", log="x")
        for (name, style), cost in zip(names.items(), table, strict=True):
            error = cost.std(1, ddof=1) / seeds**0.5
            panel.line(f"gauss, {name}", sizes, cost.mean(1), error, ls=style)
        panel.line("random paging", sizes, (count / 4 + 1) / 2, marker="")
        panel.axes.set_ylim(0, None)
