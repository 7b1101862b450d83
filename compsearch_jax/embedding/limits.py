"""Names and limits that the command's help states. This file imports nothing."""

LEARNING_METHODS = ("mle", "variational", "posterior")
METHODS = (*LEARNING_METHODS, "sparse")
SIMILARITIES = ("distance", "cosine", "dot")

DEFAULT_DIM = 10
SPARSE_DIM = 90
DEFAULT_DRAWS = 256
MOST_DIM = 1024
MOST_FOLDS = 1000
FEWEST_REPEATED = 10
"""Questions, for a noise ceiling."""
