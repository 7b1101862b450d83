"""Names and limits that the command's help states. This file imports nothing."""

METHODS = ("mle", "variational", "posterior")

DEFAULT_DIM = 10
DEFAULT_DRAWS = 256
MOST_DIM = 1024
MOST_FOLDS = 1000
