"""The strategies of each setting: their names and SPECs, and how a sweep builds them."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from compsearch_jax.beliefs.gaussian import fit_box
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.models.choice import ChoiceModel
from compsearch_jax.models.distance import CKL, GammaCKL
from compsearch_jax.models.hyperplane import Logistic, Probit
from compsearch_jax.models.spec import parse_number
from compsearch_jax.numerics.errors import BadArgument, option
from compsearch_jax.search import backtrack, exhaustive
from compsearch_jax.search.act_rank import ActRankSearch
from compsearch_jax.search.arguments import cube
from compsearch_jax.search.backtrack_heuristic import HeuristicBacktrackSearch
from compsearch_jax.search.free_gauss import FreeGaussSearch
from compsearch_jax.search.gamma_ckl import GammaCKLSearch
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.search.gauss_cloud import GaussCloudSearch
from compsearch_jax.search.greedy import GreedySearch
from compsearch_jax.search.ideal_point import IdealPointSearch
from compsearch_jax.search.informed import InformedSearch
from compsearch_jax.search.particle import ParticleSearch
from compsearch_jax.search.preference import PreferenceSearch
from compsearch_jax.search.random import RandomSearch
from compsearch_jax.search.robust import RobustSearch
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.sweeps.own_parts import imported, is_import, lacking, named
from compsearch_jax.sweeps.settings import (
    CONTINUOUS,
    IDEAL_POINT,
    ITEMS,
    NEEDS_A_FIT,
    PREFERENCE,
    Setting,
)
from compsearch_jax.sweeps.specs import parse_argument, parse_count, parse_switch

_SWITCHES = "repeat", "prior", "shells", "published", "far_pairs"
_NUMBERS = "radius", "balance", "error"
_PAPERS_RULES = {"published": True, "far_pairs": False}
_AMONG_ITEMS, _PARTICLES = ("repeat", "prior"), ("particles", "moves")


@dataclasses.dataclass(frozen=True)
class _Kind:
    make: Callable[..., Strategy]
    own_model: Callable[[float], ChoiceModel]
    """The class of the model that answers if the options name none."""
    keys: tuple[str, ...] = ()
    utility: str | None = None
    assumes: tuple[type, ...] = (object,)
    """The models that it can assume. It is given none where this is empty."""


def _ideal_point(utility: str, *keys: str) -> _Kind:
    return _Kind(IdealPointSearch, Logistic, (*keys, *_PARTICLES), utility)


_BY_CANAL = {
    "infogain": _ideal_point("infogain", "pairs"),
    "epmv": _ideal_point("epmv", "pairs", "balance", "published"),
    "mcmv": _ideal_point("mcmv", "pairs", "balance", "published"),
}
_KINDS = {
    ITEMS: {
        "gauss": _Kind(GaussSearch, Probit, ("options", *_AMONG_ITEMS), assumes=(Probit,)),
        "greedy": _Kind(GreedySearch, Probit, ("options", *_AMONG_ITEMS), assumes=(Probit,)),
        "robust": _Kind(RobustSearch, Probit, ("options", *_AMONG_ITEMS), assumes=()),
        "gamma-ckl": _Kind(GammaCKLSearch, GammaCKL, ("options", "radius", *_AMONG_ITEMS)),
        "informed": _Kind(InformedSearch, Probit, ("options", "shortlist", "draws", *_AMONG_ITEMS)),
        "ig": _Kind(exhaustive.ExhaustiveSearch, Probit, _AMONG_ITEMS, "ig"),
        "ec2": _Kind(exhaustive.ExhaustiveSearch, Probit, _AMONG_ITEMS, "ec2"),
        "random": _Kind(RandomSearch, Probit, ("options", *_AMONG_ITEMS)),
    },
    IDEAL_POINT: {
        **_BY_CANAL,
        "random": _ideal_point("random"),
        "gauss-cloud": _Kind(GaussCloudSearch, Logistic, ("stages",), assumes=()),
        "act-rank": _Kind(ActRankSearch, Logistic, ("votes",), assumes=()),
        "gauss": _Kind(GaussSearch, Probit, ("options", "repeat", "far_pairs"), assumes=(Probit,)),
        "greedy": _Kind(
            GreedySearch, Probit, ("options", "repeat", "far_pairs"), assumes=(Probit,)
        ),
    },
    CONTINUOUS: {
        "gauss": _Kind(FreeGaussSearch, Probit, ("options",), assumes=(Probit,)),
        "backtrack": _Kind(
            backtrack.BacktrackSearch, GammaCKL, ("error", "repeats"), assumes=(GammaCKL, CKL)
        ),
        "backtrack-heuristic": _Kind(HeuristicBacktrackSearch, GammaCKL, ("points", "shells")),
        "particle": _Kind(ParticleSearch, GammaCKL, ("radius", *_PARTICLES)),
    },
    PREFERENCE: {
        "preference": _Kind(PreferenceSearch, Logistic, ("shortlist",)),
        **_BY_CANAL,
        "random": _Kind(PreferenceSearch, Logistic, utility="random"),
    },
}


@dataclasses.dataclass(frozen=True, eq=False)
class StrategySpec:
    """A strategy as the user wrote it."""

    name: str
    setting: Setting
    given: dict[str, Any]
    own: _Kind | None = None
    """If it is the user's."""

    @property
    def kind(self) -> _Kind:
        return self.own or _KINDS[self.setting][self.name]

    def __str__(self) -> str:
        return ":".join([self.name, *(f"{k}={v}".lower() for k, v in self.given.items())])

    def in_a_checkpoint(self) -> "StrategySpec":
        """There a bare name stands for the paper's own rule, so any other is spelled out."""
        given = dict(self.given)
        for key in _PAPERS_RULES.keys() & self.kind.keys:
            if given.pop(key, None) != _PAPERS_RULES[key] and "balance" not in given:
                given[key] = not _PAPERS_RULES[key]
        return dataclasses.replace(self, given=given)

    def check(self, count: int | None, dim: int, options: int) -> None:
        """Refuse, before any run starts, a size that this strategy cannot serve."""
        if options != 2 and "options" not in self.kind.keys:
            raise BadArgument("options", f"must be 2, since {self.name} shows pairs only")
        if self.kind.make is exhaustive.ExhaustiveSearch:
            exhaustive.check_size(count or 0)
        if self.kind.make is backtrack.BacktrackSearch:
            backtrack.check_dim(dim)

    def build(
        self,
        space: np.ndarray | int | Preferences,
        model: ChoiceModel | None,
        prior: np.ndarray | None,
        **usual: int,
    ) -> Strategy:
        """Among items, in a dimension or on a fit. `usual` holds `options` and `repeat`."""
        kind = self.kind
        arguments = {key: value for key, value in usual.items() if key in kind.keys} | self.given
        if kind.utility is not None:
            arguments["utility"] = kind.utility
        if isinstance(space, Preferences):
            return self._build_on_fit(space, arguments)
        if self.own is not None:
            return self._build_own(
                space, model, arguments | ({"prior": prior} if "prior" in kind.keys else {})
            )
        if self.setting is ITEMS:
            arguments["prior"] = prior if self.given.get("prior", True) else None
        elif kind.make in (GaussSearch, GreedySearch):
            arguments["prior"] = fit_box(cube(self.setting.low, np.shape(space)[1]))
        if kind.assumes:
            return kind.make(space, model, **arguments)
        return kind.make(space, **arguments)

    def _build_on_fit(self, fit: Preferences, arguments: dict[str, Any]) -> Strategy:
        if self.own is not None:
            crowd = {"prior": fit.crowd} if "prior" in self.own.keys else {}
            return self._build_own(fit.points, fit.model, arguments | crowd)
        if self.kind.make is PreferenceSearch:
            return PreferenceSearch(fit, **arguments)
        return self.kind.make(fit.points, fit.model, prior=fit.crowd, **arguments)

    def _build_own(
        self, space: np.ndarray | int, model: Any, arguments: dict[str, Any]
    ) -> Strategy:
        make = self.kind.make
        if "options" in lacking(make):
            arguments = {"options": 2} | arguments
        if isinstance(space, int):
            return make(space, model, **arguments)
        search = make(jnp.asarray(space), model, **arguments)
        if len(getattr(search, "items", ())) != len(space):
            cause = f"{self.name} must keep the sweep's {len(space):,} items as its attribute items"
            raise BadArgument("strategy", cause)
        return search


def as_strategy(setting: Setting, given: Any) -> StrategySpec:
    """From a SPEC, module:name, or a function `build(items, model)`, which may have a name."""
    if isinstance(given, str):
        is_ours = any(given.lower().partition(":")[0] in kinds for kinds in _KINDS.values())
        if is_ours or not is_import(given):
            return parse_argument("strategy", given, functools.partial(parse_strategy, setting))
    if type(given) is tuple and all(isinstance(part, str) for part in given):
        raise BadArgument("strategy", f"{given}: a SPEC is its own name; only a function takes one")
    name, build = (
        parse_argument("strategy", given, imported) if isinstance(given, str) else named(given)
    )
    taken = inspect.signature(build).parameters if callable(build) else {}
    is_open = any(one.kind is one.VAR_POSITIONAL for one in taken.values())
    if not is_open and (len(taken) < 2 or {*lacking(build)[2:]} - {"options", *_AMONG_ITEMS}):
        cause = f"{name} must be a function or a class that makes a search from (items, model)"
        raise BadArgument("strategy", cause)
    # The sweep passes those of its own settings that the function takes, and has not been given.
    fixed = getattr(build, "keywords", {})
    keys = [key for key in ("options", *_AMONG_ITEMS) if key in taken and key not in fixed]
    usual = _KINDS[setting][setting.strategy].own_model
    return StrategySpec(name, setting, {}, _Kind(build, usual, tuple(keys)))


def parse_strategy(setting: Setting, text: str) -> StrategySpec:
    """Parse NAME[:key=value...]."""
    name, *parts = text.lower().split(":")
    if name not in _KINDS[setting]:
        home = next((other.name for other, kinds in _KINDS.items() if name in kinds), None)
        cause = (
            f"{name} needs {option('setting', home)}" if home else f"there is no strategy {name!r}"
        )
        if home == PREFERENCE.name:
            cause = f"{name} {NEEDS_A_FIT}"
        elif home and setting is PREFERENCE:
            cause = (
                f"{name} does not search for people of a crowd, and needs {option('setting', home)}"
            )
        known = ", ".join(_KINDS[setting])
        here = option("setting", setting.name)
        raise ValueError(f"{cause}; with {here}, the strategies are: {known}")
    keys, given = _KINDS[setting][name].keys, {}
    for part in parts:
        key, equals, value = part.partition("=")
        if key not in keys or key in given or not equals:
            forms = ", ".join(f"{key}={_form(key)[0]}" for key in keys)
            forms = f"{forms}, each once" if keys else "no settings here"
            raise ValueError(f"{name} takes {forms}; not {part!r}")
        given[key] = _form(key)[1](value)
    return StrategySpec(name, setting, given)


def _form(key: str) -> tuple[str, Callable[[str], Any]]:
    if key in _SWITCHES:
        return "true|false", parse_switch
    if key in _NUMBERS:
        return "X", parse_number
    return "N", parse_count
