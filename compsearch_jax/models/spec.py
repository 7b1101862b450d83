"""Models as text, the way that the command takes them and files hold them."""

import dataclasses
from typing import Any

from compsearch_jax.models.choice import ChoiceModel, Model
from compsearch_jax.models.distance import CKL, TSTE, GammaCKL
from compsearch_jax.models.hyperplane import SCHEMES, STE, DotProduct, Logistic, Probit
from compsearch_jax.models.oracles import DriftingOracle, UnsureOracle, is_oracle
from compsearch_jax.numerics.errors import BadArgument

DOT_PRODUCT = "dot"
"""What files and reports call the model of a sparse embedding. It is no SPEC."""

_MODELS: dict[str, Any] = {
    "probit": Probit,
    "gamma-ckl": GammaCKL,
    "ckl": CKL,
    "ste": STE,
    "tste": TSTE,
    "logistic": Logistic,
}
_HABITS: dict[str, Any] = {"unsure": UnsureOracle, "drift": DriftingOracle}


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A model as the user wrote it. If it is `bare`, its parameter is still a placeholder."""

    model: ChoiceModel
    bare: bool
    habits: dict[str, float] = dataclasses.field(default_factory=dict)
    """Of an oracle: its margin as `unsure`, and its step as `drift`."""

    @property
    def needs_calibration(self) -> bool:
        return self.bare and self.model._noise is not None


def is_spec(text: str) -> bool:
    """Whether `text` begins with the name of a built-in model."""
    return text.lower().partition(":")[0] in _MODELS


def parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def parse_model(text: str) -> ModelSpec:
    """Parse NAME[:VALUE][:SCHEME][:lapse=RATE]."""
    name, *parts = text.lower().split(":")
    if name not in _MODELS:
        raise ValueError(f"there is no model {name!r}; the models are {', '.join(_MODELS)}")
    kind = _MODELS[name]
    parameter = kind._parameter
    fields, form = ["lapse"], name
    if parameter is not None:
        fields.append(parameter)
        form += f"[:{parameter}]"
    if kind is Logistic:
        fields.append("scheme")
        form += f"[:{'|'.join(SCHEMES)}]"
    given: dict[str, Any] = {}
    for part in parts:
        field, _, value = part.rpartition("=")
        word = value.isalpha() and value not in ("nan", "inf")
        field = field or ("scheme" if kind is Logistic and word else parameter or "")
        if field in given or field not in fields:
            raise ValueError(f"{part!r} does not fit {form}[:lapse=RATE]")
        given[field] = value if field == "scheme" else parse_number(value)
    if parameter is None or parameter in given:
        return ModelSpec(kind(**given), bare=False)
    return ModelSpec(kind(1.0, **given), bare=True)


def parse_oracle(text: str) -> ModelSpec:
    """Parse a model's SPEC, with any of :unsure=MARGIN and :drift=STEP."""
    rest, habits = [], {}
    for part in text.lower().split(":"):
        habit, _, value = part.partition("=")
        if habit in _HABITS and habit not in habits:
            habits[habit] = parse_number(value)
        else:
            rest.append(part)
    spec = dataclasses.replace(parse_model(":".join(rest)), habits=habits)
    with_habits(spec.model, habits)  # It refuses a bad value.
    return spec


def with_habits(model: Any, habits: dict[str, float]) -> Any:
    for habit, kind in _HABITS.items():
        if habit in habits:
            model = kind(model, habits[habit])
    return model


def describe_oracle(oracle: Any) -> str:
    """The SPEC of a built-in oracle, which leaves out any box."""
    if isinstance(oracle, DriftingOracle):
        return f"{describe_oracle(oracle.model)}:drift={_digits(oracle.step)}"
    if isinstance(oracle, UnsureOracle):
        return f"{describe_oracle(oracle.model)}:unsure={_digits(oracle.margin)}"
    return describe_model(oracle)


def as_oracle(oracle: Any) -> Any:
    """The oracle that a SPEC names, or an object that has been seen to have an oracle's methods."""
    if isinstance(oracle, str):
        spec = parse_oracle(oracle)
        oracle = with_habits(_with_its_parameter(spec, oracle), spec.habits)
    if not is_oracle(oracle):
        raise BadArgument(
            "oracle",
            "must be a model such as CKL(), with a log_prob method, or an object with the methods "
            f"init and answer; got {oracle!r}",
        )
    return oracle


def describe_model(model: Any) -> str:
    """The SPEC that gives `model` exactly."""
    if isinstance(model, DotProduct):
        return DOT_PRODUCT
    name = next((name for name, kind in _MODELS.items() if type(model) is kind), None)
    if name is None:
        raise ValueError("only a built-in model can be stored; a .csv holds the points without it")
    parameter = model._parameter
    parts = [name, _digits(getattr(model, parameter))] if parameter else [name]
    if isinstance(model, Logistic):
        parts.append(model.scheme)
    if model.lapse is not None:
        parts.append(f"lapse={_digits(model.lapse)}")
    return ":".join(parts)


def short_model(spec: str) -> str:
    return ":".join(f"{float(p):.3g}" if p[0].isdigit() else p for p in spec.split(":"))


def _digits(value: float) -> str:
    return repr(value).removesuffix(".0")


def as_model(model: Any) -> Any:
    """The model that a SPEC with its parameter names. Anything but text stays as it is."""
    return _with_its_parameter(parse_model(model), model) if isinstance(model, str) else model


def _with_its_parameter(spec: ModelSpec, text: str) -> ChoiceModel:
    if spec.bare:
        name = text.partition(":")[0]
        raise ValueError(f"the model {text!r} needs its parameter here, as in '{name}:0.5'")
    return spec.model


def checked_model(model: Model | str) -> Model:
    """The model that a SPEC names, or an object that has been seen to have a `log_prob`."""
    found = as_model(model)
    if isinstance(found, type) or not callable(getattr(found, "log_prob", None)):
        raise ValueError(
            "model must have a log_prob method, as CKL() has, or be a SPEC such as 'probit:0.1'; "
            f"got {found!r}"
        )
    return found
