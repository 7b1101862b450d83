"""The small languages of the command line: lists, counts and rates."""

from collections.abc import Callable
from typing import TypeVar

from compsearch_jax.models.spec import parse_number
from compsearch_jax.sweeps.specs import parse_count as parse_count

T = TypeVar("T")


def parse_option(text: str, option: str, parse: Callable[[str], T]) -> T:
    """Parse the value of `option`, and name it in any error."""
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{option} {text}: {error}") from None


def parse_list(text: str, option: str, parse: Callable[[str], T]) -> list[T]:
    """Parse the comma-separated value of `option`."""
    return parse_option(text, option, lambda _: [parse(part.strip()) for part in text.split(",")])


def parse_rate(text: str) -> float:
    """Parse a flip rate."""
    rate = parse_number(text)
    if not 0 <= rate < 0.5:
        raise ValueError("a flip rate is at least 0 and below 0.5; write 10% as 0.1")
    return rate
