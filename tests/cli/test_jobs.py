"""Several CPU devices, and several processes that talk over loopback."""

import json
import socket

import numpy as np
import pytest
from judged import misfit, planted
from marks import slow

import compsearch_jax as cs

SIMULATE = "simulate --items 1000 --dim 5 --searches 20000 --json"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def pair(launch):
    """Start two processes of one job."""

    def pair(arguments, second="", **variables):
        job = f"{arguments} --coordinator {free_address()} --processes 2 --process-id"
        return launch(f"{job} 0", **variables), launch(f"{job} 1 {second}", **variables)

    return pair


@pytest.mark.slow
def test_one_device_four_devices_and_two_processes_agree(launch, pair, finish, tmp_path):
    finish(launch(f"{SIMULATE} --out one.npz"))
    four = finish(launch(f"{SIMULATE} --out four.npz", JAX_NUM_CPU_DEVICES="4"))[0]
    first, second = (finish(one)[0] for one in pair(f"{SIMULATE} --out two.npz", "--out no.npz"))
    assert (json.loads(four)["devices"], json.loads(first)["devices"], second) == (4, 2, "")
    assert not (tmp_path / "no.npz").exists()
    (one,), *others = (cs.load(tmp_path / f"{name}.npz") for name in ("one", "four", "two"))
    for (other,) in others:
        np.testing.assert_array_equal(other.targets, one.targets)
        assert (other.queries != one.queries).mean() <= 0.002


@pytest.mark.slow
def test_a_job_streams_to_a_precision_and_one_process_finishes_it(launch, pair, finish):
    run = "simulate --setting continuous --strategy gauss --budget 20 --precision 2e-5"
    run += " --curves --json"
    alone = json.loads(finish(launch(run))[0])
    shared, _ = (finish(one)[0] for one in pair(f"{run} --checkpoint state"))
    again, _ = (finish(one)[0] for one in pair(f"{run} --checkpoint state"))
    single = finish(launch(f"{run} --checkpoint state"))[0]
    for line in map(json.loads, (shared, again, single)):
        assert line["searches"] == alone["searches"] > 1000
        curves = [one["curves"]["mean_squared_error"] for one in (line, alone)]
        np.testing.assert_allclose(*curves, rtol=1e-6)
    assert (
        json.loads(again)["resumed_from"] == json.loads(single)["resumed_from"] == alone["searches"]
    )


@pytest.mark.slow
def test_processes_with_other_options_stop_with_the_cause(pair, finish):
    processes = pair(SIMULATE, "--seed 1")
    errors = [one.communicate(timeout=200)[1] for one in processes]
    assert all(one.returncode for one in processes)
    assert "their options or data differ" in "".join(errors)


@pytest.mark.parametrize("launcher", [slow("slurm"), slow("open-mpi"), slow("mpich")])
def test_a_launchers_variables_start_the_job(launch, finish, launcher):
    def variables(rank):
        if launcher == "slurm":  # JAX takes the port from the job's number.
            port = int(address.rpartition(":")[2])
            names = {"JOB_ID": 1, "STEP_NODELIST": "127.0.0.1", "NTASKS": 2, "STEP_NUM_TASKS": 2}
            found = {
                f"SLURM_{k}": v for k, v in (names | {"PROCID": rank, "LOCALID": rank}).items()
            }
            return found | {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": address}
        prefix = "PMI" if launcher == "mpich" else "OMPI_COMM_WORLD"
        return {f"{prefix}_SIZE": 2, f"{prefix}_RANK": rank, "JAX_COORDINATOR_ADDRESS": address}

    address = free_address()
    run = "simulate --items 20 --strategy random --model ckl --searches 300 --json"
    processes = [launch(run, **{k: str(v) for k, v in variables(r).items()}) for r in (0, 1)]
    assert [json.loads(finish(one)[0] or "{}").get("devices") for one in processes] == [2, None]


@pytest.mark.parametrize("method", [slow("mle"), slow("variational"), slow("posterior")])
def test_two_processes_share_a_fit(launch, pair, finish, tmp_path, method):
    truth, rows = planted(0, count=2001)
    np.save(tmp_path / "rows.npy", rows)
    run = f"embed rows.npy --dim 2 --model probit --method {method} --draws 60 --json"
    run += " --folds 2" * (method == "mle")
    alone = json.loads(finish(launch(f"{run} --out one.npz"))[0])
    shared, _ = (finish(one)[0] for one in pair(f"{run} --out two.npz", JAX_NUM_CPU_DEVICES="2"))
    one, two = (cs.load(tmp_path / f"{name}.npz") for name in ("one", "two"))
    # Sums in another order round otherwise, and a random fit then ends elsewhere in its noise.
    assert misfit(two.points, one.points) < misfit(one.points, truth) / (
        10 if method == "mle" else 2
    )
    nll = json.loads(shared)["validation"]["nll"]
    assert nll == pytest.approx(alone["validation"]["nll"], rel=0.02)


@pytest.mark.slow
def test_two_processes_learn(pair, finish):
    shared, _ = (
        finish(one)[0] for one in pair("learn --items 60 --hidden-dim 2 --searches 256 --json")
    )
    assert (
        json.loads(shared)["batches"][-1]["mean_queries"] < 60 / 4 * 0.6
    )  # Blind paging takes a quarter.


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--processes 2", "--process-id, from 0 to 1"),
        ("--processes 2 --process-id 2", "--process-id, from 0 to 1"),
        ("--process-id 1", "needs --processes"),
        ("--coordinator 127.0.0.1:1", "needs --processes"),
        ("--processes 2 --process-id 0 --coordinator 127.0.0.1", "HOST:PORT"),
    ],
)
def test_half_a_description_of_a_job_is_refused(command, options, cause):
    assert cause in command(f"simulate {options}", status=2).err


@pytest.mark.slow
def test_a_second_run_compiles_nothing_and_a_damaged_cache_does_no_harm(launch, finish, tmp_path):
    def run():
        variables = {"XDG_CACHE_HOME": str(tmp_path), "JAX_EXPLAIN_CACHE_MISSES": "1"}
        out, err = finish(launch("simulate --items 50 --searches 100 --json", **variables))
        assert "Warning" not in err
        return json.loads(out)["mean_queries"], "PERSISTENT COMPILATION CACHE MISS" in err

    mean, missed = run()
    assert missed
    assert run() == (mean, False)
    for entry in (tmp_path / "compsearch-jax").iterdir():
        entry.write_bytes(entry.read_bytes()[:50])
    assert run() == (mean, True)
