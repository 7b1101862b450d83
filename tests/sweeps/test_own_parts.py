"""A user's strategies, models and oracles in a sweep, and its table and figure."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import special

import compsearch_jax as cs
from compsearch_jax.cli.main import main
from compsearch_jax.plots.searches import draw

KEY = jax.random.key(0)
SOURCE = """
from typing import NamedTuple
import jax, jax.numpy as jnp, compsearch_jax as cs

class Sampling(NamedTuple):
    items: jax.Array
    model: object
    heat: float = 1.0

    def init(self, key, budget=None):
        return jnp.zeros(len(self.items))

    def ask(self, key, log_mass):
        ids = jax.lax.top_k(log_mass + self.heat * jax.random.gumbel(key, log_mass.shape), 2)[1]
        return cs.Query(ids, self.items[ids])

    def tell(self, key, log_mass, query, choice):
        log_mass = cs.bayes_update(log_mass, self.items, query.points, choice, self.model)
        return log_mass.at[query.ids].set(-jnp.inf)

    def estimate(self, log_mass):
        return self.items[log_mass.argmax()]

class Soft(NamedTuple):
    slope: float

    def log_prob(self, anchor, near, far):
        return jax.nn.log_sigmoid(self.slope * ((far - anchor) ** 2 - (near - anchor) ** 2).sum())

class Sloppy(NamedTuple):
    odds: float

    def init(self, key, target):
        return target

    def answer(self, key, target, query):
        best = jnp.square(query.points - target).sum(1).argmin()
        errs = jax.random.bernoulli(key, self.odds / (1 + self.odds))
        return jnp.where(errs, 1 - best, best), target
"""
mine = type(sys)("mine")
exec(SOURCE, vars(mine))
ITEMS = np.random.default_rng(0).random((40, 2)) + 3


@pytest.fixture(scope="module")
def runs():
    strategies = ["random", ("a_b & 5% |$x$|", mine.Sampling)]
    models = ["probit:0.05", "probit:0.2"]
    return cs.sweep(KEY, items=ITEMS, strategy=strategies, model=models, searches=200, budget=15)


def test_ones_own_strategy_runs_as_in_simulate_and_is_paired(runs):
    search = mine.Sampling(jax.numpy.asarray(ITEMS), cs.Probit(0.2))
    expected = cs.simulate(KEY, search, searches=200, budget=15)
    np.testing.assert_array_equal(runs[3].queries, expected.queries)
    frame = runs.to_frame()
    assert frame["difference_mean"][3] == pytest.approx((runs[3].queries - runs[2].queries).mean())
    assert frame["quantiles_0.5"].tolist() == [one["0.5"] for one in frame["quantiles"]]


def test_numbers_that_keep_the_shapes_share_a_program(runs, compilations):
    def heated(heat):
        return "heated", lambda items, model: mine.Sampling(items, model, heat)

    found = cs.sweep(
        KEY,
        items=ITEMS,
        strategy=[heated(0.1), heated(9.0)],
        model="probit:0.1",
        searches=200,
        budget=15,
    )
    assert found.to_frame()["strategy"].tolist() == ["heated 1", "heated 2"]
    assert (compilations, found[1].settings["difference"]["low"] > 0) == ([], True)


@pytest.mark.slow
def test_ones_own_model_and_oracle_are_calibrated():
    how = {"items": ITEMS, "flip_rate": 0.2, "searches": 8, "strategy": mine.Sampling, "budget": 2}
    (run,) = cs.sweep(KEY, model=mine.Soft, oracle=("sloppy", mine.Sloppy), **how)
    slope, odds = (float(run.settings[name].partition("=")[2]) for name in ("model", "oracle"))
    assert odds / (1 + odds) == pytest.approx(0.2, abs=4 * 0.4 / 2**9)  # Of 2¹⁸ answers.
    squares = np.square(ITEMS[:, None] - ITEMS).sum(2)
    a, b, c = np.indices((40,) * 3).reshape(3, -1)
    gaps = np.abs(squares[a, b] - squares[a, c])[(a != b) & (b != c) & (a != c)]
    assert special.expit(-slope * gaps).mean() == pytest.approx(0.2, abs=0.002)


def test_a_checkpoint_knows_a_part_that_changed_under_its_name(runs, tmp_path):
    def run(heat):
        strategy = "mine", lambda items, model: mine.Sampling(items, model, heat)
        how = {"model": "probit:0.1", "searches": 200, "budget": 15, "checkpoint": tmp_path}
        return cs.sweep(KEY, items=ITEMS, strategy=strategy, **how)[0].settings["resumed_from"]

    assert (run(1.0), run(1.0)) == (0, 200)
    with pytest.raises(ValueError, match=r"heat was 1\.0, and is now 2\.0"):
        run(2.0)


@pytest.mark.slow
def test_the_command_imports_parts_and_fits_the_growth(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my_parts.py").write_text(SOURCE)
    arguments = (
        "simulate --items 20,40 --dim 2 --strategy my_parts:Sampling:heat=0.5 --searches 200"
    )
    arguments += " --oracle my_parts:Sloppy:0.1 --growth log --table t.md --out r.npz --json"
    with pytest.raises(SystemExit, match="0"):
        main(arguments.split())
    del sys.modules["my_parts"]
    small, large, growth = map(json.loads, capsys.readouterr().out.splitlines())
    assert growth["value"] == pytest.approx(large["mean_queries"] - small["mean_queries"])
    assert small["model"].startswith("probit:")
    assert cs.load("r.npz").growth(law="log")["high"][0] == pytest.approx(growth["high"])
    assert "my_parts" not in sys.modules  # A file's text is never imported.
    assert r"my\_parts:Sampling:heat=0.5" in Path("t.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"strategy": "absent_module:Mine"}, "cannot be imported: No module named"),
        ({"strategy": ("mine", lambda: 0)}, r"mine must be a function .* \(items, model\)"),
        ({"strategy": mine.Sampling, "options": 4}, "Sampling shows pairs only"),
        (
            {"strategy": lambda items, model: mine.Sampling(items[:5], model)},
            "the sweep's 1,000 items",
        ),
        ({"model": mine.Sloppy}, "Sloppy must be a choice model"),
        ({"model": "probit:0.1:drift=1"}, "does not fit probit"),
        ({"oracle": "probit:unsure=2"}, "margin must be between 0 and 1"),
    ],
)
def test_a_part_that_cannot_serve_is_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        cs.sweep(KEY, **given)


def test_a_table_has_intervals_and_keeps_names_as_text(runs, tmp_path):
    for suffix in "tex", "md":
        cs.write_table(tmp_path / f"table.{suffix}", runs)
    latex, markdown = ((tmp_path / f"table.{s}").read_text("utf-8") for s in ("tex", "md"))
    assert r"a\_b \& 5\% " in latex
    assert r"a\_b \& 5% \|\$x\$\|" in markdown
    mean, reach = runs[2].mean_queries, 1.972 * runs[2].stderr_queries  # t with 199 degrees.
    assert f"≥ {mean:.2f} [{mean - reach:.2f}, {mean + reach:.2f}]" in markdown
    assert rf"$\geq {mean:.2f}\;[{mean - reach:.2f}, " in latex
    with pytest.raises(ValueError, match=r"must end in one of \.tex, \.md"):
        cs.write_table(tmp_path / "table.txt", runs)


def patterns(axes):
    lines = [line for line in axes.lines if not line.get_label().startswith("_")]
    return [(line.get_linestyle(), line.get_marker()) for line in lines]


def test_lines_differ_in_grey_and_figures_are_saved_as_vectors(runs, tmp_path):
    assert len(set(patterns(draw(runs).axes[0]))) == 4
    cs.write_figure(tmp_path / "figure.svg", runs)
    assert b"<svg" in (tmp_path / "figure.svg").read_bytes()

    study = cs.Study("mine")
    panel = study.panel("Noise", "x", "y")
    for sigma in 0.1, 0.2:
        panel.line(f"gauss, σ = {sigma}", np.arange(30), np.arange(30) * sigma)
    assert len(set(patterns(panel.axes))) == 2
    (run,) = study.sweep(
        "Own", items=ITEMS, strategy=mine.Sampling, model="probit:0.1", searches=200, budget=15
    )
    numbers, record, figure, latex, _ = study.save(tmp_path, figure="pdf")
    assert figure.read_bytes().startswith(b"%PDF")
    assert json.loads(record.read_bytes())["settings"]["Own"][0]["strategy"] == "Sampling"
    assert str(run.mean_queries) in numbers.read_text("utf-8")
    assert "Sampling" in latex.read_text("utf-8")
