"""Names and limits that the command's help states. This file imports nothing."""

PREFERENCE = "preference"
KINDS = ("triplet", "answer", "odd-one-out", "most-central", "choice", "ranking", PREFERENCE)
FEWEST_GROUPS = 10
"""With fewer, holding one out costs a fit too much, and their spread says too little."""
WIDTHS = {"triplet": 3, "answer": 4, "odd-one-out": 3, "most-central": 3}
"""The ids in a row, for the kinds in which that is fixed."""
MOST_OPTIONS = 256
MOST_ROWS = 1_000_000_000
SAMPLING, RANDOM, ADAPTIVE = "sampling", "random", "adaptive"
"""The column that says how each question came about, and its two words."""
AS_CHECK = "check"
"""The `sampling` of an attention check."""


def count_anchors(form: str) -> int:
    """How many leading ids of a question are its anchor, and so keep their place."""
    return 1 if form == "pick" else 0
