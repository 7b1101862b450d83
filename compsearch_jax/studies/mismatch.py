"""Cost and calibration when the person does not see the features (simulated answers).

The strategies search by random features. The simulated person sees a mixture of those and of
others that no strategy knows, and the mismatch is the share of the variance in the latter.
"""

import numpy as np

import compsearch_jax as cs

STRATEGIES = ["robust", "informed", "gamma-ckl", "gauss"]
MISMATCH = "mismatch: share of the person's view that the features lack"


def run(study: cs.Study) -> None:
    shape = study.setting("items", 1000, quick=200), study.setting("dim", 8, quick=4)
    mismatches = study.setting("mismatches", [0, 0.1, 0.2, 0.35, 0.5], quick=[0, 0.2])
    searches, budget = study.setting("searches", 400, quick=64), study.setting("budget", 150)
    options, flip_rate = study.setting("options", 4), study.setting("flip_rate", 0.1)
    example = study.setting("mismatch_shown_by_screen", 0.2)
    features, unknown = study.rng.standard_normal((2, *shape))
    cost = study.panel("Cost", MISMATCH, f"mean screens of {options} options", log="y")
    gap = study.panel("Calibration over screens 4 to 24", MISMATCH, "ten best: claimed less held")
    course = study.panel(f"At a mismatch of {example}", "screen", "probability of the ten best")
    gap.axes.axhline(0, color="grey", lw=0.8)
    for name in study.setting("strategies", STRATEGIES, quick=["robust"]):
        runs: list[cs.Result | cs.Summary] = []
        for mismatch in mismatches:
            runs += cs.sweep(
                study.key,
                items=features,
                oracle_items=(1 - mismatch) ** 0.5 * features + mismatch**0.5 * unknown,
                strategy=name,
                oracle="probit",
                flip_rate=flip_rate,
                options=options,
                searches=searches,
                budget=budget,
            )
        means, errors = np.transpose([(run.mean_queries, run.stderr_queries) for run in runs])
        cost.line(name, mismatches, means, errors)
        claims = [run.claims for run in runs if run.claims is not None]
        pooled = [one.over(4, 24) for one in claims]
        means, errors = np.transpose([(one["gap"], one["stderr_gap"]) for one in pooled])
        gap.line(name, mismatches, means, errors)
        if name in STRATEGIES[:2]:
            frame = claims[mismatches.index(example)].to_frame().loc[:24].dropna()
            course.line(f"{name}, claimed", frame.index, frame.claimed, ls="--", marker="")
            course.line(f"{name}, held", frame.index, frame.held, frame.stderr_held, marker="")
    course.axes.legend(loc=(0.55, 0.6), fontsize="small", frameon=False)
