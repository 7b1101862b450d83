"""The small languages of the command line: lists, and the SPECs of models and strategies."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from compsearch_jax.models.choice import ChoiceModel
from compsearch_jax.models.distance import CKL, TSTE, GammaCKL
from compsearch_jax.models.hyperplane import SCHEMES, STE, Logistic, Probit

T = TypeVar("T")

# Each model's class, and its numeric parameter.
_MODELS: dict[str, tuple[Any, str | None]] = {
    "probit": (Probit, "sigma"),
    "gamma-ckl": (GammaCKL, "gamma"),
    "ckl": (CKL, None),
    "ste": (STE, None),
    "tste": (TSTE, "alpha"),
    "logistic": (Logistic, "k"),
}
_GAUSS_SETTINGS: dict[str, dict[str, Any]] = {
    "options": {"2": 2, "4": 4},
    "repeat": {"true": True, "false": False},
}


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A model as the user wrote it. If it is `bare`, its parameter is still a placeholder."""

    model: ChoiceModel
    bare: bool

    @property
    def needs_calibration(self) -> bool:
        return self.bare and self.model._noise is not None


def parse_option(text: str, option: str, parse: Callable[[str], T]) -> T:
    """Parse the value of `option`, and name it in any error."""
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{option} {text}: {error}") from None


def parse_list(text: str, option: str, parse: Callable[[str], T]) -> list[T]:
    """Parse the comma-separated value of `option`."""
    return parse_option(text, option, lambda _: [parse(part.strip()) for part in text.split(",")])


def parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def parse_count(text: str) -> int:
    """Parse a positive whole number, which may be written as 1e6."""
    value = parse_number(text)
    if not value.is_integer() or value < 1:
        raise ValueError(f"{text!r} is not a positive whole number; write a thousand as 1000")
    return int(value)


def parse_rate(text: str) -> float:
    """Parse a flip rate."""
    rate = parse_number(text)
    if not 0 <= rate < 0.5:
        raise ValueError("a flip rate is at least 0 and below 0.5; write 10% as 0.1")
    return rate


def parse_model(text: str) -> ModelSpec:
    """Parse NAME[:VALUE][:SCHEME][:lapse=RATE]."""
    name, *parts = text.lower().split(":")
    if name not in _MODELS:
        raise ValueError(f"there is no model {name!r}; the models are {', '.join(_MODELS)}")
    kind, parameter = _MODELS[name]
    given: dict[str, Any] = {}
    for part in parts:
        field, _, value = part.rpartition("=")
        word = value.isalpha() and value not in ("nan", "inf")
        field = field or ("scheme" if kind is Logistic and word else parameter or "")
        if field in given or field not in (parameter, "lapse", *["scheme"] * (kind is Logistic)):
            form = name + f"[:{parameter}]" * bool(parameter)
            form += f"[:{'|'.join(SCHEMES)}]" * (kind is Logistic)
            raise ValueError(f"{part!r} does not fit {form}[:lapse=RATE]")
        given[field] = value if field == "scheme" else parse_number(value)
    if parameter is None or parameter in given:
        return ModelSpec(kind(**given), bare=False)
    return ModelSpec(kind(1.0, **given), bare=True)


def describe_model(model: Any) -> str:
    """The SPEC that gives `model` exactly."""
    name, parameter = next((n, p) for n, (kind, p) in _MODELS.items() if type(model) is kind)
    parts = [name, _digits(getattr(model, parameter))] if parameter else [name]
    if isinstance(model, Logistic):
        parts.append(model.scheme)
    if model.lapse is not None:
        parts.append(f"lapse={_digits(model.lapse)}")
    return ":".join(parts)


def parse_strategy(text: str) -> dict[str, Any]:
    """Parse gauss[:key=value...] into arguments of `GaussSearch`."""
    name, *parts = text.lower().split(":")
    if name != "gauss":
        raise ValueError(f"there is no strategy {name!r}; the strategies are: gauss")
    settings = {}
    for part in parts:
        key, _, value = part.partition("=")
        if value not in _GAUSS_SETTINGS.get(key, ()):
            known = (f"{key}={'|'.join(values)}" for key, values in _GAUSS_SETTINGS.items())
            raise ValueError(f"gauss takes {' and '.join(known)}, not {part!r}")
        settings[key] = _GAUSS_SETTINGS[key][value]
    return settings


def describe_strategy(settings: dict[str, Any]) -> str:
    """The SPEC that gives `settings`."""
    return ":".join(["gauss", *(f"{key}={value}".lower() for key, value in settings.items())])


def _digits(value: float) -> str:
    return repr(value).removesuffix(".0")
