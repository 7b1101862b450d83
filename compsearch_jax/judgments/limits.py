"""Names and limits that the command's help states. This file imports nothing."""

KINDS = ("triplet", "answer", "odd-one-out", "most-central", "choice", "ranking")
WIDTHS = {"triplet": 3, "answer": 4, "odd-one-out": 3, "most-central": 3}
"""The ids in a row, for the kinds in which that is fixed."""
MOST_OPTIONS = 256
MOST_ROWS = 1_000_000_000
SAMPLING, RANDOM, ADAPTIVE = "sampling", "random", "adaptive"
"""The column that says how each question came about, and its two words."""
