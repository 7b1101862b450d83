"""Every speed benchmark, as a JSON line each. A case has a process, and so a peak, of its own."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

SIZES = 1000, 100_000, 1_000_000
GROUPS = {
    "gauss": [f"search_speed.py --items {count}" for count in sorted([*SIZES, 10_000])],
    "greedy": [f"search_speed.py --strategy greedy --items {count}" for count in SIZES],
    "gauss-wide": [
        f"search_speed.py --items {count} --dim {dim} --rounds 1"
        for dim in (20, 64)
        for count in SIZES
    ],
    "profile": ["step_profile.py"],
    "worklist": ["worklist_effort.py"],
    "informed": [f"search_speed.py --strategy informed --items {n} --rounds 1" for n in SIZES[:2]],
    "gamma-ckl": [
        f"search_speed.py --strategy gamma-ckl --items {n} --rounds 1" for n in SIZES[:2]
    ],
    "mcmv": ["mcmv_speed.py"],
    "embedding": ["embedding_speed.py"],
    "start": ["start_speed.py"],
    "session": ["session_speed.py"],
    "catalogue": ["catalogue_speed.py"],
    "serve": ["serve_speed.py", "study_speed.py"],
    "propose": ["propose_speed.py", "propose_speed.py --items 100000 --count 100000"],
}


def growth(lines: list[dict]) -> dict:
    """How many times as long a query takes among a million items as among 10,000."""
    few, many = ({line["items"]: line for line in lines}[n] for n in (10_000, 1_000_000))
    rates = {"ours": "queries_per_s", "yardstick": "yardstick_queries_per_s"}
    found = {name: round(few[rate] / many[rate], 2) for name, rate in rates.items() if rate in few}
    return {"benchmark": "growth"} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=[*GROUPS])
    parser.add_argument("--cblearn", help="a Python that has it; else it is left out")
    asked = parser.parse_args()
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # It would hide the time to compile.
    for group in asked.only:
        lines = []
        for script, *options in map(str.split, GROUPS[group]):
            if asked.cblearn and script == "embedding_speed.py":
                options += ["--cblearn", asked.cblearn]
            command = [sys.executable, Path(__file__).with_name(script), *options]
            output = subprocess.check_output(command, text=True)
            print(output, end="", flush=True)
            lines += map(json.loads, output.splitlines())
        if group == "gauss":
            print(json.dumps(growth(lines)), flush=True)
