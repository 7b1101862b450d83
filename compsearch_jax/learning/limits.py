"""The defaults and limits of Learn2Search. `compsearch --help` reads them without loading JAX."""

DEFAULT_SEARCHES = 9000
MOST_ITEMS = 100_000
MOST_SEARCHES = 10**7
STRATEGIES = ("gauss", "gamma-ckl", "informed")
WINDOW = 1000
"""So many searches make one point of the learning curve."""
