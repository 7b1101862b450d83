"""What mkdocs.yml cannot say: the README as the home page, and signatures as Python sees them."""

import inspect
import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import compsearch_jax as cs

ROOT = Path(__file__).parents[1]
# The library makes these, so their constructors are not part of the interface.
MADE_FOR_YOU = {"Curves", "Difference", "Embedding", "Gaussian", "Learned", "Panel", "Result"}
MADE_FOR_YOU |= {"Score", "Status", "Summary", "Trace"}
MADE_FOR_YOU |= {"Estimate", "Evaluation", "Forecast", "People", "Reliability"}
MADE_FOR_YOU |= {"BadArgument", "Batch", "Model", "Progress", "Runs", "Strategy"}
MADE_FOR_YOU |= {"CurveDifference", "IdealPoints", "Oracle", "Preferences"}


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the README, the changelog and the notebooks, which lie outside docs/."""
    for source, name in ("README.md", "index.md"), ("CHANGELOG.md", "CHANGELOG.md"):
        text = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        files.append(File.generated(config, f"notebooks/{path.name}", abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point links at the copied notebooks, and let `reference.md#session` lead to `Session`."""
    markdown = markdown.replace("](../notebooks/", "](notebooks/")
    directive = re.compile(r"^::: compsearch_jax\.(\w+)$", re.MULTILINE)
    return directive.sub(lambda found: f"\n[](){{#{found[1].lower()}}}\n\n{found[0]}\n", markdown)


class AsImported(griffe.Extension):
    """Take signatures from the imported objects, and fence the examples in docstrings.

    The source alone does not show the constructors that `Pytree` writes, or a default's value.
    """

    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        for name in cs.__all__:
            documented, imported = pkg[name].final_target, getattr(cs, name)
            describe(documented, imported)
            if documented.is_class:
                describe_class(documented, imported)


def describe_class(documented: griffe.Class, imported: type) -> None:
    # A field with no docstring would only repeat the signature. The values of `Status` stay.
    for owner in documented, *documented.mro():
        for name, field in owner.attributes.items():
            if name in owner.members and not field.docstring and not name.isupper():
                owner.del_member(name)
    for name, member in documented.all_members.items():
        if not name.startswith("_"):
            source = member.final_target if member.is_alias else member
            describe(source, getattr(imported, name, None))
    if "__init__" not in documented.members:
        documented.set_member("__init__", griffe.Function("__init__"))
    hidden = documented.name in MADE_FOR_YOU
    documented["__init__"].parameters = parameters(None if hidden else imported)


def describe(documented: griffe.Object, imported: object) -> None:
    if isinstance(documented, griffe.Function):
        documented.parameters = parameters(imported)
    if documented.docstring and "```pycon" not in documented.docstring.value:
        prose, prompt, example = documented.docstring.value.partition(">>>")
        if example:
            documented.docstring.value = f"{prose}```pycon\n{prompt}{example}\n```"


def parameters(imported: object) -> griffe.Parameters:
    listed = griffe.Parameters()
    if callable(imported):
        for one in inspect.signature(imported).parameters.values():
            kind = griffe.ParameterKind[one.kind.name.lower()]
            default = None if one.default is one.empty else repr(one.default)
            listed.add(griffe.Parameter(one.name, kind=kind, default=default))
    return listed
