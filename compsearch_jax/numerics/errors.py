"""An error that knows its argument, so that each caller sees the name that they typed.

Python's callers read `weight=`, and the command's read `--weight`. This file imports no JAX.
"""

import contextlib
from collections.abc import Iterator, Mapping

_flags: list[Mapping[str, str]] = []
"""While a command runs, its flag for each argument. Threads share it, as they share a caller."""


class BadArgument(ValueError):
    """An argument that cannot be used. `argument` is its name in Python.

    The message is that name and then `cause`. The command shows its flag in place of the name.
    """

    def __init__(self, argument: str, cause: str) -> None:
        super().__init__(argument, cause)
        self.argument, self.cause = argument, cause
        self._message = f"{name_of(argument)} {cause}"

    def within(self, place: object) -> "BadArgument":
        """The same error, with a file's name or the like before its message."""
        error = BadArgument(self.argument, self.cause)
        error._message = f"{place}: {self._message}"
        return error

    def __str__(self) -> str:
        return self._message


def name_of(argument: str) -> str:
    """An argument as the subject of a sentence: `dim`, or `--dim`."""
    return _flag(argument) or argument


def option(argument: str, value: object = ...) -> str:
    """An argument as it is typed, for advice: `group="file"`, or `--group file`."""
    flag = _flag(argument)
    if flag is None:
        typed = f'"{value}"' if isinstance(value, str) else value
        return f"{argument}={'' if value is ... else typed}"
    if flag.endswith("="):  # A setting within another flag.
        return flag + ("" if value is ... else str(value).lower())
    if value is False:
        return f"--no-{flag.removeprefix('--')}"
    return flag if value is ... or value is True else f"{flag} {value}"


def has_flag(argument: str) -> bool:
    """Whether the caller is a command that has a flag for `argument`."""
    return _flag(argument) is not None


@contextlib.contextmanager
def named_errors(place: object) -> Iterator[None]:
    """Put the name of a source, if it has one, before the cause of any error."""
    try:
        yield
    except ValueError as error:
        if not place:
            raise
        if isinstance(error, BadArgument):
            raise error.within(place) from error
        raise ValueError(f"{place}: {error}") from error


@contextlib.contextmanager
def called_with(flags: Mapping[str, str]) -> Iterator[None]:
    """Within this block, messages name each argument among `flags` by its flag."""
    _flags.append(flags)
    try:
        yield
    finally:
        _flags.pop()


def _flag(argument: str) -> str | None:
    return _flags[-1].get(argument) if _flags else None
