"""Names and limits that the command's help states. This file imports nothing."""

KINDS = ("triplet", "answer", "odd-one-out", "most-central", "choice", "ranking")
WIDTHS = {"triplet": 3, "answer": 4, "odd-one-out": 3, "most-central": 3}
"""The ids in a row, for the kinds in which that is fixed."""
METHODS = ("mle", "variational", "posterior")

DEFAULT_DIM = 10
DEFAULT_DRAWS = 256
MOST_DIM = 1024
MOST_OPTIONS = 256
MOST_ROWS = 1_000_000_000
MOST_FOLDS = 1000
