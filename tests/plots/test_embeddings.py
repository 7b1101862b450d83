import io

import numpy as np
import pytest

import compsearch_jax as cs
from compsearch_jax.plots.embeddings import draw

POINTS = np.array([[0.0, 0, -4], [0, 0, 4], [0, 1, 0], [0, -1, 0]])
IDS = np.array([r"$\nope$", "b", "c", "d"])


@pytest.mark.parametrize("with_draws", [False, True])
def test_the_plane_shows_the_widest_axes_with_labels_and_spreads(with_draws):
    std = np.tile([9, 0.5, 0.2], (4, 1))
    offsets = 3**0.5 * np.vstack([np.diag(std[0]), -np.diag(std[0])])[:, None]
    draws = POINTS + offsets if with_draws else None
    figure = draw(cs.Embedding(ids=IDS, points=POINTS, std=std, draws=draws), r"$\nope$")
    figure.savefig(io.BytesIO(), format="png")
    plane, spectrum = figure.axes
    dots, ellipses = plane.collections
    np.testing.assert_allclose(
        np.abs(dots.get_offsets()), [[4, 0], [4, 0], [0, 1], [0, 1]], atol=1e-9
    )
    np.testing.assert_allclose(
        [ellipses.get_widths(), ellipses.get_heights()], [[1] * 4, [0.4] * 4]
    )
    np.testing.assert_allclose(ellipses.get_angles() % 180, 90)
    assert {text.get_text() for text in plane.texts} == set(IDS)
    np.testing.assert_allclose(
        [bar.get_height() for bar in spectrum.patches], [0.8, 0.2, 0], atol=1e-9
    )


def test_one_dimension_is_drawn_on_a_line():
    figure = draw(cs.Embedding(ids=IDS, points=POINTS[:, 2:]), "")
    assert not figure.axes[0].collections[0].get_offsets()[:, 1].any()
