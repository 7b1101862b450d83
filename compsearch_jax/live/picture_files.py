"""The pictures' files: those that cannot be read are left out, and the rest shrunk on request."""

import asyncio
import collections
import errno
import logging
import mmap
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image, ImageFile, UnidentifiedImageError

from compsearch_jax.files.pictures import MOST_PIXELS, Shrunk, is_drawing, open_picture, shrink
from compsearch_jax.live.items import Picture
from compsearch_jax.live.limits import FEWEST_PICTURES

# Decoding all of a large collection would take many minutes. Once this many bytes have been
# decoded, a file is judged by its header and its end, which finds those cut short or misnamed.
_DECODED_BYTES = 2**24
# A tiny file takes time too, and so does a small one with many pixels.
_LEAST_COST_BYTES, _PIXELS_A_BYTE = 2**14, 8
_END_MARKS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND"}
_SVG = "{http://www.w3.org/2000/svg}svg"
_MOST_NAMED = 20

# Pillow would refuse a phone's 200 megapixels, though a JPEG decodes at a 64th of its size.
Image.MAX_IMAGE_PIXELS = 4 * MOST_PIXELS
# Each thread holds one picture at its full size, so their number bounds the memory.
_THREADS = 2
_KEPT_BYTES = 2**27
_log = logging.getLogger(__name__)


def only_readable(pictures: Sequence[Picture]) -> list[Picture]:
    """Leave the others out, with a warning that names them."""
    faults = _faults([*dict.fromkeys(picture.path for picture in pictures)])
    for path, cause in [*faults.items()][:_MOST_NAMED]:
        warnings.warn(f"left out {str(path)!r}: {cause}", stacklevel=1)
    if len(faults) > _MOST_NAMED:
        more = len(faults) - _MOST_NAMED
        warnings.warn(f"left out {more:,} more of the files as unreadable", stacklevel=1)
    readable = [picture for picture in pictures if picture.path not in faults]
    if len(readable) < FEWEST_PICTURES:
        raise ValueError(
            f"the server needs at least {FEWEST_PICTURES} pictures, "
            f"and {len(readable)} of the {len(pictures):,} can be read"
        )
    return readable


def explain(error: Exception) -> str:
    """Why a picture could not be read."""
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged or no picture"
    if isinstance(error, ElementTree.ParseError):
        return f"it is no valid SVG ({error})"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _faults(paths: Sequence[Path]) -> dict[Path, str]:
    faults, decoded = {}, 0
    for path in paths:
        try:
            in_full, pixels = decoded < _DECODED_BYTES, 0
            if is_drawing(path):
                _check_drawing(path, in_full)
            else:
                pixels = _check_pixels(path, in_full)
            if in_full:
                decoded += max(path.stat().st_size, pixels // _PIXELS_A_BYTE, _LEAST_COST_BYTES)
        except Exception as error:  # Each of Pillow's decoders has errors of its own.
            faults[path] = explain(error)
    return faults


def _check_drawing(path: Path, in_full: bool) -> None:
    with path.open("rb") as file:
        elements = ElementTree.iterparse(file, ["start"])
        _, root = next(elements)
        if root.tag != _SVG:
            raise ValueError('browsers need it to begin <svg xmlns="http://www.w3.org/2000/svg">')
        if in_full or not _is_closed(path):
            for _ in elements:
                pass


def _is_closed(drawing: Path) -> bool:
    with _mapped(drawing) as content:
        return content[-64:].rstrip().endswith(b"</svg>")


def _check_pixels(path: Path, in_full: bool) -> int:
    """Return how many there are."""
    with open_picture(path) as image:
        if in_full or not _looks_whole(path, image):
            image.load()
        return image.width * image.height


def _looks_whole(path: Path, image: ImageFile.ImageFile) -> bool:
    with _mapped(path) as content:
        if mark := _END_MARKS.get(image.format or ""):
            # Phones append data after the end, and a thumbnail in the header has an end of its own.
            assert image.fp is not None
            return content.rfind(mark, image.fp.tell()) >= 0
        if image.format == "GIF":
            return content[-2:] == b"\0;"
        if image.format == "BMP":
            return len(content) == int.from_bytes(content[2:6], "little")
        return True  # Opening a WebP or an AVIF has checked its length.


def _mapped(path: Path) -> mmap.mmap:
    """The file's bytes, of which only those looked at are read."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _is_the_files_fault(error: Exception) -> bool:
    """The machine may instead be short of memory or of handles, which passes."""
    code = getattr(error, "errno", None)
    return code in (None, errno.EACCES) and not isinstance(error, MemoryError)


class ShrunkCache:
    """Shrinks pictures away from the thread that replies, and keeps those last asked for.

    It needs no lock, since one event loop calls it. `on_broken` gets each file that is at fault.
    """

    def __init__(self, on_broken: Callable[[Path], object]) -> None:
        self._on_broken = on_broken
        self._threads = ThreadPoolExecutor(_THREADS, "shrinking")
        self._kept: collections.OrderedDict[Path, Shrunk] = collections.OrderedDict()
        self._bytes = 0
        self._under_way: dict[Path, asyncio.Task[Shrunk | None]] = {}
        self._reported: set[Path] = set()

    async def get(self, path: Path) -> Shrunk | None:
        """None if the file cannot be read."""
        if path in self._kept:
            self._kept.move_to_end(path)
            return self._kept[path]
        if path not in self._under_way:
            self._under_way[path] = asyncio.create_task(self._make(path))
        # Others may be waiting for the same picture when this request is cancelled.
        return await asyncio.shield(self._under_way[path])

    async def _make(self, path: Path) -> Shrunk | None:
        try:
            shrunk = await asyncio.wrap_future(self._threads.submit(shrink, path))
        except Exception as error:  # Each of Pillow's decoders has errors of its own.
            if path not in self._reported:  # The page asks again every few seconds.
                self._reported.add(path)
                _log.error("Cannot show %r: %s. Replace the file.", str(path), explain(error))
            if _is_the_files_fault(error):
                self._on_broken(path)
            return None
        finally:
            del self._under_way[path]
        self._kept[path] = shrunk
        self._bytes += len(shrunk.content)
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._kept.popitem(last=False)[1].content)
        return shrunk
