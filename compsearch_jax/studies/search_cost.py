"""Queries, and time a step, against the number of items (thesis Figure 5.1; simulated answers).

A search ends when its target has the most posterior mass. That takes a scan, so GaussSearch is
also run until it shows the target, which needs only its tree.
"""

import compsearch_jax as cs

# Each strategy's SPEC, how it stops, and the most items that it is given.
STRATEGIES = {
    "gauss": ("gauss", "top", 10**6),
    "ig": ("ig", "top", 100),
    "gauss, until shown": ("gauss", "shown", 10**6),
    "informed": ("informed", "top", 10**5),
    "ec2": ("ec2", "top", 100),
    "random": ("random", "top", 10**4),
}


def run(study: cs.Study) -> None:
    sizes = study.setting("items", [50, 100, 1000, 10**4, 10**5, 10**6], quick=[50, 1000])
    sets, model = study.setting("item_sets", 4, quick=2), cs.Probit(study.setting("sigma", 0.11))
    effort = study.setting("searches_a_set_at_1000_items", 200, quick=50)
    queries = study.panel("Query complexity", "items", "mean queries", log="xy")
    seconds = study.panel("Computational complexity", "items", "seconds a step", log="xy")
    for name in study.setting("strategies", [*STRATEGIES], quick=[*STRATEGIES][:3]):
        spec, stop, most = STRATEGIES[name]
        counts = [count for count in sizes if count <= most]
        runs: list[cs.Result | cs.Summary] = []
        for count in counts:
            searches = round(effort * min(1, 1000 / count) ** 0.45) if stop == "top" else 4000
            runs += cs.sweep(
                study.key,
                items=count,
                dim=5,
                item_sets=sets,
                strategy=spec,
                model=model,
                searches=searches * sets,
                stop=stop,
                budget=10**4,
                lanes=1 if searches < 100 and count > 1000 else None,  # So that none idles.
            )
        style = "-" if stop == "top" else "--"
        means, errors = [run.mean_queries for run in runs], [run.stderr_queries for run in runs]
        queries.line(name, counts, means, errors, ls=style)
        times = [1 / (run.searches_per_s * run.mean_queries) for run in runs]
        seconds.line(name, counts, times, ls=style)
