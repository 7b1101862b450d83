"""The defaults and limits of a run. `compsearch --help` reads them without loading JAX."""

STOPS = ("shown", "top", "volume", "budget")
DEFAULT_BUDGET = 1000
DEFAULT_EPSILON = 0.01
DEFAULT_SEARCHES = 10_000
MOST_BUDGET = 10**15
MOST_QUESTIONS = 10**8
"""In one search. A question that is asked many times counts once here, and often in the budget."""
CLAIMED_ITEMS = 10
MOST_CLAIMED_SCREENS = 50
FIRST_JUDGED, LAST_JUDGED = 4, 24
"""The screens whose claims a table pools. Earlier ones claim little, and few searches go later."""
MOST_LANES = 2**24
MOST_SEARCHES = 2**31 - 1
"""Of a run that keeps each search."""
MOST_STREAMED = 10**14
"""Of a run that keeps only their statistics."""
GROWTH_LAWS = ("power", "log", "linear")
INTERVIEWED = "whether the answers came from outside"
"""Among the arguments of an interview's result, whose answers cannot be made again."""
