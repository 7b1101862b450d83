"""One colour for each strategy, model and method, and dashes that tell lines apart in grey."""

import re
from typing import Any

_COLOURS = {
    "gauss": "#1f77b4",
    "greedy": "#0b3d91",
    "gamma-ckl": "#2ca02c",
    "informed": "#d62728",
    "robust": "#222222",
    "ig": "#9467bd",
    "ec2": "#8c564b",
    "random": "#7f7f7f",
    "adaptive": "#d62728",
    "preference": "#d62728",
    "infogain": "#5b2a86",
    "epmv": "#ff7f0e",
    "mcmv": "#e377c2",
    "gauss-cloud": "#17becf",
    "act-rank": "#a6a71b",
    "backtrack": "#7a4419",
    "backtrack-heuristic": "#e6a100",
    "particle": "#008080",
    "probit": "#1f77b4",
    "variational": "#1f77b4",
    "tste": "#ff7f0e",
    "ckl": "#9467bd",
}
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (9, 3)), (0, (1, 3)))
_MARKERS = "os^DvPX*<>h"


def pattern(place: int) -> dict[str, Any]:
    """The dashes and the marker of a panel's line. No two of the first 77 have both alike."""
    return {"linestyle": _DASHES[place % len(_DASHES)], "marker": _MARKERS[place % len(_MARKERS)]}


def colour_of(label: str) -> str | None:
    """The colour of the name with which `label` starts, if that has one."""
    return _COLOURS.get(re.split(r"[\s,:]", label)[0])
