import dataclasses
import re

import made_up
import numpy as np
import pandas as pd
import pytest
from chromium import browser  # noqa: F401
from PIL import Image

import compsearch_jax as cs
from compsearch_jax.files.item_labels import ItemLabels
from compsearch_jax.plots.embeddings import draw
from compsearch_jax.plots.maps import colour_groups, map_crowd, with_room
from compsearch_jax.plots.report.layout import lay_out

POINTS = np.random.default_rng(0).normal(size=(12, 4))
FIT = cs.Embedding(ids=np.arange(12), points=POINTS, model=cs.STE(), method="mle")
MARKUP = '"><script>document.title="run"</script><img src=x>{{ 7*7 }}'


@pytest.fixture
def labels(tmp_path):
    Image.new("RGB", (300, 200), "red").save(tmp_path / "red.png")
    drawing = '<svg xmlns="http://www.w3.org/2000/svg"><script>top.document.title=1</script></svg>'
    (tmp_path / "drawing.svg").write_text(drawing)
    table = pd.DataFrame({"id": range(12), "name": MARKUP, "group": [MARKUP, r"$\b$"] * 6})
    table["picture"] = ["red.png", "drawing.svg", *[""] * 10]
    table.to_csv(tmp_path / "labels.csv", index=False)
    return tmp_path / "labels.csv"


def test_neighbours_are_the_nearest_in_all_dimensions():
    layout = lay_out(FIT, ItemLabels.of_ids(FIT.ids))
    expected = np.linalg.norm(POINTS[:, None] - POINTS, axis=-1).argsort(1)[:, 1:6]
    assert [[one.number for one in others] for _, others in layout.entries] == expected.tolist()
    for one in layout.maps:
        assert all(
            0 < mark.dot[0] < one.width and 0 < mark.dot[1] < one.height for mark in one.marks
        )


def test_names_that_would_overlap_give_way():
    corners = np.array([[0, 0], [5, 0.5], [30, 0], [5, 3], [9, 9]])
    assert sorted(with_room(corners, np.array([10, 10, 10, 10, 0]), 1)) == [0, 2, 3]


def test_only_a_colour_is_taken_for_one():
    assert colour_groups(["#ff8800", ""]).of_item[0] == "#ff8800"
    found = colour_groups(["#ff8800", "red;background:url(x)"])
    assert all(re.fullmatch("#[0-9a-f]{6}", colour) for colour in found.of_item)


def test_the_page_holds_its_pictures_and_no_markup_of_the_users(tmp_path, labels):
    cs.write_report(tmp_path / "r.html", FIT, labels=labels, title=MARKUP, command=MARKUP)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert not re.search("<script|<img", page)
    assert set(re.findall(r'href="(#|data:image/\w+|[^"]*)', page)) == {
        "#",
        "data:image/webp",
        "data:image/svg",
    }


def test_a_picture_that_cannot_be_read_is_named(tmp_path, labels):
    (tmp_path / "red.png").write_text("no picture")
    with pytest.warns(
        UserWarning, match="1 of the pictures are shown by their names, such as .*red.png"
    ):
        cs.write_report(tmp_path / "r.html", FIT, labels=labels)


def test_the_figure_takes_colours_and_pictures(tmp_path, labels):
    known = ItemLabels([""] * 12, [r"$\b$", "b"] * 6, [tmp_path / "red.png", *[None] * 11])
    figure = draw(FIT, "", known)
    figure.savefig(tmp_path / "f.png")
    plane = figure.axes[0]
    assert [text.get_text() for text in plane.get_legend().get_texts()] == [r"$\b$", "b"]
    assert (len(plane.artists), len(np.unique(plane.collections[0].get_facecolors(), axis=0))) == (
        1,
        2,
    )


@pytest.mark.slow
def test_a_browser_shows_the_users_text_as_it_is(browser, tmp_path, labels):  # noqa: F811
    cs.write_report(tmp_path / "r.html", FIT, labels=labels, title=MARKUP)
    page, fetched = browser.new_page(viewport={"width": 400, "height": 700}), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    assert page.title() == page.inner_text("h1") == page.inner_text("#item3 bdi") == MARKUP
    assert [url for url in fetched if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    page.close()


def test_people_far_away_are_put_at_the_edge_in_their_direction():
    fit = made_up.preferences(POINTS, [20, 0, 0, 0], 400 * np.eye(4), people=400)
    crowd, middle = map_crowd(fit), POINTS.mean(0)[:2]
    true, farthest = fit.people.points[:, :2] - middle, np.hypot(*(POINTS[:, :2] - middle).T).max()
    assert 0 < (~crowd.is_beyond).sum() < 400
    np.testing.assert_allclose(crowd.places[~crowd.is_beyond], true[~crowd.is_beyond])
    np.testing.assert_allclose(np.arctan2(*crowd.places.T), np.arctan2(*true.T))
    assert np.hypot(*np.vstack([crowd.places, crowd.outline]).T).max() < 1.5 * farthest
    assert f"farther out ({crowd.is_beyond.sum()} of 400)" in crowd.caption
    assert "farther out" in " ".join(draw(fit, "").axes[0].get_title("left").split())


def test_the_crowds_ellipse_lies_at_two_standard_deviations():
    cov = np.array([[0.04, 0.02], [0.02, 0.02]])
    outline = map_crowd(made_up.preferences(POINTS[:, :2], [0.3, 0], cov)).outline
    offsets = outline + POINTS[:, :2].mean(0) - [0.3, 0]
    np.testing.assert_allclose((offsets @ np.linalg.inv(cov) * offsets).sum(1), 4, rtol=1e-4)


@pytest.mark.parametrize("dim", [1, 4])
def test_the_page_of_preferences_has_known_and_new_people(tmp_path, dim):
    known = cs.Score(0.812, 0.01, 0.4, 0.01, 0.4, 0.01, rows=90)
    known = dataclasses.replace(known, new_people=dataclasses.replace(known, accuracy=0.634))
    fit = made_up.preferences(POINTS[:, :dim], np.zeros(dim), np.eye(dim), validation=known)
    people = dataclasses.replace(fit.people, ids=np.array([f"{MARKUP}{i}" for i in range(20)]))
    cs.write_report(tmp_path / "r.html", dataclasses.replace(fit, people=people))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert re.search(r"81\.2 ±.*new people</dt><dd><[^>]*>63\.4 ±", page, re.DOTALL)
    assert (page.count('class="person"'), page.count('<tr class="flagged"')) == (2 * 20, 1)
    assert "prefers the items nearer to them" in page
    assert not re.search("<script|<img", page)
