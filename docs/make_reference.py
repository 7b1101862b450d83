"""Write reference.md from the docstrings of the public names. `make reference` runs this."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

import compsearch_jax as cs

ROOT = Path(__file__).parents[1]
TOPICS = {
    "models": "Choice models",
    "beliefs": "Beliefs",
    "search": "Strategies",
    "simulation": "Simulation",
    "embedding": "Embedding",
    "learning": "Learn2Search",
    "live": "A person's search",
    "files": "Files",
    "studies": "Studies",
}
# The library makes these, so their constructors are not part of the interface.
MADE_FOR_YOU = {"Curves", "Difference", "Embedding", "Gaussian", "Learned", "Panel", "Result"}
MADE_FOR_YOU |= {"Score", "Status", "Trace"}
INTRODUCTION = """# Reference

Every public name of `import compsearch_jax as cs`. `make reference` writes this page from the
docstrings, and their examples run as tests, with `jax`, `jnp` and `np` imported as usual.
"""


def render() -> str:
    package = griffe.load("compsearch_jax", search_paths=[ROOT], allow_inspection=False)
    public = [package[str(name)].final_target for name in package.exports]
    index, parts = ["| Topic | Names |\n| --- | --- |"], []
    for folder, topic in TOPICS.items():
        members = [one for one in public if one.path.split(".")[1] == folder]
        links = ", ".join(f"[`{one.name}`](#{one.name.lower()})" for one in members)
        index.append(f"| {topic} | {links} |")
        parts += [f"## {topic}", *(part for one in members for part in describe(one))]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(index), *parts]) + "\n"


def describe(one: Any) -> Iterator[str]:
    yield f"### {one.name}"
    value = getattr(cs, one.name)
    if one.name not in MADE_FOR_YOU:
        yield f"```python\ncs.{call(one.name, value)}\n```"
    yield from prose(one)
    rows = []
    for name, member in ({} if one.is_function else one.all_members).items():
        if name[0] != "_" and (member.docstring or member.is_function or name.isupper()):
            head = call(name, getattr(value, name)) if member.is_function else name
            rows.append(f"- `{head}`: {summary(member)}".removesuffix(": "))
    if rows:
        yield "Members:\n\n" + "\n".join(rows)


def call(name: str, function: Any) -> str:
    """The signature, without its annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def summary(one: Any) -> str:
    return " ".join(one.docstring.value.split(">>>")[0].split()) if one.docstring else ""


def prose(one: Any) -> Iterator[str]:
    text, _, example = one.docstring.value.partition(">>>")
    for section in griffe.Docstring(text).parse("google", warnings=False):
        if isinstance(section.value, str):
            yield section.value
        else:
            rows = (f"- `{row.name}`: {' '.join(row.description.split())}" for row in section.value)
            yield f"{section.kind.value.title()}:\n\n" + "\n".join(rows)
    if example:
        yield f"```pycon\n>>>{example}\n```"


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(render(), "utf-8")
