import jax
import numpy as np
import pandas as pd
import pytest

import compsearch_jax as cs
from compsearch_jax.cli import embed_inputs

RNG = np.random.default_rng(0)
COUNT = 240
WHO = np.repeat([f"p{number}" for number in range(8)], COUNT // 8)
ORDERS = np.array([RNG.permutation(12)[:3] for _ in range(COUNT)])
BEST, NEXT, LAST = ORDERS.T
SIDE, PLACE = RNG.integers(2, size=COUNT), RNG.integers(3, size=COUNT)
PAIR = {"left": np.where(SIDE, NEXT, BEST), "right": np.where(SIDE, BEST, NEXT)}
SHOWN = np.array([np.roll(order, place) for order, place in zip(ORDERS, PLACE, strict=True)])
PLAIN = {"person": WHO, "winner": BEST, "loser": NEXT}
KIND = {"kind": "preference"}


def coded(*codes):
    return np.array(codes)[SIDE]


def numbered(name, table):
    return {f"{name}{place + 1}": column for place, column in enumerate(table.T)}


@pytest.fixture
def saved(tmp_path):
    def save(columns, name="answers.csv", **options):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return save


def assert_reads(found, rows, people=WHO):
    assert found.kind == "preference"
    assert found.ids[found.positions].tolist() == np.asarray(rows).tolist()
    assert found.people[found._people].tolist() == [*np.broadcast_to(people, len(rows))]
    assert found.groups is None


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (PLAIN, {}),
        ({"Rejected": NEXT, "rt": SIDE + 0.5, "Worker ID": WHO, "Preferred": BEST}, {}),
        ({"person": WHO, **PAIR, "answer": coded("left", "right")}, {}),
        ({"user": WHO, **PAIR, "choice": BEST}, {}),
        ({"rater": WHO, **PAIR, "response": coded(1, 2)}, {}),
        ({"person": WHO, **PAIR, "answer": coded("A", "B")}, {}),
        ({"person": WHO, **PAIR, "answer": coded(1, 0)}, {"codes": "1,0"}),
        (
            {"judge": WHO, "model_b": PAIR["right"], "model_a": PAIR["left"]}
            | {"winner": coded("a", "b")},
            {},
        ),
        ({"person": WHO, **PAIR, "winner": BEST, "loser": NEXT}, KIND),
        ({"person": WHO, "options": np.c_[*PAIR.values()].tolist(), "answer": BEST}, {}),
        ({"who": WHO, "winner": BEST, "loser": NEXT}, {"by": "who"}),
        ({"z": NEXT, "y": BEST, "who": WHO}, KIND | {"columns": "who,y,z"}),
        (
            {"who": WHO, **PAIR, "key": coded("f", "j")},
            KIND | {"columns": "1,2,3,4", "codes": "f,j"},
        ),
        (PLAIN | {"mood": SIDE}, KIND),
        (PLAIN, KIND | {"columns": "winner,loser"}),
    ],
)
def test_pairs_read_alike_in_every_layout(saved, recwarn, columns, options):
    assert_reads(cs.read_judgments(saved(columns), **options), ORDERS[:, :2])
    assert_reads(cs.read_judgments(pd.DataFrame(columns), **options), ORDERS[:, :2])
    assert not recwarn


@pytest.mark.parametrize(
    "columns",
    [
        {"person": WHO, "third": LAST, "first": BEST, "second": NEXT},
        {"person": WHO, **numbered("rank", ORDERS)},
        {"person": WHO, "ranking": ORDERS.tolist()},
        {"person": WHO, "options": SHOWN.tolist(), "response": ORDERS.tolist()},
    ],
)
def test_rankings_read_alike_in_every_layout(saved, columns):
    assert_reads(found := cs.read_judgments(saved(columns), **KIND), ORDERS)
    assert (found._ranked == 2).all()


@pytest.mark.parametrize(
    "columns",
    [
        {**numbered("option", SHOWN), "chosen": BEST},
        {**numbered("item", SHOWN), "answer": PLACE},
        {"chosen": BEST, **numbered("rejected", ORDERS[:, 1:])},
        {"chosen": BEST, "rejected": ORDERS[:, 1:].tolist()},
    ],
)
def test_one_is_chosen_of_several(saved, columns):
    found = cs.read_judgments(saved({"person": WHO} | columns), **KIND)
    rows = found.ids[found.positions]
    assert (rows[:, 0] == BEST).all()
    assert (np.sort(rows) == np.sort(ORDERS)).all()
    assert (found._ranked == 1).all()


def test_a_ranking_may_have_a_row_for_each_item(saved):
    rows = [
        ["bo", "tea", 10],
        ["al", "ham", 1],
        ["bo", "ham", 9],
        ["bo", "jam", 2],
        ["al", "tea", 2],
    ]
    long = pd.DataFrame(rows, columns=["person", "item", "rank"])
    assert cs.read_judgments(saved(long)).to_frame()[["person", "options"]].to_numpy().tolist() == [
        ["bo", ["jam", "ham", "tea"]],
        ["al", ["ham", "tea"]],
    ]
    twice = pd.concat([long.assign(trial=1), long.assign(trial=2)], ignore_index=True)
    assert len(cs.read_judgments(twice)) == 4
    with pytest.raises(ValueError, match="the rank 2 twice"):
        cs.read_judgments(twice.drop(columns="trial"))


def test_columns_go_by_their_order_without_a_header(saved):
    assert_reads(cs.read_judgments(saved(PLAIN, header=False), **KIND), ORDERS[:, :2])
    for spell in ("{}", "green tea {}", "#ff000{}"):
        rows = np.vectorize(spell.format)(ORDERS[:, :2])
        found = cs.read_judgments(saved(rows, header=False), **KIND)
        assert_reads(found, ORDERS[:, :2] if spell == "{}" else rows, "someone")
    path = saved({"person": WHO, **PAIR, "answer": BEST}, header=False)
    assert_reads(cs.read_judgments(path, **KIND), ORDERS[:, :2])


def test_ties_votes_and_weights(saved):
    answers = np.where(PLACE == 0, "same", coded("left", "right"))
    with pytest.warns(UserWarning, match="the answer is a tie"):
        found = cs.read_judgments(saved({"person": WHO, **PAIR, "answer": answers}), ties="same")
    assert_reads(found, ORDERS[PLACE > 0, :2], WHO[PLACE > 0])
    votes = pd.DataFrame({"left": ["tea"], "right": ["jam"], "yes": [7], "no": [3]})
    found = cs.read_judgments(votes, votes="yes,no", **KIND).to_frame()
    assert found.to_numpy().tolist() == [["someone", "tea", "jam", 7], ["someone", "jam", "tea", 3]]
    assert (cs.read_judgments(saved(PLAIN | {"count": PLACE + 1})).weights == PLACE + 1).all()


def test_each_person_may_have_a_column_or_a_file(saved):
    path = saved({**PAIR, "al": BEST, "bo": NEXT})
    found = cs.read_judgments(path, columns="left,right,al,bo", **KIND)
    assert_reads(found, ORDERS[:, [0, 1, 1, 0]].reshape(-1, 2), ["al", "bo"] * COUNT)
    paths = [saved({"winner": BEST, "loser": NEXT}, f"{number}.csv") for number in range(10)]
    assert len(cs.read_judgments(paths).people) == 10
    assert cs.read_judgments(paths).groups is None
    assert len(cs.read_judgments(paths[:2], by="file").people) == 2
    with pytest.warns(UserWarning, match="all files are taken as one person's"):
        assert len(cs.read_judgments(paths[:2]).people) == 1


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"who": WHO, "winner": BEST, "loser": NEXT}, KIND, "'who' may name people"),
        ({"session": WHO, **PAIR, "answer": BEST}, KIND, "'session' may name people"),
        ({"person": WHO, **PAIR, "answer": SIDE}, {}, "codes= must say"),
        ({"person": WHO, **PAIR, "answer": PLACE}, {}, "codes= must say"),
        ({"person": WHO, **PAIR}, KIND, "no column says what was preferred"),
        ({"person": WHO, **PAIR, "key": coded("f", "j")}, KIND, "what was preferred"),
        ({"person": WHO, "film": BEST, "stars": PLACE}, KIND, "unlike the other options"),
        ({"anchor": LAST, "near": BEST, "far": NEXT}, KIND, "is an anchor"),
        ({"x": LAST, "y": BEST, "z": NEXT}, KIND, "seems to hold items"),
        ({"person": ["al", "bo"], "tea": [1, 3], "jam": [2, 1], "ham": [3, 2]}, KIND, "its ranks"),
        ({"person": WHO, "x": BEST, "y": NEXT}, {}, 'kind="preference"'),
        (PLAIN | {"cue": LAST}, {}, 'kind="preference"'),
        ({"person": WHO, **numbered("item", SHOWN), "choice": BEST}, {}, "odd-one-out"),
        ({"person": WHO, "first": BEST, "second": NEXT, "y": SIDE}, KIND, "'y' may hold answers"),
        (PLAIN | {"user": SIDE}, KIND, "could each be the person"),
    ],
)
def test_a_doubtful_reading_is_refused(saved, columns, options, message):
    with pytest.raises(ValueError, match=message):
        cs.read_judgments(saved(columns), **options)


def test_naming_the_columns_pools_people_with_a_warning(saved):
    path = saved({"who": WHO, "winner": BEST, "loser": NEXT})
    with pytest.warns(UserWarning, match="'who' may name people"):
        assert_reads(cs.read_judgments(path, columns="2,3", **KIND), ORDERS[:, :2], "someone")


@pytest.mark.filterwarnings("ignore:.*is read from")
def test_a_table_with_an_anchor_stays_one_of_triplets(saved):
    assert cs.read_judgments(saved(PLAIN | {"head": LAST})).kind == "triplet"
    with pytest.warns(UserWarning, match="if column 'cue' names people"):
        assert cs.read_judgments(saved(PLAIN | {"cue": LAST}), by="person").kind == "triplet"
    assert cs.read_judgments(saved({"person": LAST, "near": BEST, "far": NEXT})).kind == "triplet"


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.filterwarnings("ignore:.*'NA' is taken as an item")
def test_awkward_labels_survive_saving(tmp_path, width):
    rows = [["=al", "NA", 'a, "b"', "é", "-x"], ["NA", "-x", "NA", None, None]]
    given = cs.Judgments([row[: 1 + width] for row in rows], ranked=[width // 2, 1], **KIND)
    for path in (tmp_path / "a.csv", tmp_path / "a.npz"):
        cs.save(path, given)
        assert cs.read_judgments(path).to_frame().equals(given.to_frame())


def test_a_dry_run_says_who_prefers_what(saved):
    path = saved({"rater": ["p1", "p2"], "first": [1, 0], "second": [0, 2], "third": [2, None]})
    text = embed_inputs.reading_for_people(embed_inputs.read_and_describe([path], KIND)[1])
    assert "people       2, from the column rater" in text
    assert text.endswith("  p1 prefers 1, then 0 to 2\n  p2 prefers 0 to 2")


def test_rows_to_test_on_are_fair_if_other_people_gave_them(saved):
    training, reading = cs.read_judgments(saved(PLAIN)), {"by": None, "strict": False}
    others = saved(PLAIN | {"person": np.char.add(WHO, "x")}, "others.csv")
    assert len(embed_inputs.test_rows(others, reading, training, training.ids, None)[0]) == COUNT
    with pytest.raises(ValueError, match="trained on these rows"):
        embed_inputs.test_rows(saved(PLAIN), reading, training, training.ids, None)


def test_what_needs_similarity_refuses_preferences():
    liked, key = cs.Judgments([[0, 1, 2]], items=3, **KIND), jax.random.key(0)
    points = np.eye(3)
    fit = cs.Embedding(ids=np.arange(3), points=points)
    calls = [
        liked.batch,
        lambda: cs.log_likelihood(points, liked, cs.GammaCKL(1)),
        lambda: cs.elbo(key, points, points, liked, cs.GammaCKL(1)),
        lambda: cs.propose(key, fit, liked, 5),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="of the kind preference"):
            call()
