"""Cartoon faces, drawn from five numbers each, for a server that is given no pictures."""

import hashlib
from pathlib import Path

import numpy as np

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.live.items import Picture

_COUNT, _FEATURES = 300, 5


def faces() -> tuple[list[Picture], Embedding]:
    """The pictures, and their features."""
    # Databases refer to these faces, so they come from a hash, which no release of NumPy changes.
    noise = hashlib.shake_128(b"compsearch faces").digest(_COUNT * _FEATURES)
    features = np.frombuffer(noise, np.uint8).reshape(_COUNT, _FEATURES) / 255
    pictures = [
        Picture(f"face-{number}", f"face {number}", Path(f"face-{number}.svg"), _draw(*row))
        for number, row in enumerate(features, 1)
    ]
    ids = np.array([picture.id for picture in pictures], np.dtypes.StringDType())
    return pictures, Embedding(ids=ids, points=features)


def _draw(colour: float, width: float, eyes: float, smile: float, hair: float) -> bytes:
    """Each argument is from 0 to 1."""
    hue, half, eye = 15 + 200 * colour, 22 + 19 * width, 2.5 + 6.5 * eyes
    tips = [
        (50 + (half * reach + extra) * np.sin(turn), 58 - (34 * reach + extra) * np.cos(turn))
        for turn, (reach, extra) in zip(
            np.linspace(-0.95, 0.95, 13), [(0.95, 0), (1, 1 + 21 * hair)] * 7, strict=False
        )
    ]
    outline = " ".join(f"{x:.1f},{y:.1f}" for x, y in tips)
    both = "".join(
        f'<circle cx="{x:.1f}" cy="52" r="{eye:.1f}" fill="#fff"/>'
        f'<circle cx="{x:.1f}" cy="52" r="{eye / 2.6:.1f}" fill="#222"/>'
        for x in (50 - 0.46 * half, 50 + 0.46 * half)
    )
    bend = 36 * smile - 18
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100" stroke="#222" '
        'stroke-width="1.4" stroke-linejoin="round" stroke-linecap="round">'
        f'<polygon points="{outline}" fill="#54392b"/>'
        f'<ellipse cx="50" cy="58" rx="{half:.1f}" ry="34" fill="hsl({hue:.0f}, 72%, 68%)"/>{both}'
        f'<path d="M38 {75 - bend / 4:.1f}q12 {bend:.1f} 24 0" fill="none" stroke-width="2.6"/>'
        "</svg>"
    ).encode()
