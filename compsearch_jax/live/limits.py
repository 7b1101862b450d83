"""The defaults and limits of the server. `compsearch --help` reads them without loading JAX."""

SEARCH = "search"
"""The default task. The others are those of a study."""
STRATEGIES = ("gamma-ckl", "robust", "informed", "gauss", "greedy", "random")
"""The first is the default."""
MOST_STRATEGIES = 8
OPTIONS, MOST_OPTIONS = 4, 16
"""The pictures on a screen: by default, and at most."""
MODES = ("any", "shown")

QUESTIONS, MOST_QUESTIONS = 100, 10_000
"""For each participant of a study: by default, and at most."""
MOST_PARTICIPANTS = 1_000_000
MOST_TEXT_BYTES = 2**16
"""Of the instructions, and of the consent text."""
ID_PARAMETERS = ("PROLIFIC_PID", "participant")
"""The names under which a link may give a participant's id."""

FEWEST_PICTURES, MOST_PICTURES = OPTIONS + 1, 100_000
MOST_TABLE_BYTES = 2**28
MOST_DIM = 32
MOST_REQUEST_BYTES = 1024
MOST_OPEN, MOST_OPEN_A_VISITOR = 2000, 8
MOST_ANSWERS = 2000
"""In one search, with those undone."""
EXPIRY_S, CROWDED_EXPIRY_S = 24 * 3600, 600
"""How long a search may lie idle, and how long when the open searches are at their limit."""
PAUSE_S = 120
"""An answer that took longer says nothing of its question."""
