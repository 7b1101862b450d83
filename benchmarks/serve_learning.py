"""The screens that simulated visitors need as a server learns 300 pictures from nothing."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from visitors import COMMAND, DIM, Visitor, serving

ITEMS, NEW_ITEMS, ENDS = 300, 30, (50, 100, 200, 500, 1000, 1300)
AT_ONCE = 10


def search(visitor: Visitor, targets: list, waits: bool) -> np.ndarray:
    """People are slow beside a refit, so with `waits` a due one ends before the next ten."""
    screens = []
    for target in targets:
        while waits and len(screens) % AT_ONCE == 0 and visitor.status()["refitting"]:
            time.sleep(0.1)
        screens.append(visitor.search(target))
    return np.array(screens)


def show(searches: str, screens: np.ndarray) -> None:
    error = screens.std(ddof=1) / len(screens) ** 0.5
    line = {"searches": searches, "screens": round(screens.mean(), 2), "stderr": round(error, 2)}
    print(json.dumps(line), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--strategy", default="gamma-ckl")
    parser.add_argument("--hurry", action="store_true", help="do not wait for refits")
    asked = parser.parse_args()
    rng = np.random.default_rng(int(asked.seed))
    hidden = rng.random((ITEMS + NEW_ITEMS, DIM))
    options = "--seed", asked.seed, "--strategy", asked.strategy
    with tempfile.TemporaryDirectory() as folder:
        with serving(Path(folder), ITEMS, *options) as port:
            visitor = Visitor(port, hidden[:ITEMS], rng)
            for done, end in zip((0, *ENDS), ENDS, strict=False):
                screens = search(visitor, [None] * (end - done), not asked.hurry)
                show(f"{done + 1} to {end}", screens)
        for command in "export items.sqlite --out answers.csv", "embed answers.csv --json":
            subprocess.run([COMMAND, *command.split()], cwd=folder, check=True)
        with serving(Path(folder), len(hidden), *options) as port:
            visitor = Visitor(port, hidden, rng)
            for turn in "first", "second", "third":
                screens = search(visitor, [*range(ITEMS, len(hidden))], not asked.hurry)
                show(f"the {turn} for each added picture", screens)
