"""The settings of a search. `compsearch --help` reads them without loading JAX."""

from typing import NamedTuple

from compsearch_jax.numerics.errors import BadArgument, option
from compsearch_jax.simulation.limits import DEFAULT_BUDGET, DEFAULT_SEARCHES


class Setting(NamedTuple):
    """What a setting allows, and its defaults."""

    name: str
    low: int
    """Synthetic items, and points that no crowd gives, are uniform in [low, 1]^dim."""
    stops: tuple[str, ...]
    """The first is the default."""
    strategy: str
    budget: int
    searches: int


ITEMS = Setting("items", 0, ("shown", "top", "budget"), "gauss", DEFAULT_BUDGET, DEFAULT_SEARCHES)
IDEAL_POINT = Setting("ideal-point", -1, ("budget", "volume"), "mcmv", 100, 100)
CONTINUOUS = Setting("continuous", 0, ("budget", "volume"), "particle", 300, 100)
PREFERENCE = Setting("preference", -1, ("budget",), "preference", 20, 500)
SETTINGS = {setting.name: setting for setting in (ITEMS, IDEAL_POINT, CONTINUOUS, PREFERENCE)}
NEEDS_A_FIT = (
    "needs a fit to preferences as its items: what embed makes of judgments of the kind "
    "preference, or its .npz"
)

STOPS_WITH_ERRORS = ("budget", "volume")
DEFAULT_ITEMS, DEFAULT_DIM, DEFAULT_FLIP_RATE = 1000, 5, 0.1
DEFAULT_STAGES = 10
"""The default budget of `backtrack`, whose one stage is far more than any other's budget."""


def by_setting(field: str) -> str:
    """A default that differs between the settings, in words."""
    return ", ".join(f"{getattr(one, field)} for {name}" for name, one in SETTINGS.items())


def choose_setting(
    name: str | None, stop: str | None, *, has_crowd: bool = False
) -> tuple[Setting, str]:
    """The setting and its stopping rule. The default depends on whether the items have a crowd."""
    if name is None:
        name = (PREFERENCE if has_crowd else ITEMS).name
    if (setting := SETTINGS.get(name.lower())) is None:
        raise BadArgument("setting", f"must be one of {', '.join(SETTINGS)}; got {name!r}")
    if stop is not None and stop.lower() not in setting.stops:
        known = "one of " * (len(setting.stops) > 1) + ", ".join(setting.stops)
        raise BadArgument(
            "stop", f"must be {known} with {option('setting', setting.name)}; got {stop!r}"
        )
    return setting, setting.stops[0] if stop is None else stop.lower()
