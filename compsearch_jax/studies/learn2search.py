"""Learn2Search with each kind of embedding (thesis Figure 5.5; simulated answers)."""

from typing import Any

import jax
import numpy as np

import compsearch_jax as cs

SETS = {
    "Red wine": ("wine/winequality-red.csv", [-1]),
    "Music origin": ("music-origin/database.txt", [-2, -1]),
}
LEARNERS: dict[str, dict[str, Any]] = {
    "variational": {},
    "tste": {"method": "mle", "model": cs.TSTE(1), "fit_noise": True},
    "ckl": {"method": "mle", "model": cs.CKL()},
    "variational, estimated d": {"dim": "auto"},
}


def run(study: cs.Study) -> None:
    searches, window = (
        study.setting("searches", 9000, quick=256),
        study.setting("window", 1000, quick=64),
    )
    keys = jax.random.split(study.key, study.setting("seeds", 3, quick=2))
    refits = study.setting("refits", 2 ** np.arange(4, 14), quick=np.array([32, 96]))
    learners = study.setting("learners", [*LEARNERS], quick=["variational", "ckl"])
    most, names = study.setting("items", 2000, quick=100), [*SETS]
    paths = {
        name: study.data(SETS[name][0]) for name in study.setting("sets", names, quick=names[:1])
    }
    for name, path in paths.items():
        items = cs.read_items(path, drop=SETS[name][1], standardize=True)[:most]
        title = f"{name}: {len(items):,} items, d = {items.shape[1]}"
        panel = study.panel(title, "searches", f"mean queries of the last {window:,}", log="y")
        for learner in learners:
            runs = [cs.learn(k, items, searches, refits=refits, **LEARNERS[learner]) for k in keys]
            x, curves, _ = np.stack([one.curve(window) for one in runs], 1)[..., :: window // 20]
            error = curves.std(0, ddof=1) / len(keys) ** 0.5
            label, style = learner, "-"
            if "dim" in LEARNERS[learner]:
                dims = sorted({one.points.shape[1] for one in runs})
                label, style = f"{learner} = {', '.join(map(str, dims))}", "--"
            panel.line(label, x[0], curves.mean(0), error, ls=style)
        true = np.concatenate([one.true_queries for one in runs])
        error = true.std() / len(true) ** 0.5
        panel.line("true features", x[0], true.mean(), error, color="black", ls=":")
