import itertools

import numpy as np
import pytest

import compsearch_jax as cs
from compsearch_jax.analysis.ceiling import repeated_votes
from compsearch_jax.judgments.questions import asked_in, question_keys, row_keys
from compsearch_jax.judgments.splits import join_copies, units
from compsearch_jax.judgments.training_rows import SeenRows


def liked(rows, **options):
    return cs.Judgments(rows, kind="preference", **options)


def all_pairs_twice(people, items, flips):
    """Everybody prefers the lower id, but for a share of `flips`."""
    pairs = 2 * [*itertools.combinations(range(items), 2)]
    rows = np.array([(person, *pair) for person in range(people) for pair in pairs])
    flipped = np.random.default_rng(0).random(len(rows)) < flips
    rows[flipped] = rows[flipped][:, [0, 2, 1]]
    return rows


def test_people_and_items_have_labels_of_their_own():
    found = liked([["bo", 10, 9], ["al", 9, 2]])
    assert (found.ids.tolist(), found.people.tolist()) == ([2, 9, 10], ["al", "bo"])
    assert found.to_frame().to_numpy().tolist() == [["bo", 10, 9], ["al", 9, 2]]
    assert found.groups is None
    assert found[1:].people.tolist() == ["al", "bo"]
    numbered = liked([[1, 1, 0], [70, 0, 1]], items=3, strict=True)
    assert (numbered.ids.tolist(), numbered.people.tolist()) == ([0, 1, 2], [1, 70])
    assert liked([[3, 4], [4, 5]]).people.tolist() == ["someone"]
    with pytest.raises(ValueError, match=r"judgments\[0, 2\] is 5"):
        liked([[9, 1, 5]], items=3)


def test_impossible_rows_go_and_take_their_people_with_them():
    rows = [[0, 1, 2]] * 3 + [[5, 1, 1], [-1, 1, 2], [6, 3, -1]]
    with pytest.warns(UserWarning, match="left out"):
        found = liked(rows)
    assert {cause: rows.tolist() for cause, rows in found.left_out.items()} == {
        "an item is named twice": [3],
        "the person is missing": [4],
        "an id is missing": [5],
    }
    assert (found.people.tolist(), found.ids.tolist()) == ([0], [1, 2])


@pytest.mark.parametrize(
    ("ranked", "picks", "sources"),
    [(None, [[2, 0, 1], [0, 1, -1], [1, 0, -1]], [0, 0, 1]), (1, [[2, 0, 1], [1, 0, -1]], [0, 1])],
)
def test_a_ranking_is_a_pick_from_what_is_left_at_each_place(ranked, picks, sources):
    found = liked([[7, 2, 0, 1], [8, 1, 0, -1]], ranked=ranked)._decisions()
    assert [part.tolist() for part in found] == [picks, sources]


def test_a_question_belongs_to_its_person():
    found = liked([[0, 1, 2], [0, 2, 1], [1, 1, 2], [2, 0, 1], [1, 0, 2]], weights=[1, 2, 3, 4, 5])
    assert len(set(question_keys(found))) == units(found)[1] == 4
    assert len(set(row_keys(liked([[0, 1, 2], [1, 1, 2], [1, 1, 2]])))) == 2


def test_keys_follow_a_persons_label_and_not_their_position():
    training, held = liked([[5, 0, 1], [7, 0, 1]]), liked([["7", 0, 1], ["x", 0, 1]])
    assert asked_in(training, held).tolist() == [True, False]
    assert SeenRows.of(training).share_in(held) == 0.5


def test_people_who_agree_are_no_copies_but_a_doubled_table_is():
    rows = all_pairs_twice(6, 10, 0)[np.tile(np.arange(90) < 45, 6)]
    assert join_copies(liked(rows))[1] == 0
    assert join_copies(liked(rows := all_pairs_twice(6, 10, 0.15)))[1] == 0
    assert join_copies(liked(np.vstack([rows, rows])))[1] == len(rows)


def test_the_noise_ceiling_comes_from_a_persons_own_repeats():
    rows = all_pairs_twice(20, 12, 0.1)
    opposed = rows[:, 0] % 2 == 1
    rows[opposed] = rows[opposed][:, [0, 2, 1]]
    ceiling = cs.noise_ceiling(liked(rows))
    assert 0.75 < ceiling.low < 0.9 < ceiling.high
    assert cs.noise_ceiling(liked(rows[np.tile(np.arange(132) < 66, 20)])) is None
    rankings = liked([[0, 0, 1, 2], [0, 1, 0, 2], [1, 0, 1, 2]])
    assert sorted(repeated_votes(rankings).tolist()) == [[1, 1], [2, 0], [2, 0]]
