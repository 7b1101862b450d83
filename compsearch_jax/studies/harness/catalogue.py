"""Find the studies. Listing them runs none of their code, and loads no JAX."""

import inspect
from pathlib import Path


def built_in() -> dict[str, Path]:
    """The file of each study, by name."""
    paths = sorted(Path(__file__).parents[1].glob("[!_]*.py"))
    return {path.stem.replace("_", "-"): path for path in paths}


def locate(name: str) -> tuple[str, Path]:
    """The name and the file of a built-in study, or of the user's own .py file."""
    if name.lower().endswith(".py"):
        if not (path := Path(name)).is_file():
            raise ValueError(f"{name}: no such file")
        return path.stem, path
    studies, spelt = built_in(), name.lower().replace("_", "-")
    if spelt not in studies:
        raise ValueError(f"there is no study {name!r}; the studies are: {', '.join(studies)}")
    return spelt, studies[spelt]


def title_of(path: Path) -> str:
    """The first line of the file's docstring."""
    # Before Python 3.11.8, `ast.parse` fails if the garbage collector runs a finalizer that parses.
    code = compile(path.read_bytes(), path, "exec", optimize=0)
    docstring = inspect.cleandoc(code.co_consts[0]) if code.co_names[:1] == ("__doc__",) else ""
    return docstring.partition("\n")[0].removesuffix(".")
