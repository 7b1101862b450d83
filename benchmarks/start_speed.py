"""Seconds until the command answers, beside those that Python takes to import JAX."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("compsearch"))
DEMO = "simulate --items 1000 --dim 5 --flip-rate 0,0.05,0.1,0.2 --plot demo.png"


def until_output(command: list[str], folder: str) -> float:
    """`folder` is the working one, and holds the compiled programs."""
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder, "PYTHONUNBUFFERED": "1"}
    variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=variables, **pipes) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - began
        errors = process.communicate()[1]
    if process.returncode:
        sys.exit(errors.decode())
    return seconds


if __name__ == "__main__":
    commands = {
        "second_demo_s": [COMMAND, *DEMO.split()],
        "help_s": [COMMAND, "--help"],
        "import_jax_s": [sys.executable, "-c", "import jax; print()"],
    }
    with tempfile.TemporaryDirectory() as folder:
        line = {"first_demo_s": until_output(commands["second_demo_s"], folder)}
        for name, command in commands.items():
            line[name] = statistics.median(until_output(command, folder) for _ in range(3))
    print(json.dumps({"benchmark": "start"} | {k: round(v, 2) for k, v in line.items()}))
