"""How long 50 simulated participants wait for a reply, beside their wait for a fixed file."""

import json
import tempfile
from pathlib import Path

import numpy as np
from serve_speed import measure
from visitors import DIM, Participant, serving

ITEMS, THINK_S = 100, 1

if __name__ == "__main__":
    hidden = np.random.default_rng(0).random((ITEMS, DIM))
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), ITEMS, "--task", "triplet", "--questions", "30") as port,
    ):
        line = {"items": ITEMS, "think_s": THINK_S} | measure(port, hidden, THINK_S, Participant)
    line = {k: round(v, 2) if isinstance(v, float) else v for k, v in line.items()}
    print(json.dumps({"benchmark": "study"} | line), flush=True)
