"""γ-CKLSearch against GaussSearch, with four options (thesis Figure 6.5; simulated answers).

The thesis asked people about actors. Here a wide embedding of the Food triplets answers, and each
strategy searches in a narrow one of its own model.
"""

import compsearch_jax as cs


def run(study: cs.Study) -> None:
    food = cs.read_judgments(study.data("food100/triplets.csv"))
    dim, searches = study.setting("dim", 5), study.setting("searches", 10_000, quick=500)
    by_probit = cs.embed(study.key, food, dim, model=cs.Probit(1), fit_noise=True)
    by_ckl = cs.embed(study.key, food, dim, model=cs.GammaCKL(1), fit_noise=True)
    strategies: dict[str, cs.GaussSearch | cs.GammaCKLSearch] = {
        "gauss": cs.GaussSearch(by_probit.points, by_probit.model, options=4),
        "gamma-ckl": cs.GammaCKLSearch(by_ckl.points, by_ckl.model, options=4),
    }
    oracles = {"t-STE": cs.TSTE(1), "γ-CKL": cs.GammaCKL(1), "Probit": cs.Probit(1)}
    wide = study.setting("oracle_dim", 50)
    for name in study.setting("oracles", [*oracles], quick=["t-STE"]):
        people = cs.embed(study.key, food, wide, model=oracles[name], fit_noise=True)
        panel = study.panel(f"Answers by {name} in {wide} dimensions", "strategy", "mean queries")
        for label, search in strategies.items():
            result = cs.simulate(
                study.key, search, searches=searches, oracle=people.model, items=people.points
            )
            panel.bar(label, result.mean_queries, result.stderr_queries)
