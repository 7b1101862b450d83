import json

import jax
import numpy as np
import pandas as pd
import pytest
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.cli.main import main
from compsearch_jax.files.features import Features
from compsearch_jax.models.spec import parse_model
from compsearch_jax.sweeps import settings
from compsearch_jax.sweeps.conditions import Calibrator
from compsearch_jax.sweeps.items import as_features, in_order_of
from compsearch_jax.sweeps.strategies import parse_strategy

KEY, ITEMS = jax.random.key(3), uniform_items(60, 3)
SEEN, ORDER = 20 * ITEMS[:, :2], np.random.default_rng(0).permutation(60)
OURS = pd.DataFrame(ITEMS, [f"thing {i}" for i in range(60)], [*"xyz"])
THEIRS = pd.DataFrame(SEEN, OURS.index, [*"uv"]).iloc[ORDER]
USUAL = "--normalize --strategy random --model probit:0.1 --oracle probit:2 --searches 200 --seed 3"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OURS.to_csv("ours.csv", index_label="name")
    THEIRS.to_csv("theirs.csv", index_label="name")

    def command(arguments, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main(["simulate", *arguments.split()])
        return capsys.readouterr()

    return command


@pytest.mark.filterwarnings("ignore:.*is taken as the ids")
def test_the_command_and_the_sweep_give_the_searches_of_simulate(command):
    unit = ITEMS / np.linalg.norm(ITEMS, axis=1, keepdims=True)
    how = {"searches": 200, "oracle": "probit:2"}
    expected = cs.simulate(KEY, cs.RandomSearch(unit, "probit:0.1"), items=SEEN, claims=True, **how)
    arguments = f"ours.csv --oracle-items theirs.csv {USUAL}"
    line = json.loads(command(f"{arguments} --json --out runs.npz").out)
    assert (line["dim"], line["oracle_dim"], line["normalize"]) == (3, 2, True)
    assert line["claims"] == pytest.approx(
        expected.claims.over(4, 24) | {"best": 10, "first": 4, "last": 24}, rel=0.01
    )
    how |= {"strategy": "random", "model": "probit:0.1", "normalize": True}
    for (run,) in (
        cs.load("runs.npz"),
        cs.sweep(KEY, items=OURS, oracle_items=THEIRS, **how),
        cs.sweep(KEY, items="ours.csv", oracle_items="theirs.csv", **how),
    ):
        assert np.mean(run.queries != expected.queries) <= 0.01  # The scaling may round otherwise.
    table = command(arguments).out
    assert f"{line['claims']['held']:.3f} ± " in table
    assert "oracle probit:2, items 60, dim 3, oracle dim 2" in table


def test_a_checkpoint_refuses_other_oracle_items_but_not_another_order(command):
    arguments = f"ours.csv {USUAL} --checkpoint state --json"
    command(f"{arguments} --oracle-items theirs.csv")
    THEIRS[::-1].to_csv("reversed.csv", index_label="name")
    assert (
        json.loads(command(f"{arguments} --oracle-items reversed.csv").out)["resumed_from"] == 200
    )
    (THEIRS + np.eye(60, 2)).to_csv("moved.csv", index_label="name")
    for other in "--oracle-items moved.csv", "--claims":
        assert "other --oracle-items" in command(f"{arguments} {other}", 2).err


def test_the_oracles_file_has_reading_options_of_its_own(command):
    OURS.reset_index(drop=True).assign(sku=3 * np.arange(60)).to_csv("ours.csv", index=False)
    theirs = THEIRS.assign(sku=3 * ORDER, colour="red")
    theirs.to_csv("theirs.csv", index=False)
    arguments = f"ours.csv --id-column sku --oracle-items theirs.csv {USUAL} --json"
    assert "pass the column to --oracle-read drop=" in command(arguments, 2).err
    output = command(f"{arguments} --oracle-read drop=colour")
    assert (json.loads(output.out)["oracle_dim"], output.err) == (2, "")


def matched(items, oracle):
    return in_order_of(as_features(items), as_features(oracle))


def test_rows_are_matched_by_id_or_else_in_order():
    np.testing.assert_array_equal(matched(OURS, THEIRS), SEEN)
    np.testing.assert_array_equal(matched(ITEMS, SEEN), SEEN)
    accents = OURS.rename({"thing 7": "caf\u00e9"}), THEIRS.rename({"thing 7": "cafe\u0301"})
    np.testing.assert_array_equal(matched(*accents), SEEN)
    np.testing.assert_array_equal(matched(ITEMS, pd.DataFrame(SEEN).iloc[ORDER]), SEEN)
    np.testing.assert_array_equal(matched(pd.DataFrame(ITEMS).iloc[ORDER], SEEN), SEEN[ORDER])
    with pytest.warns(UserWarning, match="so 10 of its 60 rows went unused"):
        np.testing.assert_array_equal(matched(OURS[10:], THEIRS), SEEN[10:])
    with pytest.warns(UserWarning, match="oracle_items has none, so the rows are matched in"):
        np.testing.assert_array_equal(matched(OURS, SEEN), SEEN)


@pytest.mark.parametrize(
    ("oracle", "cause"),
    [
        (THEIRS.drop("thing 7"), "lacks 1 of the 60 items, such as 'thing 7'"),
        (THEIRS.rename({"thing 7": "Thing 7"}), "it has 'Thing 7', which no item is called"),
        (pd.concat([THEIRS, THEIRS.loc[["thing 7"]]]), "has the id 'thing 7' 2 times"),
        (Features(SEEN[1:]), "59 rows for 60 items"),
    ],
)
def test_rows_that_cannot_be_matched_are_refused(oracle, cause):
    with pytest.raises(ValueError, match=cause):
        matched(OURS, oracle)


@pytest.mark.parametrize(
    ("model", "oracle", "sigmas"),
    [
        (None, "probit:2", (0.1, 2)),
        ("probit:0.1", None, (0.1, 2)),
        ("probit:0.5", "probit:2", (0.5, 2)),
    ],
)
def test_a_noise_level_is_carried_over_to_the_scale_of_the_other_features(model, oracle, sigmas):
    specs = [[text and parse_model(text)] for text in (model, oracle)]
    strategies = [parse_strategy(settings.ITEMS, "informed")]
    (found,) = Calibrator(ITEMS, 3, 0).conditions(strategies, *specs, [0.1], 20 * ITEMS)
    assert (found.model.value.sigma, found.oracle.value.sigma) == pytest.approx(sigmas, rel=1e-3)


def test_robust_is_told_no_noise_level():
    strategies, spec = [parse_strategy(settings.ITEMS, "robust")], parse_model("probit:2")
    (found,) = Calibrator(ITEMS, 3, 0).conditions(strategies, [spec], [spec], [0.1], SEEN)
    search = found.strategy.build(ITEMS, found.model, None, options=8)
    assert (type(search), search.model, search.options) == (cs.RobustSearch, None, 8)


def test_the_flip_rate_holds_on_each_sides_own_features():
    strategies = [parse_strategy(settings.ITEMS, "gauss")]
    (found,) = Calibrator(ITEMS, 3, 0).conditions(strategies, [None], [None], [0.2], SEEN)
    for model, items in (found.model.value, ITEMS), (found.oracle.value, SEEN):
        assert model.flip_rate(KEY, items) == pytest.approx(0.2, abs=4 * 0.25 / 2**8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--oracle-items theirs.csv", "--oracle-items needs ITEMS"),
        ("--normalize", "need ITEMS"),
        ("ours.csv --normalize --fit-cube", "would undo --fit-cube"),
        ("ours.csv --oracle-items absent.csv", "absent.csv: no such file"),
        ("ours.csv --oracle-items theirs.csv --out theirs.csv", "overwrite the oracle's items"),
        ("ours.csv --oracle-items theirs.csv --setting ideal-point", "needs --setting items"),
        ("ours.csv --oracle-items theirs.csv --stop budget --curves --json", "omit --oracle-items"),
        ("ours.csv --oracle-items theirs.csv --oracle-read sku", "KEY is one of drop,"),
        ("ours.csv --oracle-read drop=u", "needs --oracle-items"),
        ("ours.csv --claims --stop top", "--claims cannot be judged under --stop top"),
        ("--claims --setting continuous", "--claims needs --setting items"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(command, arguments, cause):
    output = command(arguments, 2)
    assert (output.out, cause in output.err) == ("", True), output.err
