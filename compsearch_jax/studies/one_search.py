"""One run of GaussSearch in pictures (thesis Figures 5.2 to 5.4; simulated answers)."""

import jax
import numpy as np

import compsearch_jax as cs


def run(study: cs.Study) -> None:
    items = study.rng.random((study.setting("items", 1000), 2))
    sigma = study.setting("sigma", 0.03)
    search = cs.GaussSearch(items, cs.Probit(sigma))
    trace = jax.device_get(cs.rollout(study.key, search, 0, budget=len(items)))
    pictured = np.linspace(0, trace.queries - 1, 6).round()

    # Replaying the answers through the EP update gives the search's own belief.
    belief = cs.Gaussian.from_moments(items.mean(0), np.cov(items.T))
    turn = np.linspace(0, 2 * np.pi, 100)
    for step, (ids, choice) in enumerate(
        zip(trace.ids[: trace.queries], trace.choices, strict=False)
    ):
        near, far = items[ids[choice]], items[ids[1 - choice]]
        if step in pictured:
            panel = study.panel(f"Query {step + 1} of {trace.queries}", "x", "y")
            panel.axes.plot(*items.T, ".", color="0.8", ms=3, zorder=0)
            root = np.linalg.cholesky(belief.cov)
            ellipse = belief.mean + 2 * np.c_[np.cos(turn), np.sin(turn)] @ root.T
            panel.line("gauss, at 2σ", *ellipse.T)
            panel.points("chosen", *near, color="green", s=60)
            panel.points("rejected", *far, color="orange", s=60)
            panel.points("target", *items[0], color="red", marker="*", s=50, zorder=3)
            panel.axes.set(xlim=(-0.1, 1.1), ylim=(-0.1, 1.1), aspect="equal")
            panel.axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        normal = (near - far) / np.linalg.norm(near - far)
        belief = cs.ep_update(belief, normal, -normal @ (near + far) / 2, sigma)
