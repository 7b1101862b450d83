"""Judgments as experiment software logs them: codes, lists, other screens, many files."""

import json
import re

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.io
from layouts import ask

import compsearch_jax as cs
from compsearch_jax.judgments.roster import enrol

pytestmark = pytest.mark.filterwarnings("ignore:.*is read from")

SHOWN, PLACES = ask(np.random.default_rng(0), "answer")
SIDE = PLACES[:, 0]
TRIPLETS = np.where(SIDE[:, None], SHOWN[:, [0, 2, 1]], SHOWN)
TABLE = pd.DataFrame(TRIPLETS, columns=["head", "winner", "loser"])


def rows(judgments):
    return [judgments.ids[row[row >= 0]].tolist() for row in judgments.positions]


def refusal(source, **options):
    with pytest.raises(ValueError, match=r"\S") as caught:
        cs.read_judgments(source, **options)
    return str(caught.value)


@pytest.fixture
def saved(tmp_path):
    def saved(table, name="log.csv", **options):
        table = pd.DataFrame(table)
        table.to_csv(tmp_path / name, **{"index": False, "header": table.columns[0] != 0} | options)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("codes", ["0,1", "2,1", "f,j", "True,False"])
def test_codes_say_which_option_was_chosen(saved, codes):
    path = saved(pd.DataFrame(SHOWN).assign(key=np.array(codes.split(","))[SIDE]))
    assert rows(cs.read_judgments(path, kind="answer", codes=codes.upper())) == TRIPLETS.tolist()
    assert "  codes=" in refusal(path)


@pytest.mark.parametrize("first", [0, 1])
def test_codes_for_the_odd_one_are_not_taken_as_counts(saved, first):
    shown, places = ask(np.random.default_rng(1), "odd-one-out")
    path = saved(np.c_[shown, places + first])
    assert "may be a code for the option chosen" in refusal(path, kind="odd-one-out")
    found = cs.read_judgments(path, kind="odd-one-out", codes=[first, first + 1, first + 2])
    assert [row[2] for row in rows(found)] == np.take_along_axis(shown, places, 1)[:, 0].tolist()
    assert found.weights is None


def test_rows_that_choose_their_own_anchor_are_of_another_kind(saved):
    shown, places = ask(np.random.default_rng(1), "odd-one-out")
    path = saved(np.c_[shown, np.take_along_axis(shown, places, 1)])
    assert "choose their own anchor" in refusal(path, kind="answer")
    assert "repeats an option" in refusal(path)


def test_a_signed_count_gives_the_side_and_the_weight(saved):
    sizes = np.arange(len(SHOWN)) % 4
    path = saved(np.c_[SHOWN, np.where(SIDE, -sizes, sizes)])
    with pytest.warns(UserWarning, match="left out 100 rows in which the weight is 0"):
        found = cs.read_judgments(path, kind="answer", codes="sign")
    assert rows(found) == TRIPLETS[sizes > 0].tolist()
    assert found.weights.tolist() == sizes[sizes > 0].tolist()
    assert "may be a code" in refusal(path)


def test_an_unknown_code_is_left_out_and_many_are_refused(saved):
    keys = np.array(["f", "j"])[SIDE]
    keys[3] = "x"
    path = saved(pd.DataFrame(SHOWN).assign(key=keys))
    with pytest.warns(UserWarning, match=r"none of the codes \(line 4\)"):
        assert len(cs.read_judgments(path, codes="f,j")) == len(SHOWN) - 1
    assert "none of the codes" in refusal(path, codes="f,k")
    assert "a code of its own" in refusal(path, codes="f,f")


def test_a_jspsych_log(saved):
    trials = pd.DataFrame(
        {
            "screen_type": "triplet",
            "stimulus": [f"im{anchor}.png" for anchor in SHOWN[:, 0]],
            "choices": [json.dumps([f"im{item}.png" for item in row]) for row in SHOWN[:, 1:]],
            "response": SIDE.astype(object),
        }
    )
    pauses = pd.DataFrame({"screen_type": ["pause"] * len(trials), "stimulus": "<p>+</p>"})
    path = saved(pd.concat([pauses, trials]).sort_index(kind="stable"))
    right = [[f"im{item}.png" for item in row] for row in TRIPLETS]
    options = {"kind": "answer", "columns": "stimulus,choices,response", "codes": [0, 1]}
    for where in ({"screen_type": "triplet"}, "screen_type!=pause", "screen_type=TRIPLET"):
        assert rows(cs.read_judgments(path, where=where, **options)) == right
    assert "'pause', 'triplet'" in refusal(path)
    assert "holds 'pause', 'triplet'" in refusal(path, where="screen_type=trial", **options)
    assert "COLUMN=A,B" in refusal(path, where="screen_type", **options)


def test_clicks_that_name_columns_and_a_date_that_is_no_item(saved):
    shown, places = ask(np.random.default_rng(2), "ranking")
    log = pd.DataFrame(shown, columns=["ref", "s1", "s2", "s3", "s4"]).map("w{}".format)
    log["clicks"] = [str([f"s{place + 1}" for place in row]) for row in places]
    log["when"] = "2024-05-01_10h30"
    columns = "ref,s1,s2,s3,s4,clicks"
    found = cs.read_judgments(path := saved(log), kind="ranking", columns=columns)
    clicked = np.take_along_axis(shown[:, 1:], places, 1)
    assert [row[1:3] for row in rows(found)] == np.vectorize("w{}".format)(clicked).tolist()
    assert "'when' would be taken as items" in refusal(path, kind="ranking")


def test_a_participant_is_no_anchor(saved):
    people = np.repeat([f"p{number}" for number in range(20)], len(SHOWN) // 20)
    path = saved(pd.DataFrame(np.c_[people, TRIPLETS]))
    assert "column 1 would be taken as items" in refusal(path, kind="ranking")
    assert rows(cs.read_judgments(path, kind="ranking", columns="2,3,4")) == TRIPLETS.tolist()


def test_a_refusal_shows_the_columns_and_names_no_reading(saved):
    log = pd.DataFrame(SHOWN, columns=["a", "b", "c"]).assign(hit=np.arange(400), pick=SIDE)
    message = refusal(saved(log))
    assert re.search(r"'hit' +'0', '1', '2', '3', … \(400 values\)", message)
    assert not re.search(r"--(kind|columns|codes) [a-z0-9]", message)


@pytest.mark.parametrize(
    "last", [np.arange(400) + 1, np.repeat([1, 2, 3, 4], 100), np.arange(400) % 7 * 130 + 500]
)
@pytest.mark.filterwarnings("ignore:.*is not used")
def test_a_counter_a_participant_or_a_time_is_no_weight(saved, last):
    assert "looks like something else" in refusal(saved(np.c_[TRIPLETS + 1000, last]))
    assert cs.read_judgments(saved(TABLE.assign(n=last))).weights is None


def test_answers_that_would_not_be_used_are_refused_unless_the_columns_are_named(saved):
    path = saved(pd.DataFrame(SHOWN, columns=["anchor", "near", "far"]).assign(key=SIDE))
    assert "'key' may hold answers" in refusal(path)
    with pytest.warns(UserWarning, match="'key' may hold answers too"):
        assert rows(cs.read_judgments(path, columns="anchor,near,far")) == SHOWN.tolist()


def test_a_column_for_each_person(saved):
    log = pd.DataFrame(SHOWN, columns=["a", "b", "c"]).assign(ann=SIDE, bob=1.0 - SIDE)
    log.loc[1:, "bob"] = np.nan
    found = cs.read_judgments(saved(log), columns="a,b,c,ann,bob", codes="0,1")
    assert rows(found) == [*TRIPLETS[0, [[0, 1, 2], [0, 2, 1]]].tolist(), *TRIPLETS[1:].tolist()]
    roster = enrol(found, "participant")[1]
    assert (roster.ids.tolist(), roster.answers.tolist()) == (["ann", "bob"], [400, 1])


def test_votes_for_each_option(saved):
    log = pd.DataFrame([[1, 2, 3, 5, 2], [2, 3, 1, 0, 7]], columns=["ref", "x", "y", "vx", "vy"])
    found = cs.read_judgments(saved(log), columns="ref,x,y", votes=["vx", "vy"])
    assert (rows(found), found.weights.tolist()) == ([[1, 2, 3], [1, 3, 2], [2, 1, 3]], [5, 2, 7])
    assert "'-2' is no number of votes" in refusal(saved(log.assign(vy=-2)), votes="vx,vy")


@pytest.mark.parametrize(("code", "cause"), [("t", "the answer is a tie"), ("", "no answer")])
def test_ties_and_open_questions_are_counted_and_left_out(saved, code, cause):
    keys = np.where(np.arange(400) < 300, code, np.array(["f", "j"])[SIDE])
    path = saved(pd.DataFrame(SHOWN).assign(key=keys))
    with pytest.warns(UserWarning, match=f"left out 300 rows in which .*{cause}"):
        assert rows(cs.read_judgments(path, codes="f,j", ties="T")) == TRIPLETS[300:].tolist()


@pytest.mark.parametrize(
    ("names", "kind", "answer"),
    [("anchor,left,right", None, "answer"), ("item1,item2,item3", "odd-one-out", "odd")],
)
def test_questions_with_no_answers_are_refused(saved, names, kind, answer):
    asked = pd.DataFrame(SHOWN, columns=names.split(",")).assign(sampling="random")
    for table in asked, asked.assign(**{answer: ""}):
        assert "questions with no answers" in refusal(saved(table), kind=kind)


def test_a_sorted_file_is_not_judged_by_its_first_rows(saved):
    groups = np.arange(36).reshape(3, 12).tolist()
    table = [
        [a, b, c]
        for own in groups
        for a in own
        for b in own
        for c in range(36)
        if a < b and c not in own
    ]
    assert rows(cs.read_judgments(saved(table))) == table


def test_a_wide_layout_is_named(saved):
    assert "a line for each person" in refusal(saved(TRIPLETS.reshape(5, -1)))
    wide = pd.DataFrame([SHOWN[:, 0]] * 5, columns=[f"{a}-{b}-{c}" for a, b, c in SHOWN])
    assert "a column for each question" in refusal(saved(wide.loc[:, ~wide.columns.duplicated()]))


def test_full_width_digits_are_digits(saved):
    path = saved([["１", "2", "3", "１"], ["1", "２", "3", "0"]])
    assert rows(cs.read_judgments(path, codes="0,1")) == [[1, 3, 2], [1, 2, 3]]


def test_decimal_numbers_are_ids(saved):
    found = cs.read_judgments(saved(TRIPLETS / 10 + 0.05, float_format="%.2f"))
    assert rows(found) == np.vectorize("{:.2f}".format)(TRIPLETS / 10 + 0.05).tolist()


def test_two_sets_of_columns_must_agree(saved):
    both = TABLE.assign(anchor=TABLE["head"], near=TABLE["winner"], far=TABLE["loser"])
    assert rows(cs.read_judgments(saved(both))) == TRIPLETS.tolist()
    assert "could each be the near" in refusal(saved(both.assign(near=both["far"])))


def test_padding_with_zero(saved):
    table = np.c_[TRIPLETS + 1, np.zeros((len(TRIPLETS), 2), int)]
    table[0] = 1, 2, 3, 4, 5
    found = cs.read_judgments(path := saved(table), kind="ranking", ranked=1, padding=0)
    assert rows(found) == [[1, 2, 3, 4, 5], *(TRIPLETS[1:] + 1).tolist()]
    assert "  padding=" in refusal(path, kind="ranking")


@pytest.mark.parametrize("marker", ["<NA>", "n/a", "NA", ""])
def test_a_missing_marker_is_no_item(saved, marker):
    table = TABLE.map("w{}".format)
    table.iloc[5, 1] = marker
    with pytest.warns(UserWarning, match=r"an id is missing \(line 7\)"):
        assert len(cs.read_judgments(saved(table)).ids) == 24


def test_the_header_that_pandas_writes_is_no_judgment_or_is_noted(saved):
    assert len(cs.read_judgments(saved(TRIPLETS + 10, header=True))) == len(TRIPLETS)
    with pytest.warns(UserWarning, match="pandas writes such a header"):
        cs.read_judgments(saved(TRIPLETS, header=True))


def test_unknown_names_over_ids_that_recur_are_a_header(saved):
    words = TABLE.map("w{}".format).set_axis(["a", "b", "c"], axis=1)
    for index in (False, True):
        assert rows(cs.read_judgments(saved(words, index=index))) == words.to_numpy().tolist()


def test_several_files_are_one(saved):
    first, second = saved(TABLE[:150], "a.csv"), saved(TABLE[150:].iloc[:, ::-1], "b.csv", sep=";")
    found = cs.read_judgments([first, second], group="file")
    assert rows(found) == TRIPLETS.tolist()
    assert found.groups.tolist() == [str(first)] * 150 + [str(second)] * 250

    second.write_text(second.read_text() + "3;3;3\n")
    assert "line 252 of" in refusal([first, second], strict=True)
    assert "b.csv has none" in refusal([first, saved(TRIPLETS, "b.csv")])
    with pytest.warns(UserWarning, match="an id is missing|no judgment comes from") as notes:
        cs.read_judgments([first, saved(TABLE[:9].rename(columns={"loser": "other"}), "b.csv")])
    assert f"no judgment comes from {second}" in str(notes[0].message)


def test_files_are_groups_only_if_they_may_be_participants():
    parts = [TABLE[start : start + 40] for start in range(0, 400, 40)]
    assert len(set(cs.read_judgments(parts).groups)) == 10
    assert cs.read_judgments(parts[:9]).groups is None
    rounds = [part.assign(sampling=["random", "adaptive"] * 20) for part in parts]
    assert cs.read_judgments(rounds).groups is None


@pytest.mark.parametrize("answers", [SIDE == 0, 1 - 2 * SIDE], ids=["boolean", "signed"])
def test_cblearn_s_answers_beside_the_triplets(tmp_path, answers):
    np.savez(tmp_path / "set.npz", X=SHOWN, y=answers)
    scipy.io.savemat(tmp_path / "set.mat", {"X": SHOWN, "y": 1 - 2 * SIDE})
    for name in ("set.npz", "set.mat"):
        assert rows(cs.read_judgments(tmp_path / name)) == TRIPLETS.tolist()


def test_a_frame_goes_by_its_names_wherever_triplets_are_taken():
    frame, key = TABLE[["winner", "loser", "head"]], jax.random.key(0)
    assert rows(cs.Judgments(frame)) == rows(cs.read_judgments(frame)) == TRIPLETS.tolist()
    fit = cs.Embedding(
        ids=np.arange(24), points=np.arange(48.0).reshape(24, 2) ** 0.5, model=cs.Probit(1.0)
    )
    assert fit.score(frame) == fit.score(TRIPLETS)
    assert fit.log_prob(frame).tolist() == fit.log_prob(TRIPLETS).tolist()
    bounds = [cs.elbo(key, fit.points, -fit.points, one, fit.model) for one in (frame, TRIPLETS)]
    assert bounds[0] == bounds[1]
