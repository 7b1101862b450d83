"""What a header says about a table of preferences."""

import re
from typing import NamedTuple

from compsearch_jax.files.cells import is_number
from compsearch_jax.files.columns import ROW_NUMBERS
from compsearch_jax.files.judgments.column_roles import names_people, roles_of
from compsearch_jax.files.judgments.other_columns import names_time
from compsearch_jax.judgments.limits import SAMPLING

ORDINALS = (
    "first",
    "second",
    "third",
    "fourth",
    "fifth",
    "sixth",
    "seventh",
    "eighth",
    "ninth",
    "tenth",
)
_THING = "(?:item|option|alt|alternative|stim|stimulus|image|img|product|model|player|candidate)"
_ID = "(?:id|name|index|idx)?"
_NAMES = {
    "winner": "winner winning won preferred chosen better best selected liked positive pos",
    "loser": "loser losing lost rejected worse worst unchosen notchosen nonpreferred notpreferred "
    "dispreferred disliked negative neg",
    "rival": r"rejected\d+ loser\d+",
    "answer": "answer winner chosen choice response selected preferred preference best pick vote",
    "options": "options choices stimuli items shown pair",
    "ranking": "ranking order ordering ranked preferences",
    "item": _THING,
    "rank": "rank ranking place",
    "question": "question task trial set round screen",
}
_SIDE = re.compile(rf"{_THING}?(left|right|[a-h]){_THING}?{_ID}|(?:{_THING}|choice)(\d+){_ID}")
_PLACE = re.compile(
    rf"(?:rank|place)(\d+)|(?:(\d+)(?:st|nd|rd|th)|({'|'.join(ORDINALS)}))(?:choice|place)?"
)


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def meanings(name: str) -> set[str]:
    """What a column called `name` may hold."""
    word = _word(name)
    found = {
        role
        for role, names in _NAMES.items()
        if re.fullmatch(f"{_THING}?(?:{names.replace(' ', '|')}){_THING}?{_ID}", word)
    }
    others = {"side": side_of(name), "place": _PLACE.fullmatch(word), "person": names_people(name)}
    return found | {role for role, is_it in others.items() if is_it}


def side_of(name: str) -> str:
    """What sets an option's column apart, as in `left_image`, `model_a` and `option2`."""
    found = _SIDE.fullmatch(_word(name))
    return (found[1] or found[2]) if found else ""


def _order_of(name: str) -> tuple[int, str]:
    place = _PLACE.fullmatch(_word(name))
    mark = (place[1] or place[2] or place[3]) if place else side_of(name)
    if mark in ORDINALS:
        return ORDINALS.index(mark) + 1, ""
    return (int(mark), "") if mark.isdecimal() else (0, mark)


def count_known(cells: list[str], asked: set[str]) -> int:
    """1 for what may be the header of preferences, in which the user names the columns `asked`."""
    if sum(1 for cell in cells if cell.strip()) < 2 or is_number(cells[1]):
        return 0
    # Items are often called A and B, or item1 and item2.
    known = [found for found in map(meanings, cells) if found]
    is_sure = any(found - {"side"} for found in known) or {"left", "right"} <= {
        *map(side_of, cells)
    }
    is_asked = asked & {cell.strip().casefold() for cell in cells}
    return int(bool(is_asked) or (is_sure and len(known) > 1))


class Layout(NamedTuple):
    options: list[int]
    answer: int | None = None
    ranked: int | None = None
    rank: int | None = None
    """If a ranking has a row for each item, the column of its places."""


def find_layout(names: list[str], free: list[int]) -> Layout | None:
    """The columns among `free` whose `names` leave no doubt about who is preferred."""

    def called(role: str) -> list[int]:
        found = [column for column in free if role in meanings(names[column])]
        return sorted(found, key=lambda column: _order_of(names[column]))

    winners, losers, answers = called("winner"), called("loser"), called("answer")
    sides, places = called("side"), called("place")
    shown = sides if len(sides) > 1 else places if len(places) > 1 else called("options")[:1]
    if len(winners) == len(losers) == 1 and len(sides) <= 2 and not called("options"):
        return Layout([*winners, *losers], ranked=1)
    if len(winners) == 1 and len(called("rival")) > 1:
        return Layout([*winners, *called("rival")], ranked=1)
    if shown and answers:
        return Layout(shown, answers[0])
    if len(places) > 1:
        return Layout(places)
    if len(called("item")) == len(called("rank")) == 1:
        return Layout(called("item"), rank=called("rank")[0])
    if len(rankings := called("ranking")) == 1:
        return Layout(shown, rankings[0]) if shown else Layout(rankings)
    return None


def is_about_the_trial(name: str) -> bool:
    """Whether a column called `name` is known to hold no items."""
    is_known = roles_of(name) & {"log", "weight", "screen"} or names_time(name)
    return bool(is_known or ROW_NUMBERS.fullmatch(name)) or name.casefold() in (SAMPLING, "group")
