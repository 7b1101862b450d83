"""The three settings of a search. `compsearch --help` reads them without loading JAX."""

from typing import NamedTuple

from compsearch_jax.numerics.errors import BadArgument, option
from compsearch_jax.simulation.limits import DEFAULT_BUDGET, DEFAULT_SEARCHES


class Setting(NamedTuple):
    """What a setting allows, and its defaults."""

    name: str
    low: int
    """Synthetic items, and targets that are points, are uniform in [low, 1]^dim."""
    stops: tuple[str, ...]
    """The first is the default."""
    strategy: str
    budget: int
    searches: int


ITEMS = Setting("items", 0, ("shown", "top", "budget"), "gauss", DEFAULT_BUDGET, DEFAULT_SEARCHES)
IDEAL_POINT = Setting("ideal-point", -1, ("budget", "volume"), "mcmv", 100, 100)
CONTINUOUS = Setting("continuous", 0, ("budget", "volume"), "particle", 300, 100)
SETTINGS = {setting.name: setting for setting in (ITEMS, IDEAL_POINT, CONTINUOUS)}

STOPS_WITH_ERRORS = ("budget", "volume")
DEFAULT_ITEMS, DEFAULT_DIM, DEFAULT_FLIP_RATE = 1000, 5, 0.1
DEFAULT_STAGES = 10
"""The default budget of `backtrack`, whose one stage is far more than any other's budget."""


def by_setting(field: str) -> str:
    """A default that differs between the settings, in words."""
    return ", ".join(f"{getattr(one, field)} for {name}" for name, one in SETTINGS.items())


def choose_setting(name: str, stop: str | None) -> tuple[Setting, str]:
    """The setting and its stopping rule."""
    if (setting := SETTINGS.get(name.lower())) is None:
        raise BadArgument("setting", f"must be one of {', '.join(SETTINGS)}; got {name!r}")
    if stop is not None and stop.lower() not in setting.stops:
        raise BadArgument(
            "stop",
            f"must be one of {', '.join(setting.stops)} with {option('setting', setting.name)}; "
            f"got {stop!r}",
        )
    return setting, setting.stops[0] if stop is None else stop.lower()
