"""Run each command once, as installed beside this Python, in an empty folder."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np

COMMAND = str(Path(sys.executable).with_name("compsearch"))


def run(arguments: str) -> dict:
    """Return the last JSON line, if there is one."""
    began = time.perf_counter()
    lines = subprocess.check_output([COMMAND, *arguments.split()], text=True).splitlines()
    print(f"{time.perf_counter() - began:5.1f} s  compsearch {arguments}", flush=True)
    return json.loads(lines[-1]) if "--json" in arguments else {}


def write_inputs() -> None:
    rng = np.random.default_rng(0)
    points, rows = rng.random((30, 2)), rng.random((1300, 30)).argsort(1)[:, :3]
    anchor, near, far = points[rows.T]
    swapped = np.square(near - anchor).sum(1) > np.square(far - anchor).sum(1)
    rows[swapped] = rows[swapped][:, [0, 2, 1]]
    np.savetxt("triplets.csv", rows[:1000], "%d", ",")
    np.savetxt("test.csv", rows[1000:], "%d", ",")
    np.save("features.npy", points)


def search_on_the_server() -> None:
    """Give two answers, and then find the target."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path: str, body: dict) -> dict:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(address + path, json.dumps(body).encode(), headers)
        with opener.open(request, timeout=120) as reply:
            return json.load(reply)

    command = [COMMAND, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            search = post("api/searches", {"mode": "any"})
            for action in "closest", "closest", "found":
                answer = {"revision": search["revision"], "action": action, "position": 0}
                search = post(f"api/searches/{search['search']}", answer)
            assert search["status"] == "found"
        finally:
            server.terminate()
    print("         compsearch serve", flush=True)


def try_all() -> None:
    write_inputs()
    assert run("simulate features.npy --searches 200 --plot cost.png --json")["found"] == 200
    for method in "--features features.npy", "--method posterior --draws 20":
        line = run(f"embed triplets.csv --dim 2 {method} --out fit.npz --json")
        assert line["validation"]["accuracy"] > 0.85
    run("embed triplets.csv --dim 2 --start fit.npz --report fit.html")
    assert run("evaluate test.csv --embedding fit.npz --json")["accuracy"] > 0.85
    run("propose triplets.csv --embedding fit.npz --count 50 --out next.csv")
    assert len(Path("next.csv").read_text("utf-8").splitlines()) == 51
    line = run("plan --items 12 --dim 1 --answers 90 --collections 2 --plot plan.png --json")
    assert line["random"]["error"][-1] < 0.3
    assert run("learn --items 30 --hidden-dim 2 --searches 32 --json")["searches"] == 32
    assert Path(run("study likelihoods --quick --json")["figure"]).is_file()
    search_on_the_server()
    assert run("report faces.sqlite --json")["answers"] == 3
    run("export faces.sqlite --out answers.csv")
    assert Path("answers.csv").stat().st_size > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
        os.chdir(folder)
        try_all()
