"""The command's memory and memory maps, on Linux, as it sweeps over 186 shapes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

ITEMS, EVERY = ",".join(map(str, range(40, 2001, 32))), 15

if __name__ == "__main__":
    command = [Path(sys.executable).with_name("compsearch"), "simulate", "--items", ITEMS]
    command += ["--dim", "2,3,4", "--searches", "64", "--json"]
    variables = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables) as sweep:
        for shapes, _ in enumerate(sweep.stdout, 1):
            if shapes % EVERY == 0:
                line = {"benchmark": "sweep", "shapes": shapes}
                line["maps"] = Path(f"/proc/{sweep.pid}/maps").read_bytes().count(b"\n")
                line["gb"] = round(psutil.Process(sweep.pid).memory_info().rss / 1e9, 2)
                print(json.dumps(line), flush=True)
    sys.exit(sweep.returncode)
