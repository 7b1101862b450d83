"""A picture for a page: small, upright, in sRGB, and with nothing but its pixels."""

import contextlib
import io
import math
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, ImageSequence

from compsearch_jax.host.archives import decoding

MOST_PIXELS = 64_000_000
"""Of a picture as it is decoded, which for a large JPEG is at a fraction of its size."""
LONGEST_SIDE = 640
"""In pixels, of a picture as the server sends it, to be shown at 256 CSS pixels or fewer."""

# A file's content decides, whatever its suffix, and Pillow's other readers stay out of it.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP")
_MOST_LOSSLESS_BYTES = 2**17
_MOST_ANIMATED_PIXELS = 2**24
_MOST_DRAWING_BYTES = 2**18
_QUALITY = 88
_SCREEN_GAMMA = 2.2


class Shrunk(NamedTuple):
    content: bytes
    media_type: str


def is_drawing(path: Path) -> bool:
    """Whether the file is an SVG, which has no pixels to shrink."""
    return path.suffix.lower() == ".svg"


def open_picture(path: Path) -> ImageFile.ImageFile:
    """Read the header, and refuse a picture that would take too much memory to decode."""
    image = Image.open(path, formats=_FORMATS)
    image.draft(None, _fitted(image.size, LONGEST_SIDE))
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise ValueError(f"it has more than {MOST_PIXELS:,} pixels")
    return image


def shrink(path: Path) -> Shrunk:
    with open_picture(path) as image:
        # The further frames of a camera's JPEG (MPO) are previews and depth maps.
        is_photo = image.format in ("JPEG", "MPO")
        if not is_photo and getattr(image, "is_animated", False):
            return _animation(image)
        still = _frame(image, LONGEST_SIDE)
    if not is_photo and len((exact := _encoded(still, "PNG")).content) <= _MOST_LOSSLESS_BYTES:
        return exact
    if still.mode == "RGBA":
        return _encoded(still, "WEBP", quality=_QUALITY)
    return _encoded(still, "JPEG", quality=_QUALITY, subsampling="4:4:4")


def thumbnail(path: Path, side: int) -> Shrunk:
    """A still that is small enough to be written into a page."""
    if path.exists() and not path.is_file():
        raise ValueError("it is no file")
    if is_drawing(path):
        if path.stat().st_size > _MOST_DRAWING_BYTES:
            raise ValueError(f"a drawing may have at most {_MOST_DRAWING_BYTES >> 10} KiB")
        return Shrunk(path.read_bytes(), "image/svg+xml")
    with decoding("a picture"), open_picture(path) as image:
        return _encoded(_frame(image, side), "WEBP", quality=_QUALITY)


def _animation(image: Image.Image) -> Shrunk:
    """All frames are in memory at once, so those of a long animation are smaller."""
    side = math.isqrt(_MOST_ANIMATED_PIXELS // getattr(image, "n_frames", 1))
    frames, durations = [], []
    for frame in ImageSequence.Iterator(image):
        frames.append(_frame(frame, min(side, LONGEST_SIDE)))
        durations.append(round(frame.info.get("duration", 0)))
    return _encoded(
        frames[0],
        "WEBP",
        save_all=True,
        append_images=frames[1:],
        duration=durations,
        loop=image.info.get("loop", 1 if image.format == "GIF" else 0),
        quality=_QUALITY,
    )


def _frame(image: Image.Image, side: int) -> Image.Image:
    """In RGB or RGBA, and with no metadata."""
    image.load()
    small = _with_plain_bands(image).resize(
        _fitted(image.size, side), Image.Resampling.LANCZOS, reducing_gap=3
    )
    colours = _in_srgb(small, image.info.get("icc_profile"), _gamma(image))
    if small.mode in ("LA", "RGBA"):
        colours.putalpha(small.getchannel("A"))
    # A new image, since Pillow hands comments and profiles on from one to the next.
    bare = Image.frombytes(colours.mode, colours.size, colours.tobytes())
    bare.getexif()[ExifTags.Base.Orientation] = _orientation(image)
    return ImageOps.exif_transpose(bare)


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = min(side / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _with_plain_bands(image: Image.Image) -> Image.Image:
    """Eight bits a band, and no palette or colour key, so that pixels can be averaged."""
    if image.mode.startswith("I"):  # Pillow's own conversion would clip 16 bits to white.
        levels = np.asarray(image)
        grey = Image.fromarray((levels >> 8).astype(np.uint8))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(levels != image.info["transparency"]))
        return grey
    if image.mode == "CMYK":
        return image
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def _in_srgb(image: Image.Image, profile: bytes | None, gamma: float | None) -> Image.Image:
    """The colours without the transparency. Browsers too ignore a profile that is broken."""
    colours = image.convert(image.mode.removesuffix("A"))
    if profile:
        with contextlib.suppress(ImageCms.PyCMSError, OSError):
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(source, srgb, colours.mode, "RGB").apply(colours)
    colours = colours.convert("RGB")
    if gamma:
        power = 1 / (gamma * _SCREEN_GAMMA)
        return colours.point(lambda level: round(255 * (level / 255) ** power))
    return colours


def _gamma(image: Image.Image) -> float | None:
    """Of a PNG that gives one in place of a profile."""
    return None if "srgb" in image.info else image.info.get("gamma")


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Damaged EXIF leaves the pixels good.
        return 1


def _encoded(image: Image.Image, kind: str, **settings: object) -> Shrunk:
    image.save(file := io.BytesIO(), kind, **settings)
    return Shrunk(file.getvalue(), f"image/{kind.lower()}")
