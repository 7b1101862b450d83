import dataclasses
from pathlib import Path

import numpy as np
import pytest

from compsearch_jax.live.database import reading
from compsearch_jax.live.items import Picture
from compsearch_jax.live.search import embeddings
from compsearch_jax.live.search.embeddings import match


def rows(labels, ids):
    pictures = [Picture(label, label, Path("file.png")) for label in labels]
    return match(pictures, np.array(ids)).tolist()


@pytest.mark.parametrize(
    ("labels", "ids", "expected"),
    [
        (["a.jpg", "b.PNG", "v1.2.webp", "c.gif"], ["v1.2", "b", "a"], [2, 1, 0, -1]),
        (["10.jpg", "007.jpg", "000.jpg"], [0, 7, 10], [2, 1, 0]),
        (["cats/1.jpg", "dogs/1.jpg"], ["dogs/1", "cats/1"], [1, 0]),
        (["cats/a.jpg", "dogs\\b.jpg"], ["b", "a.jpg"], [1, 0]),
        (["a", "b"], ["b.png", "a.png"], [1, 0]),
        (["a.jpg", "a.png", "a"], ["a", "a.png", "a.jpg"], [2, 1, 0]),
        (["old/a.jpg", "a.jpg"], ["a"], [-1, 0]),
        (["v1.2", "a.jpg"], ["v1", "a.png"], [-1, -1]),
    ],
)
def test_an_id_goes_to_the_picture_that_it_spells_most_fully(labels, ids, expected):
    assert rows(labels, ids) == expected


@pytest.mark.parametrize("labels", [["1.jpg", "1.png"], ["cats/1.jpg", "dogs/1.jpg"]])
def test_an_id_that_fits_two_pictures_is_refused(labels):
    with pytest.raises(ValueError, match=f"'1' could be the picture '{labels[0]}' or '{labels[1]}"):
        rows(labels, [1])


def test_a_site_places_pictures_by_ids_without_a_suffix(serving, pictures, features, database):
    shown = [one._replace(id=f"{one.id}.svg") for one in pictures[:30]]
    backwards = dataclasses.replace(features, ids=features.ids[::-1], points=features.points[::-1])
    with serving(shown, given=backwards), reading(database) as db:
        points = embeddings.load(db, embeddings.newest(db).number).points
    np.testing.assert_allclose(points, features.points - features.points.mean(0), atol=1e-6)
