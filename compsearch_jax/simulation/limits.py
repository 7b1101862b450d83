"""The defaults and limits of a run. `compsearch --help` reads them without loading JAX."""

STOPS = ("shown", "top", "budget")
DEFAULT_BUDGET = 1000
DEFAULT_SEARCHES = 10_000
MOST_BUDGET = 10**8
MOST_LANES = 2**24
MOST_SEARCHES = 2**31 - 1
