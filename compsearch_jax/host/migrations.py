"""The version of each stored format, and how an older file becomes a current one.

The readers know only the current versions. The server's own files are migrated in `live/`.
"""

from typing import Any

from compsearch_jax.host.archives import check_version
from compsearch_jax.host.identity import Arguments, describe
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.models.spec import is_spec, parse_model, parse_oracle
from compsearch_jax.numerics.bundle import Bundle, digest, nested, parts

CHECKPOINT = "compsearch-checkpoint"
EMBEDDING = "compsearch-embedding"
JUDGMENTS = "compsearch-judgments"
RESULTS = "compsearch-results"
ROUND = "compsearch-round"
SUMMARIES = "compsearch-summaries"
_VERSIONS = {CHECKPOINT: 2, EMBEDDING: 3, JUDGMENTS: 3, RESULTS: 1, ROUND: 1, SUMMARIES: 1}

Header = dict[str, Any]

_FITS = {"fit": "embed", "folds": "cross_validate", "reliability": "measure_reliability"}
_LEARNING_RUN = ("key", "the number of items", "dim", "method", "options", "budget")
_LEARNING_STRATEGIES = {
    "gauss": "GaussSearch",
    "gamma-ckl": "GammaCKLSearch",
    "informed": "InformedSearch",
    "robust": "RobustSearch",
}


def header_of(kind: str) -> Header:
    """How a new file of the format `kind` begins."""
    return {"format": kind, "version": _VERSIONS[kind]}


def upgrade(header: Header) -> Header:
    """The header as this release would have written it. One from a later release is refused.

    Later versions of embeddings and judgments otherwise only add what a file may lack.
    """
    kind = header["format"]
    if header["version"] not in range(1, _VERSIONS[kind]):
        check_version(header["version"], _VERSIONS[kind])
    if kind == EMBEDDING:
        header = _with_form(header)
    if kind == RESULTS and "runs" in header:
        stored = header.get("arguments", [None] * len(header["runs"]))
        arguments = [
            own or _printed_arguments(run["settings"])
            for own, run in zip(stored, header["runs"], strict=True)
        ]
        header = header | {"arguments": arguments}
    return header | header_of(kind)


def upgrade_checkpoint(header: Header, state: Bundle) -> Bundle:
    """The `state` of each call under the call's name, with its `arguments`.

    In version 1 a folder held one call or command, and a command kept its flags in the header.
    """
    upgrade(header)
    if header["version"] > 1 or not state:
        return state
    settings = dict(header["settings"])
    command = settings.pop("the command")
    if command == "simulate":
        flags = {"--oracle-items": None, "--claims": None} | settings
        named = {flag.removeprefix("--").replace("-", "_"): value for flag, value in flags.items()}
        return nested("sweep", state | {"arguments": named})
    if command == "embed":  # Each fit has a fingerprint of all its arguments.
        named = {"key": [0, settings["--seed"]], "method": settings["--method"]}
        calls: Bundle = {}
        for part, own in parts(state).items():
            calls |= nested(_FITS[part], own | {"arguments": named})
        return calls
    call = command.removeprefix("cs.")
    if call != "learn":
        (own,) = parts(state).values()
        return nested(call, own | {"arguments": state["arguments"]})
    state = state | {name: _with_form(state[name]) for name in ("learned", "fit")}
    run = dict(zip(_LEARNING_RUN, state.pop("run"), strict=True))
    if command == "learn":
        state["arguments"] = run | _learning_arguments(settings)
    return nested(call, state)


def unrecorded_rules(ours: Arguments, theirs: Arguments) -> Arguments:
    """A stored run that does not record these arguments followed the papers' own rules."""
    rules: Arguments = {}
    if "search" in theirs and ours.get("search.far_pairs"):
        rules["search.far_pairs"] = False
    if "search" in theirs and "search.in_cube" in ours:
        rules["search.in_cube"] = True
    if theirs.get("search.utility") in ("mcmv", "epmv") and theirs.get("search.balance") is None:
        rules["search.published"] = True
    return rules


def learning_data(theirs: Arguments, hidden: Any, prior: Any, start: Any) -> Arguments:
    """These three as one digest, if `theirs` are from a checkpoint that knows them only so."""
    if "data" not in theirs:
        return {}
    data = digest(hidden, prior)
    return {"data": data if start is None else digest(data, start)}


def _with_form(embedding: Header) -> Header:
    """A file without a form has at most the kind that the command printed."""
    mode = embedding["mode"] and _with_form(embedding["mode"])
    return {"form": form_of(embedding["settings"].get("kind"))} | embedding | {"mode": mode}


def _printed_arguments(settings: dict[str, Any]) -> Arguments:
    """What a resume can be held to, where a file has only the line that the command printed."""
    specs = {"search.model": settings.get("model"), "oracle": settings.get("oracle")}
    models = {name: spec for name, spec in specs.items() if spec and is_spec(spec)}
    return describe(**{name: parse_oracle(spec).model for name, spec in models.items()})


def _learning_arguments(flags: dict[str, Any]) -> Arguments:
    model, oracle = parse_model(flags["--model"]), parse_model(flags["--oracle"])
    arguments = describe(model=model.model, fit_noise=model.bare, oracle=oracle.model)
    arguments["strategy"] = _LEARNING_STRATEGIES[flags["--strategy"]]
    arguments["refits"] = flags["--refits"] and sorted(set(flags["--refits"]))
    return arguments | {name: flags[name] for name in ("data", "the type of float")}
