"""The report as its readers meet it, on a phone and on a desktop."""

import dataclasses
import itertools
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from chromium import browser  # noqa: F401
from PIL import Image
from playwright.sync_api import expect

import compsearch_jax as cs
from compsearch_jax.embedding.objectives.participants import Traits
from compsearch_jax.embedding.scores import ByPerson
from compsearch_jax.judgments.roster import Roster
from compsearch_jax.plots.report.conclusion import conclude

NAMES = ["tulip", "bottle with popping cork", *(f"flower {number}" for number in range(28))]
FILES = np.array([f"{name}.png" for name in NAMES], np.dtypes.StringDType())
POINTS = np.random.default_rng(0).normal(size=(30, 3)) * [1, 0.4, 0.1]
POINTS[1:4] = POINTS[0]
SCORE = cs.Score(0.812, 0.01, 0.4, 0.01, 0.4, 0.01, rows=90)
WHO = [f"5f8a9c2e4b7d1a0012-{name}" for name in ("brief", "careful", "slips", "guesses")]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1366, "height": 650}}
BOXES = "all => all.map(one => one.getBoundingClientRect().toJSON())"
# How many lines each word of an element takes.
LINES_OF_WORDS = """all => all.flatMap(one => [...one.textContent.matchAll(/\\S+/g)].map(word => {
    const range = new Range();
    range.setStart(one.firstChild, word.index);
    range.setEnd(one.firstChild, word.index + word[0].length);
    return range.getClientRects().length;
}))"""


def made_up_fit():
    """The one with six answers is careful, and has only the prior's lapse, which is high."""
    ids, answers = np.array(WHO), np.array([6, 200, 200, 200])
    checks = np.array([0, 5, 5, 5]), np.array([0, 5, 4, 5]), np.zeros(4)
    roster = Roster("participant", ids, answers, np.ones(4), *checks)
    mean, std = np.zeros((5, 4)), np.zeros((5, 4))
    mean[:4, -1], std[0, -1] = [-1.0, -4.0, -4.0, 2.0], 2.0
    held = ByPerson(ids, answers // 5, np.array([1, 0.85, 0.83, 0.5]))
    people = cs.People(roster, Traits(mean, std), held, np.array([-0.5, -40, -40, 9]))
    return cs.Embedding(
        ids=FILES, points=POINTS, model=cs.STE(), method="mle", people=people, validation=SCORE
    )


def made_up_judgments():
    """Twenty questions with votes of 9 to 1, three attention checks and one impossible row."""
    rows = [[i, i + 1, i + 2] for i in range(20)] * 9 + [[i, i + 2, i + 1] for i in range(20)]
    rows = np.random.default_rng(0).permutation(rows).tolist() + [[0, 0, 1]] * 3 + [[0, 1, 1]]
    with warnings.catch_warnings(action="ignore"):
        return cs.Judgments(FILES[rows])


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, fit = tmp_path_factory.mktemp("reports"), made_up_fit()
    for file in FILES:
        Image.new("RGB", (30, 20), "red").save(folder / file)
    words = pd.DataFrame({"id": FILES.tolist(), "name": NAMES})
    cs.write_report(folder / "pictures.html", fit, labels=folder, judgments=made_up_judgments())
    cs.write_report(folder / "words.html", fit, labels=words)
    many = cs.Embedding(ids=np.arange(400), points=np.random.default_rng(0).normal(size=(400, 2)))
    cs.write_report(folder / "many.html", many)
    return folder


@pytest.fixture
def visit(browser, reports):  # noqa: F811
    pages = []

    def visit(name, device):
        pages.append(browser.new_page(**device))
        pages[-1].goto((reports / f"{name}.html").as_uri())
        return pages[-1]

    yield visit
    for page in pages:
        page.close()


def test_it_opens_with_the_conclusion_in_plain_words(visit):
    page = visit("pictures", DESKTOP)
    opening = " ".join(page.inner_text("#conclusion").split())
    for words in (
        "which of two items is more like a third",
        "judged alike lie near each other",
        "200 judgments. 3 more rows were attention checks",
        "1 more row was left out, in which an option is named twice",
        "50% right by chance 81% right by this fit",
        f"{cs.noise_ceiling(made_up_judgments()).value:.0%} the ceiling",
        f"{WHO[3]}: looks random {WHO[2]}: failed 1 of 5 checks",
    ):
        assert words in opening
    assert not re.search("mle|nll|brief", opening)
    assert page.locator("#conclusion").bounding_box()["y"] < 100
    assert "A lower nll is better" in page.inner_text("body")


@pytest.mark.parametrize("name", ["pictures", "words"])
@pytest.mark.parametrize("device", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_every_item_is_on_the_map_and_none_lies_on_another(visit, name, device):
    page = visit(name, device)
    boxes = page.locator(".mark:not(.as-dot):visible").evaluate_all(BOXES)
    assert len(boxes) == 30
    assert min(box["height"] for box in boxes) >= 20
    for one, other in itertools.combinations(boxes, 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
        assert min(across, down) < 0.5
    is_legible = """all => all.every(one =>
        parseFloat(getComputedStyle(one).fontSize) >= 12 && one.scrollWidth <= one.clientWidth)"""
    assert page.locator(".as-name > bdi:visible").evaluate_all(is_legible)
    assert page.evaluate("document.documentElement.scrollWidth") <= device["viewport"]["width"]


def test_a_tap_names_an_item_and_the_list_finds_it(visit):
    page = visit("pictures", PHONE)
    for number in 1, int(POINTS[:, 0].argmax()):
        page.tap("h1")
        page.tap(f"#narrow{number}")
        (tip,) = page.locator(".tip:visible").evaluate_all(BOXES)
        assert 0 <= tip["left"] < tip["right"] <= 390
        assert NAMES[number] in page.inner_text(".tip:visible")
    page.tap(".tip:visible a")
    expect(page.locator(f"#item{number}")).to_be_in_viewport()
    page.tap("#item0 a:visible")
    expect(page.locator("#narrow0 .tip")).to_be_in_viewport()
    assert page.inner_text(".tip:visible bdi") == "tulip"


def test_dots_are_explained_and_named_by_the_pointer(visit):
    page = visit("many", DESKTOP)
    dots = page.locator(".as-dot:visible")
    assert f"{dots.count()} of the items are only dots, since there is no room" in " ".join(
        page.inner_text("p.wide").split()
    )
    dots.last.hover()
    assert page.inner_text(".tip:visible bdi") == dots.last.get_attribute("id").removeprefix("wide")


def test_on_a_phone_words_and_figures_stay_whole_and_the_accuracy_in_sight(visit):
    page = visit("pictures", PHONE)
    assert set(page.locator(".entry bdi").evaluate_all(LINES_OF_WORDS)) == {1}
    assert page.locator("dd").first.bounding_box()["height"] < 50
    assert max(box["right"] for box in page.locator(".accuracy").evaluate_all(BOXES)) < 374


def test_the_doubtful_come_first_and_the_weights_have_their_reference(visit):
    page = visit("words", DESKTOP)
    assert page.locator("tbody th bdi").all_inner_texts() == WHO[::-1]
    assert page.locator(".checks.warning").all_inner_texts() == ["4 of 5"]
    # Everybody's weights are 1, so the bars end at the line.
    *bars, line = page.locator(".weights").first.locator("path").evaluate_all(BOXES)
    assert [bar["top"] for bar in bars] == pytest.approx([line["top"]] * 3, abs=1)


@pytest.mark.parametrize(
    ("accuracy", "verdict"),
    [(0.51, "not predict"), (0.7, "It falls short"), (0.86, "too uncertain"), (0.9, "reaches")],
)
def test_the_verdict_follows_the_figures(accuracy, verdict):
    reliable = cs.Reliability(cs.Estimate(0.9, 0.85, 0.95), 20, None, None)
    score = dataclasses.replace(SCORE, accuracy=accuracy)
    assert verdict in conclude(made_up_fit(), score, reliable, None).verdict


@pytest.mark.parametrize("marked", [2, 3])
def test_checks_that_a_study_has_marked_are_counted_once(browser, tmp_path, marked):  # noqa: F811
    rows = [[i, i + 1, i + 2] for i in range(20)] + [[0, 0, 1]] * 3
    frame = pd.DataFrame(FILES[rows].tolist(), columns=["anchor", "near", "far"])
    frame["sampling"] = ["random"] * (len(rows) - marked) + ["check"] * marked
    with warnings.catch_warnings(action="ignore"):
        judgments = cs.read_judgments(frame)
    cs.write_report(report := tmp_path / "report.html", made_up_fit(), judgments=judgments)
    with browser.new_page() as page:
        page.goto(report.as_uri())
        expect(page.locator("#conclusion")).to_contain_text(
            "3 more rows were attention checks, which are no judgments. No other row was left out."
        )
