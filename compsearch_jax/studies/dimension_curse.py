"""Under CKL, answers become coin tosses as the dimension grows (thesis Figure 2.3).

The target is the centre of a ball, and the options are uniform in it. The ratio of their distances
is then u^(1/d) for a uniform u, so the exact curve is one integral, and depends on γ/d alone.
"""

import numpy as np
from scipy import integrate

import compsearch_jax as cs


def run(study: cs.Study) -> None:
    dims = study.setting("dims", [1, 2, 3, 5, 10, 20, 50, 100], quick=[2, 10, 50])
    trials = study.setting("trials", 200_000, quick=10_000)
    probs: dict[str, list[np.ndarray]] = {"ckl": [], "gamma-ckl, γ = d": []}
    for dim in dims:
        options = study.rng.normal(size=(2, trials, dim))
        radii = np.sort(study.rng.random((2, trials, 1)), 0) ** (1 / dim)
        near, far = radii * options / np.linalg.norm(options, axis=2, keepdims=True)
        for model, found in zip((cs.CKL(), cs.GammaCKL(dim)), probs.values(), strict=True):
            found.append(np.exp(model.log_prob(np.zeros(dim), near, far), dtype=float))

    panel = study.panel("Simulated answers", "dimension d", "P(the nearer is chosen)", log="x")
    for name, found in probs.items():
        panel.line(name, dims, np.mean(found, 1), np.std(found, 1) / trials**0.5)
    fine = np.geomspace(dims[0], dims[-1])
    exact = integrate.quad_vec(lambda u: 1 / (1 + u ** (2 / fine)), 0, 1)[0]
    panel.line("exact, for CKL", fine, exact, color="black", ls=":")
