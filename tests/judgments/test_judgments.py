import tracemalloc

import numpy as np
import pytest

import compsearch_jax as cs

GOOD = [[0, 1, 2], [1, 2, 3], [3, 0, 1], [2, 3, 0]]


def labelled(judgments):
    return np.append(judgments.ids, -1)[judgments._positions].tolist()


def test_a_large_id_allocates_nothing():
    tracemalloc.start()
    judgments = cs.Judgments([[999_999_999, 5, 70]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert judgments.ids.tolist() == [5, 70, 999_999_999]
    assert labelled(judgments) == [[999_999_999, 5, 70]]


def test_impossible_rows_are_counted_under_their_first_cause():
    rows = [*GOOD, [7, 7, 7], [0, 1, 1], [0, -1, -1]]
    with pytest.warns(UserWarning, match="left out 1 row"):
        judgments = cs.Judgments(rows, weights=np.arange(7) + 1, groups=list("abcdefg"))
    assert {cause: rows.tolist() for cause, rows in judgments.left_out.items()} == {
        "an id is missing": [6],
        "the anchor is also an option": [4],
        "an option is named twice": [5],
    }
    assert (labelled(judgments), judgments.ids.tolist()) == (GOOD, [0, 1, 2, 3])
    assert (judgments.weights.tolist(), judgments.groups.tolist()) == ([1, 2, 3, 4], list("abcd"))
    with pytest.raises(ValueError, match=r"strict.*row 4"):
        cs.Judgments(rows, strict=True)


def test_both_sides_of_a_vote_are_data_and_a_count_of_zero_is_no_fault():
    judgments = cs.Judgments([[0, 1, 2], [0, 2, 1], [1, 2, 0]], weights=[7, 3, 0], strict=True)
    assert judgments.weights.tolist() == [7, 3]


@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_data_frames_blanks_are_padding(blank):
    for ids in ([1, 2, 3.0, 4], ["a", "b", "c", "d"]):
        rows = np.array([ids, [*ids[:3], blank]], object)
        assert cs.Judgments(rows, kind="ranking").ids.tolist() == ids


def test_an_answer_becomes_a_triplet():
    assert labelled(cs.Judgments([[0, 1, 2, 2], [0, 1, 2, 1]], kind="answer")) == [
        [0, 2, 1],
        [0, 1, 2],
    ]


@pytest.mark.parametrize(
    ("kind", "picks"),
    [
        ("ranking", [[0, 1, 2, 3, 4], [0, 2, 3, 4, -1], [4, 3, 2, 1, -1], [4, 2, 1, -1, -1]]),
        ("choice", [[0, 1, 3, 4, -1], [0, 2, 3, 4, -1], [4, 3, 1, -1, -1], [4, 2, 1, -1, -1]]),
    ],
)
def test_a_row_splits_into_picks(kind, picks):
    judgments = cs.Judgments([[0, 1, 2, 3, 4], [4, 3, 2, -1, 1]], kind=kind, ranked=2)
    assert judgments._decisions()[0].tolist() == picks


@pytest.mark.parametrize("kind", ["ranking", "choice"])
def test_a_row_with_two_options_is_a_triplet(kind):
    judgments = cs.Judgments([[0, 1, 2, -1, -1], [0, 1, 2, 3, 4]], kind=kind, ranked=2, strict=True)
    assert judgments._decisions()[0][0].tolist() == [0, 1, 2, -1, -1]


def test_islands_are_found_across_blocks(monkeypatch):
    monkeypatch.setattr("compsearch_jax.judgments.table._ROWS_A_BLOCK", 2)
    rows = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11], [0, 9, 10]]
    assert cs.Judgments(rows, items=20)._islands().tolist() == [6, 3, 3]
    assert cs.Judgments([*rows, [3, 6, 0]])._islands().tolist() == [12]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "no judgments"),
        ([[0, 1]], {}, r"shape \(rows, 3\)"),
        ([[0, 1, 2], [0, 1]], {}, "pad short rows"),
        ([[0, 1, 2.5]], {}, "whole numbers or names; got 2.5"),
        (GOOD, {"items": 3}, r"judgments\[1, 2\] is 3"),
        ([[0, 1, -1]], {"items": 3}, "is -1"),
        (GOOD, {"items": [0, 1, 1]}, "distinct"),
        (GOOD, {"items": 2**40}, "items must be from"),
        (GOOD, {"kind": "odd"}, "kind must be one of"),
        (GOOD, {"ranked": 1}, "ranked applies"),
        (GOOD, {"kind": "ranking", "ranked": 3}, "from 1 to 2"),
        (GOOD, {"weights": [1, 2, -1, 1]}, "row 2: a count"),
        (GOOD, {"weights": [1, 2, np.nan, 1]}, "row 2: a count"),
        (GOOD, {"weights": [0] * 4}, "every weight"),
        (GOOD, {"groups": [1]}, "each of 4 rows"),
        ([[0, 1, 2, 9]], {"kind": "answer"}, "is the kind right"),
        ([list(range(300))], {"kind": "choice"}, "at most 256"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, options, message):
    with pytest.raises(ValueError, match=message):
        cs.Judgments(rows, **options)
