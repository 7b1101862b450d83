"""The defaults and limits of Learn2Search. `compsearch --help` reads them without loading JAX."""

DEFAULT_SEARCHES = 9000
MOST_ITEMS = 100_000
MOST_SEARCHES = 10**7
STRATEGIES = ("gauss", "greedy", "gamma-ckl", "informed", "robust")
FROM_NOTHING, FROM_FEATURES = ("gauss", 2), ("robust", 4)
"""The default strategy, and its options."""
WINDOW = 1000
"""So many searches make one point of the learning curve, and measure the cost at its start."""


def with_defaults(strategy: str | None, options: int | None, has_start: bool) -> tuple[str, int]:
    usual_strategy, usual_options = FROM_FEATURES if has_start else FROM_NOTHING
    return (
        usual_strategy if strategy is None else strategy,
        usual_options if options is None else options,
    )
