"""The values within a SPEC, and errors that say which argument holds it."""

from collections.abc import Callable
from typing import TypeVar

from compsearch_jax.models.spec import parse_number
from compsearch_jax.numerics.errors import BadArgument

T = TypeVar("T")


def parse_argument(name: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise BadArgument(name, f"{text}: {error}") from None


def parse_count(text: str) -> int:
    """Parse a positive whole number, which may be written as 1e6."""
    value = parse_number(text)
    if not value.is_integer() or value < 1:
        raise ValueError(f"{text!r} is not a positive whole number; write a thousand as 1000")
    return int(value)


def parse_switch(text: str) -> bool:
    """Parse true or false."""
    if text not in ("true", "false"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text == "true"


def parse_list(name: str, text: str, parse: Callable[[str], T]) -> list[T]:
    """Parse the comma-separated value of an argument."""
    return parse_argument(name, text, lambda _: [parse(part.strip()) for part in text.split(",")])


def parse_rate(text: str) -> float:
    """Parse a flip rate."""
    rate = parse_number(text)
    if not 0 <= rate < 0.5:
        raise ValueError("a flip rate is at least 0 and below 0.5; write 10% as 0.1")
    return rate
