"""A user's strategy, model or oracle in a sweep: given with a name, or as module:name."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from compsearch_jax.models.spec import parse_number


class Named(NamedTuple):
    """What a table calls a part, and the part or a function that makes it."""

    name: str
    value: Any


def is_pair(given: object) -> bool:
    """Whether `given` is (name, part), and not two SPECs."""
    if type(given) is not tuple or len(given) != 2:
        return False
    return (
        isinstance(given[0], str) and not isinstance(given[1], str) and type(given[1]) is not tuple
    )


def named(given: Any) -> Named:
    """A pair has its name. Anything else is called as its class or function is."""
    if is_pair(given):
        return Named(*given)
    source = getattr(given, "func", given) if isinstance(given, functools.partial) else given
    return Named(getattr(source, "__name__", type(source).__name__), given)


def distinct(names: Sequence[str]) -> list[str]:
    """Number those that are alike, as the objects of one class are."""
    return [
        f"{name} {names[: place + 1].count(name)}" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def is_import(text: str) -> bool:
    """Whether `text` has the form module:name, with any settings after further colons."""
    module, name, *_ = [*text.split(":"), ""]
    return all(word.isidentifier() for word in [*module.split("."), *name.split(".")])


def imported(text: str) -> Named:
    """From module:name, and any arguments for it after further colons, as VALUE or key=VALUE."""
    module, name, *settings = text.split(":")
    try:
        value = pkgutil.resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot be imported: {error}") from error
    if not settings:
        return Named(text, value)
    first, keywords = [], {}
    for setting in settings:
        key, _, written = setting.rpartition("=")
        if key:
            keywords[key] = _value(written)
        else:
            first.append(_value(written))
    try:
        inspect.signature(value).bind_partial(*first, **keywords)
    except TypeError as error:
        raise ValueError(f"{name} does not take these settings: {error}") from None
    return Named(text, functools.partial(value, *first, **keywords))


def lacking(function: Callable[..., Any]) -> list[str]:
    """The arguments that a call of `function` must still be given."""
    return [
        name
        for name, one in inspect.signature(function).parameters.items()
        if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]


def _value(written: str) -> Any:
    """A whole number is a constant of the compiled program, and any other number is traced."""
    if written.lower() in ("true", "false"):
        return written.lower() == "true"
    if written.removeprefix("-").isdecimal():
        return int(written)
    return written if written.isidentifier() else parse_number(written)
