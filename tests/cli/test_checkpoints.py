import errno
import functools
import itertools
import json
import os
import shutil
import signal
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from judged import planted
from marks import slow, slow_except

import compsearch_jax as cs
from compsearch_jax.host import checkpoints

STORED = Path(__file__).parents[1] / "files"
SIMULATE = "simulate --items 100 --dim 3 --json"
COMMANDS = {
    "sweep": f"{SIMULATE} --searches 9000 --flip-rate 0.1,0.2 --item-sets 2 --out out.npz",
    "precision": f"{SIMULATE} --precision 0.05 --strategy gauss,random",
    "traces": "simulate --setting continuous --strategy gauss --dim 2 --budget 8 --searches 6000 "
    "--json --trace --out out.npz",
    "embed": "embed rows.csv --dim 2 --folds 2 --json --out out.npz",
    "learn": "learn --items 30 --hidden-dim 2 --searches 64 --json --out out.npz",
    "learn-posterior": "learn --items 30 --searches 64 --method posterior --json --out out.npz",
}
TIMINGS = ("searches_per_s", "compile_s", "fit_s", "learn_s", "resumed_from", "version", "devices")


@pytest.fixture(autouse=True)
def rows(tmp_path):
    np.savetxt(tmp_path / "rows.csv", planted(0)[1], "%d", ",")


def outcome(printed, folder="."):
    """All that a run has printed and saved, but for its timings."""
    lines = [json.loads(line) for line in printed.splitlines()]
    found = {"lines": [{k: v for k, v in line.items() if k not in TIMINGS} for line in lines]}
    if (path := Path(folder, "out.npz")).exists():
        found |= {name: array for name, array in np.load(path).items() if name != "header"}
        path.unlink()
    return found


def assert_same(found, expected):
    """Curves are sums in the order in which the searches ended."""
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if "curves" in name:
            np.testing.assert_allclose(found[name], value, rtol=1e-9)
        else:
            np.testing.assert_equal(found[name], value, name)


def at_offers(monkeypatch, act):
    """Call `act` with the number of each offer of a state, once that has been made."""
    offer, numbers = checkpoints.Checkpoint.offer, itertools.count(1)

    def offer_and_act(self, state):
        offer(self, state)
        act(next(numbers))

    monkeypatch.setattr(checkpoints.Checkpoint, "offer", offer_and_act)


def interrupt_at(monkeypatch, offer):
    at_offers(monkeypatch, lambda number: number == offer and os.kill(os.getpid(), signal.SIGINT))


@pytest.mark.parametrize("name", slow_except(COMMANDS, "sweep"))
def test_ctrl_c_saves_and_the_run_resumes_to_the_same_result(command, monkeypatch, name):
    if jax.default_backend() != "cpu" and name.startswith(("embed", "learn")):
        pytest.skip("a GPU adds gradients up in no fixed order")
    offers, handler = [], signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patch:
        at_offers(patch, offers.append)
        expected = outcome(command(COMMANDS[name], "--checkpoint", "unbroken").out)
    for _ in range(2):
        with monkeypatch.context() as patch:
            interrupt_at(patch, max(len(offers) // 3, 1))
            stopped = command(COMMANDS[name], "--checkpoint", "state/deep", status=130)
        assert "goes on from state/deep" in stopped.err
        assert not Path("out.npz").exists()
    later = []
    at_offers(monkeypatch, later.append)
    for _ in range(2):  # The second finds a finished run.
        resumed = command(COMMANDS[name], "--checkpoint", "state/deep")
        assert "Resuming from state/deep" in resumed.err
        assert_same(outcome(resumed.out), expected)
    assert len(later) < len(offers)
    assert os.listdir("state/deep") == ["checkpoint.npz"]
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    "name", ["sweep", "embed", slow("precision"), slow("traces"), slow("learn")]
)
def test_a_checkpoint_of_version_1_is_finished(command, name):
    Path("state").mkdir()
    shutil.copy(STORED / f"checkpoint-{name}-v1.npz", "state/checkpoint.npz")
    resumed = command(COMMANDS[name], "--checkpoint", "state")
    assert "Resuming" in resumed.err
    # Another machine or release of JAX rounds otherwise.
    found, expected = (
        json.loads(run.out.splitlines()[0]) for run in (resumed, command(COMMANDS[name]))
    )
    figures = {"embed": "nll", "traces": "mean_squared_error", "learn": "mean_queries_last_1000"}
    figure = figures.get(name, "mean_queries")
    assert found[figure] == pytest.approx(expected[figure], rel=0.2 if name == "learn" else 0.01)
    assert found.get("resumed_from", 1) > 0


def stop_at_third_chunk():
    chunks = itertools.count(1)

    def on_chunk(_):
        if next(chunks) == 3:
            raise KeyboardInterrupt

    return on_chunk


def test_a_fit_begun_in_python_goes_on_in_the_command_and_back(command, monkeypatch):
    judgments, steps = cs.read_judgments("rows.csv"), []
    fit = functools.partial(cs.embed, jax.random.key(0), judgments, 2)
    expected = fit(on_chunk=steps.append)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint="state", on_chunk=stop_at_third_chunk())
    before = Path("state/checkpoint.npz").read_bytes()
    # The folds come first, and must not begin beside a fit of other data or another seed.
    np.savetxt("other.csv", planted(1)[1], "%d", ",")
    for arguments, cause in ("other.csv", "other answers"), ("rows.csv --seed 1", "--seed was"):
        refusal = command(f"embed {arguments} --dim 2 --folds 2 --checkpoint state", status=2)
        assert cause in refusal.err
    assert (
        "--dim was 2, and is now 3"
        in command("embed rows.csv --dim 3 --checkpoint state", status=2).err
    )
    assert Path("state/checkpoint.npz").read_bytes() == before

    offers = []
    at_offers(monkeypatch, offers.append)
    command("embed rows.csv --dim 2 --checkpoint state --out out.npz")
    assert len(offers) == len(steps) - 3
    for found in cs.load("out.npz"), fit(checkpoint="state", on_chunk=pytest.fail):
        np.testing.assert_allclose(found.points, expected.points, atol=1e-4)


@pytest.mark.slow
def test_learning_begun_in_the_command_goes_on_in_python(command, monkeypatch):
    np.save("hidden.npy", hidden := np.random.default_rng(0).random((30, 2)))
    with monkeypatch.context() as patch:
        interrupt_at(patch, 1)
        command("learn hidden.npy --searches 64 --oracle probit:0.1 --checkpoint state", status=130)
    steps = []
    how = {"oracle": "probit:0.1", "checkpoint": "state", "on_chunk": steps.append}
    cs.learn(jax.random.key(0), hidden, 64, **how)
    assert [len(step.queries) for step in steps] == [32, 64]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("embed", "--model ste", "other arguments"),
        ("learn", "--prior zipf", "other data"),
        ("learn", "--strategy gamma-ckl", "--strategy was GaussSearch"),
        ("learn", "--model probit:2", "was 1.0, and is now 2.0"),
    ],
)
def test_a_checkpoint_of_version_1_knows_its_run(command, name, change, cause):
    Path("state").mkdir()
    shutil.copy(STORED / f"checkpoint-{name}-v1.npz", "state/checkpoint.npz")
    assert cause in command(f"{COMMANDS[name]} {change} --checkpoint state", status=2).err


@pytest.mark.slow
def test_a_run_under_the_papers_ideal_point_rules_goes_on_only_under_those(command):
    for name in "ideal-point", "epmv":
        Path(name).mkdir()
        shutil.copy(STORED / f"checkpoint-{name}-v1.npz", f"{name}/checkpoint.npz")
    usual = (
        "simulate --setting ideal-point --items 20 --dim 2 --model probit:0.1 --searches 4 "
        "--budget 3 --json --checkpoint ideal-point --strategy"
    )
    refusal = command(f"{usual} gauss,mcmv", status=2).err
    assert "was gauss,mcmv, and is now gauss:far_pairs=true,mcmv:published=false" in refusal
    lines = command(f"{usual} gauss:far_pairs=false,mcmv:published=true").out.splitlines()
    assert [json.loads(line)["resumed_from"] for line in lines] == [4, 4]

    items = np.linspace(-1, 1, 12).reshape(6, 2) ** 3
    search = cs.IdealPointSearch(items, "probit:0.1", utility="epmv")
    how = {"searches": 4, "budget": 3, "checkpoint": "epmv"}
    with pytest.raises(ValueError, match="published was True, and is now False"):
        cs.simulate(jax.random.key(0), search, **how)
    assert cs.simulate(jax.random.key(0), search.replace(published=True), **how).done == 4


def test_a_checkpoint_from_other_settings_or_data_is_refused_and_kept(command):
    np.save("items.npy", items := np.random.default_rng(0).random((100, 3)))
    np.save("moved.npy", items + np.eye(100, 3) / 1000)
    usual = "--searches 200 --model probit:0.1 --checkpoint state"
    command(f"simulate items.npy {usual}")
    before = Path("state/checkpoint.npz").read_bytes()
    for arguments, cause in {
        f"simulate moved.npy {usual}": "other data",
        f"simulate items.npy {usual} --seed 1": "--seed was 0, and is now 1",
        f"simulate items.npy {usual} --searches 300": "--searches was 200, and is now 300",
        f"simulate items.npy {usual} --oracle probit:0.2": "--oracle was probit:0.1",
        f"simulate items.npy {usual} --budget 5": "--budget was not given",
        f"simulate items.npy {usual} --float64": "was float32",
        f"simulate items.npy {usual} --prior zipf": "other data",
        "embed rows.csv --checkpoint state": "comes from cs.sweep, and this is cs.embed",
    }.items():
        assert cause in command(arguments, status=2).err
    assert Path("state/checkpoint.npz").read_bytes() == before
    assert (
        json.loads(command(f"simulate items.npy {usual} --lanes 8 --json").out)["resumed_from"]
        == 200
    )

    for content in before[:-100], (STORED / "results-v1.npz").read_bytes():
        Path("state/checkpoint.npz").write_bytes(content)
        assert (
            "cannot be read as a checkpoint" in command(f"simulate items.npy {usual}", status=2).err
        )
        assert Path("state/checkpoint.npz").read_bytes() == content
    assert "is no folder" in command("simulate --checkpoint rows.csv", status=2).err


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run(command, monkeypatch):
    write, writes = checkpoints.write_archive, itertools.count()

    def fill_up(file, *contents):
        if next(writes) < 3:
            return write(file, *contents)
        file.write(b"PK half a file")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run = f"{COMMANDS['sweep']} --checkpoint state"
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_archive", fill_up)
        patch.setattr(checkpoints, "_SECONDS", 0)
        patch.setattr(checkpoints, "_MOST_SHARE_OF_TIME", np.inf)
        full = command(run)
    assert full.err.count("No space left on device. The last one is kept") == 1
    assert os.listdir("state") == ["checkpoint.npz"]
    expected, resumed = outcome(full.out), command(run)
    assert 0 < json.loads(resumed.out.splitlines()[0])["resumed_from"] < 9000
    assert_same(outcome(resumed.out), expected)


def test_a_draft_that_a_kill_has_left_is_removed(tmp_path):
    (draft := tmp_path / f".checkpoint.npz.{'a' * 32}.tmp").touch()
    (other := tmp_path / f".out.npz.{'a' * 32}.tmp").touch()
    checkpoints.write(tmp_path, {})
    assert (draft.exists(), other.exists()) == (False, True)


def wait_for_a_new(path, process):
    def stamp():
        return path.exists() and path.stat().st_mtime_ns

    before = stamp()
    while stamp() == before and process.poll() is None:
        time.sleep(0.01)


@pytest.mark.slow
def test_sigterm_saves_too(launch, finish, tmp_path):
    process = launch(f"{SIMULATE} --searches 1e12 --checkpoint state")
    for _ in range(2):
        wait_for_a_new(tmp_path / "state/checkpoint.npz", process)
    process.terminate()
    assert finish(process, 143)[1].startswith("Stopped")
    assert np.load(tmp_path / "state/checkpoint.npz")["sweep/0.0/totals/counts"].sum() > 0


LONG = {
    "simulate": "simulate --items 1000 --dim 5 --searches 4e5 --json --out out.npz",
    "embed": "embed rows.csv --dim 2 --method posterior --draws 5000 --json --out out.npz",
    "learn": "learn --items 200 --searches 8000 --json --out out.npz",
}


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", LONG)
def test_kills_at_random_moments_change_nothing(launch, finish, tmp_path, name):
    """Every other kill is aimed at the moment of a save."""
    # With the usual code generator, the rounding does not depend on the number of devices.
    launch = functools.partial(launch, **{"XLA_FLAGS": ""} if name == "simulate" else {})
    expected = outcome(finish(launch(LONG[name]))[0], tmp_path)
    rng, path = np.random.default_rng(0), tmp_path / "state/checkpoint.npz"

    def start():
        devices = str(rng.integers(1, 5) if name == "simulate" else 1)
        run = f"{LONG[name]} --checkpoint state"
        return launch(run, saves_every=0.3, JAX_NUM_CPU_DEVICES=devices)

    kills = 0
    for attempt in range(4):
        wait_for_a_new(path, process := start())
        time.sleep(rng.uniform(0, 0.5))
        drafts = set(path.parent.glob(".*"))
        while attempt % 2 and process.poll() is None and set(path.parent.glob(".*")) <= drafts:
            time.sleep(0.0005)
        process.kill()
        process.communicate()
        kills += process.returncode == -signal.SIGKILL
    assert kills > 0
    assert_same(outcome(finish(start())[0], tmp_path), expected)


@pytest.mark.slow
def test_precision_gives_compared_strategies_the_same_searches(command):
    first, second = map(json.loads, command(COMMANDS["precision"]).out.splitlines())
    assert first["searches"] == second["searches"] > 1000
    assert 0.04 < max(first["stderr_queries"], second["stderr_queries"]) < 0.05
    assert second["difference"]["mean"] == pytest.approx(
        second["mean_queries"] - first["mean_queries"]
    )
    command(COMMANDS["precision"], "--out", "kept.npz", "--plot", "kept.png")
    assert [run.mean_queries for run in cs.load("kept.npz")] == pytest.approx(
        [first["mean_queries"], second["mean_queries"]]
    )
    command(COMMANDS["precision"], "--plot", "streamed.png")
    assert Path("streamed.png").read_bytes() == Path("kept.png").read_bytes()
    for more in "--searches 10", "--item-sets 2":
        assert "omit --searches" in command(f"{COMMANDS['precision']} {more}", status=2).err
