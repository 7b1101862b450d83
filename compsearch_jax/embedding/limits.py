"""Names and limits that the command's help states. This file imports nothing."""

KINDS = ("triplet", "answer", "odd-one-out", "most-central", "choice", "ranking")
METHODS = ("mle", "variational", "posterior")

DEFAULT_DIM = 10
DEFAULT_DRAWS = 256
MOST_DIM = 1024
MOST_OPTIONS = 256
MOST_ROWS = 1_000_000_000
MOST_FOLDS = 1000
