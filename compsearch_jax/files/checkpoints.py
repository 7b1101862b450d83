"""A run's state on disk. `docs/files.md` specifies the format."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.files.arrays import check_version, decoding, read_header, write_archive
from compsearch_jax.files.atomic import check_folder, remove_drafts, replacing
from compsearch_jax.numerics.bundle import Bundle
from compsearch_jax.numerics.resuming import check_same

FORMAT, _VERSION = "compsearch-checkpoint", 1
NAME = "checkpoint.npz"


def read(folder: Path, settings: dict[str, Any]) -> Bundle:
    """The state in `folder`, which must come from the same `settings`. Empty if there is none."""
    check_folder(folder)
    if not (path := folder / NAME).exists():
        return {}
    try:
        with decoding("a checkpoint"):
            header = read_header(path)
            if header.get("format") != FORMAT:
                raise ValueError("compsearch did not write it as one")
            check_version(header["version"], _VERSION)
            with np.load(path, allow_pickle=False) as archive:
                state = {name: archive[name] for name in archive if name != "header"}
        # A setting that only one side knows counts as not given on the other.
        unset = dict.fromkeys(settings | header["settings"])
        check_same("it", unset | json.loads(json.dumps(settings)), unset | header["settings"])
    except ValueError as error:
        raise refusal(folder, str(error)) from error
    return state | header["values"]


def refusal(folder: Path, cause: str) -> ValueError:
    return ValueError(f"{folder / NAME}: {cause}. It is left as it is; name another folder")


def write(folder: Path, settings: dict[str, Any], state: Bundle) -> None:
    """`state` holds arrays, and values that JSON can hold."""
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in state.items() if name not in arrays}
    header = {"format": FORMAT, "version": _VERSION, "settings": settings, "values": values}
    folder.mkdir(parents=True, exist_ok=True)
    remove_drafts(folder / NAME)
    with replacing(folder / NAME) as file:
        write_archive(file, header, arrays)
