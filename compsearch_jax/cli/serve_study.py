"""Turn the options of `compsearch serve` into the design of a study."""

import urllib.parse
from pathlib import Path

from compsearch_jax.files.sources import decoded
from compsearch_jax.live.limits import MOST_INSTRUCTION_BYTES

_ONE_IN = 20
"""Of the questions are repeats by default, and as many are checks."""


def share_of_questions(given: int | None, questions: int, option: str) -> int:
    if given is not None and 4 * given > questions:
        raise ValueError(f"{option} may be a quarter of the {questions:,} --questions at most")
    return questions // _ONE_IN if given is None else given


def instructions(path: Path | None) -> str:
    if path is None:
        return ""
    if not path.is_file():
        raise ValueError(f"--instructions {path}: no such file")
    if path.stat().st_size > MOST_INSTRUCTION_BYTES:
        raise ValueError(f"--instructions {path}: it may have {MOST_INSTRUCTION_BYTES >> 10} KiB")
    try:
        text = decoded(path.read_bytes(), "plain text").strip()
    except ValueError as error:
        raise ValueError(f"--instructions {path}: {error}") from None
    if not text:
        raise ValueError(f"--instructions {path}: the file is empty")
    return text


def return_url(text: str | None) -> str | None:
    if text is None:
        return None
    parts = urllib.parse.urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise ValueError(f"--return-url must start with https:// or http://; got {text!r}")
    return text
