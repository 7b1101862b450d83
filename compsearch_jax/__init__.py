"""Comparison-based search in JAX.

The names in `__all__` are the public interface. Every submodule but `estimator` is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from compsearch_jax.analysis.ceiling import noise_ceiling
    from compsearch_jax.analysis.cross_validation import cross_validate
    from compsearch_jax.analysis.estimate import Estimate
    from compsearch_jax.analysis.evaluation import Evaluation, evaluate
    from compsearch_jax.analysis.reliability import Reliability, measure_reliability
    from compsearch_jax.beliefs.gaussian import Gaussian, ep_update
    from compsearch_jax.beliefs.posterior import bayes_update, information_gain
    from compsearch_jax.collection.forecast import Forecast
    from compsearch_jax.collection.planning import plan_collection
    from compsearch_jax.collection.propose import propose
    from compsearch_jax.embedding.distribution import AnswerDistribution
    from compsearch_jax.embedding.embed import embed
    from compsearch_jax.embedding.objectives.functional import elbo, log_likelihood
    from compsearch_jax.embedding.people import People
    from compsearch_jax.embedding.result import Embedding
    from compsearch_jax.embedding.scores import Score
    from compsearch_jax.files.judgments.reader import read_judgments
    from compsearch_jax.files.save_and_load import load, save
    from compsearch_jax.files.tables import read_items
    from compsearch_jax.judgments.table import Judgments
    from compsearch_jax.learning.learn import learn
    from compsearch_jax.learning.result import Learned
    from compsearch_jax.live.session import Session
    from compsearch_jax.models.contract import check_model
    from compsearch_jax.models.distance import CKL, TSTE, GammaCKL
    from compsearch_jax.models.hyperplane import STE, Logistic, Probit
    from compsearch_jax.numerics.alignment import energy_dim, procrustes
    from compsearch_jax.plots.report.page import write_report
    from compsearch_jax.search.act_rank import ActRankSearch
    from compsearch_jax.search.backtrack import BacktrackSearch
    from compsearch_jax.search.backtrack_heuristic import HeuristicBacktrackSearch
    from compsearch_jax.search.exhaustive import ExhaustiveSearch
    from compsearch_jax.search.free_gauss import FreeGaussSearch
    from compsearch_jax.search.gamma_ckl import GammaCKLSearch
    from compsearch_jax.search.gauss import GaussSearch
    from compsearch_jax.search.gauss_cloud import GaussCloudSearch
    from compsearch_jax.search.greedy import GreedySearch
    from compsearch_jax.search.ideal_point import IdealPointSearch
    from compsearch_jax.search.informed import InformedSearch
    from compsearch_jax.search.particle import ParticleSearch
    from compsearch_jax.search.random import RandomSearch
    from compsearch_jax.search.robust import RobustSearch
    from compsearch_jax.search.strategy import Query, Status
    from compsearch_jax.simulation.claims import Claims
    from compsearch_jax.simulation.contract import check_strategy
    from compsearch_jax.simulation.curves import Curves
    from compsearch_jax.simulation.result import Result
    from compsearch_jax.simulation.simulate import simulate
    from compsearch_jax.simulation.single import Trace, rollout
    from compsearch_jax.simulation.statistics import Difference
    from compsearch_jax.simulation.stream import stream
    from compsearch_jax.simulation.summary import Summary
    from compsearch_jax.studies.harness.panel import Panel
    from compsearch_jax.studies.harness.study import Study
    from compsearch_jax.sweeps.sweep import sweep

__all__ = [
    "CKL",
    "STE",
    "TSTE",
    "ActRankSearch",
    "AnswerDistribution",
    "BacktrackSearch",
    "Claims",
    "Curves",
    "Difference",
    "Embedding",
    "Estimate",
    "Evaluation",
    "ExhaustiveSearch",
    "Forecast",
    "FreeGaussSearch",
    "GammaCKL",
    "GammaCKLSearch",
    "GaussCloudSearch",
    "GaussSearch",
    "Gaussian",
    "GreedySearch",
    "HeuristicBacktrackSearch",
    "IdealPointSearch",
    "InformedSearch",
    "Judgments",
    "Learned",
    "Logistic",
    "Panel",
    "ParticleSearch",
    "People",
    "Probit",
    "Query",
    "RandomSearch",
    "Reliability",
    "Result",
    "RobustSearch",
    "Score",
    "Session",
    "Status",
    "Study",
    "Summary",
    "Trace",
    "bayes_update",
    "check_model",
    "check_strategy",
    "cross_validate",
    "elbo",
    "embed",
    "energy_dim",
    "ep_update",
    "evaluate",
    "information_gain",
    "learn",
    "load",
    "log_likelihood",
    "measure_reliability",
    "noise_ceiling",
    "plan_collection",
    "procrustes",
    "propose",
    "read_items",
    "read_judgments",
    "rollout",
    "save",
    "simulate",
    "stream",
    "sweep",
    "write_report",
]

# Names load on first use, so that importing the package costs nothing and starts no device.
_MODULES = {
    "analysis.ceiling": ("noise_ceiling",),
    "analysis.estimate": ("Estimate",),
    "analysis.evaluation": ("Evaluation", "evaluate"),
    "analysis.reliability": ("Reliability", "measure_reliability"),
    "embedding.people": ("People",),
    "plots.report.page": ("write_report",),
    "analysis.cross_validation": ("cross_validate",),
    "beliefs.gaussian": ("Gaussian", "ep_update"),
    "beliefs.posterior": ("bayes_update", "information_gain"),
    "collection.forecast": ("Forecast",),
    "collection.planning": ("plan_collection",),
    "collection.propose": ("propose",),
    "embedding.distribution": ("AnswerDistribution",),
    "embedding.objectives.functional": ("elbo", "log_likelihood"),
    "embedding.embed": ("embed",),
    "judgments.table": ("Judgments",),
    "embedding.result": ("Embedding",),
    "embedding.scores": ("Score",),
    "numerics.alignment": ("energy_dim", "procrustes"),
    "files.saving": ("save",),
    "files.judgments.reader": ("read_judgments",),
    "files.stored": ("load",),
    "files.tables": ("read_items",),
    "learning.learn": ("learn",),
    "learning.result": ("Learned",),
    "live.session": ("Session",),
    "models.contract": ("check_model",),
    "models.distance": ("CKL", "TSTE", "GammaCKL"),
    "models.hyperplane": ("STE", "Logistic", "Probit"),
    "search.act_rank": ("ActRankSearch",),
    "search.backtrack": ("BacktrackSearch",),
    "search.backtrack_heuristic": ("HeuristicBacktrackSearch",),
    "search.exhaustive": ("ExhaustiveSearch",),
    "search.free_gauss": ("FreeGaussSearch",),
    "search.gamma_ckl": ("GammaCKLSearch",),
    "search.gauss": ("GaussSearch",),
    "search.gauss_cloud": ("GaussCloudSearch",),
    "search.greedy": ("GreedySearch",),
    "search.ideal_point": ("IdealPointSearch",),
    "search.informed": ("InformedSearch",),
    "search.particle": ("ParticleSearch",),
    "search.random": ("RandomSearch",),
    "search.robust": ("RobustSearch",),
    "search.strategy": ("Query", "Status"),
    "simulation.statistics": ("Difference",),
    "simulation.contract": ("check_strategy",),
    "simulation.claims": ("Claims",),
    "simulation.curves": ("Curves",),
    "simulation.result": ("Result",),
    "simulation.simulate": ("simulate",),
    "simulation.single": ("Trace", "rollout"),
    "simulation.stream": ("stream",),
    "simulation.summary": ("Summary",),
    "studies.harness.panel": ("Panel",),
    "studies.harness.study": ("Study",),
    "sweeps.sweep": ("sweep",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            value = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            globals()[name] = value
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
