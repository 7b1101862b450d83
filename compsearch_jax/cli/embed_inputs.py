"""What `compsearch embed` reads, as arguments of the library and as `--dry-run` shows it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.embedding.limits import METHODS, MOST_DIM
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.features import ReadOptions, numbers_if_all
from compsearch_jax.files.judgments.reader import read
from compsearch_jax.files.read_items import embedding_header, read_features
from compsearch_jax.files.save_and_load import load
from compsearch_jax.judgments.features import identify_rows
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.preferences import ONE_PERSON
from compsearch_jax.judgments.roster import has_column
from compsearch_jax.judgments.screening import count_left_out
from compsearch_jax.judgments.splits import only_random
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.judgments.training_rows import SeenRows
from compsearch_jax.models.spec import parse_model
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.errors import named_errors
from compsearch_jax.sweeps.specs import parse_argument, parse_count

_EXAMPLES = 5


def fit_options(dim: str | None, model: str | None, method: str) -> dict[str, Any]:
    """Check these before a long file is read."""
    if method not in METHODS:
        raise ValueError(f"--method must be one of {', '.join(METHODS)}; got {method!r}")
    options: dict[str, Any] = {"method": method, "dim": dim and dim.lower()}
    if dim is not None and options["dim"] != "auto":
        options["dim"] = check_count("dim", parse_argument("dim", dim, parse_count), MOST_DIM)
    if model is not None:
        spec = parse_argument("model", model, parse_model)
        options |= {"model": spec.model, "fit_noise": spec.bare}
    return options


def features_for(
    judgments: Judgments, path: Path, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and the features of the items in `path`, which must include all those judged."""
    advice, judged = "give it a column called id", judgments.ids
    ids, values = _matched(judgments, path, options, None, advice)
    if (missing := judged[locate(judged, ids) < 0]).size:
        raise ValueError(
            f"{path}: there are no features for {len(missing):,} of the items judged, "
            f"such as {quoted(str(missing[0]))}"
        )
    return ids, values


def any_embedding(
    judgments: Judgments, path: Path, options: ReadOptions, first_id: int | None
) -> Embedding:
    """What a command saved, or any table of features."""
    with named_errors(path):
        header = embedding_header(path)
    if header is not None:
        return load(path)
    advice = "pass --first-id, or give it a column called id"
    ids, values = _matched(judgments, path, options, first_id, advice)
    return Embedding(ids=ids, points=values)


def _matched(
    judgments: Judgments, path: Path, options: ReadOptions, first_id: int | None, advice: str
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and the features of a table's rows."""
    table, judged = read_features(path, options), judgments.ids
    for note in table.notes:
        warnings.warn(note, stacklevel=1)
    ids, values, are_names = table.labels, table.values, judged.dtype.kind == "T"
    if ids is not None and not are_names:
        ids = numbers_if_all(ids)
    if options.id_column is None and first_id is None:
        with named_errors(path):
            return identify_rows(
                values, table.names, ids, judgments, advice, may_count_from_one=True
            )
    return (np.arange(len(values)) + (first_id or 0) if ids is None else ids), values


def earlier_embedding(path: Path, option: str = "--start") -> Embedding:
    if not isinstance(found := load(path), Embedding):
        raise ValueError(f"{option} {path} holds searches or judgments, not an embedding")
    return found


def test_rows(
    path: Path,
    reading: dict[str, Any],
    training: Judgments,
    items: np.ndarray,
    earlier: Embedding | None,
) -> tuple[Judgments, int]:
    """The rows of `path` that no fit has seen and whose items will all have a place, and how many
    others there are."""
    held = only_random(read(path, **reading | {"time": None}).judgments)
    if held.people is not None and training.people is not None:
        if held.people.tolist() == [ONE_PERSON] != training.people.tolist():
            warnings.warn(
                f"{path}: it names no people, so it is taken as a new one's", stacklevel=1
            )
    elif (by := reading["by"]) is not None and not has_column(held, by):
        warnings.warn(
            f"{path}: there is no column {by!r}, so its answers are predicted from the group",
            stacklevel=1,
        )
    if held._form != training._form:
        raise ValueError(f"{path}: its kind is {held.kind}, and the training rows' {training.kind}")
    is_new = np.append(locate(held.ids, items) < 0, False)
    unknown = is_new[held._positions].any(1)
    if unknown.any():
        cause = (
            f"{path}: {unknown.sum():,} of {len(held):,} rows name an item that is not in the "
            f"training data, such as {quoted(str(held.ids[is_new[:-1]][0]))}"
        )
        if reading["strict"] or unknown.mean() > 0.5:
            raise ValueError(cause)
        warnings.warn(f"{cause}, and are left out", stacklevel=1)
    fair = held[~unknown]
    with named_errors(path):
        fair = fair[SeenRows.of(training._among(items)).fair_rows(fair._among(items), "the fit")]
        if earlier is not None:
            fair = fair[earlier._unseen(fair, "the earlier fit")]
    return fair, len(held) - len(fair)


def read_and_describe(
    paths: list[Path], options: dict[str, Any]
) -> tuple[Judgments, dict[str, Any]]:
    judgments, sheet, roles, _ = read(paths, **options)

    def name(column: int | None) -> str | None:
        return None if column is None else sheet.columns.spell(column)

    first = judgments[:_EXAMPLES]
    checks, causes = count_left_out(judgments.left_out)
    line = {
        "items": len(judgments.ids),
        "judgments": len(judgments),
        "kind": judgments.kind,
        "checks": checks,
        "left_out": sum(causes.values()),
        "left_out_by_cause": causes,
        "columns": [*map(name, roles.ids)],
        "answer": name(roles.answer),
        "weight": name(roles.weight),
        "weighted": judgments.weights is not None,
        "grouped": judgments.groups is not None,
        "random": None if judgments.random is None else int(judgments.random.sum()),
        "first_rows": [judgments.ids[row[row >= 0]].tolist() for row in first.positions],
        "first_picked": (
            np.ones(len(first), int) if first._ranked is None else first._ranked
        ).tolist(),
    }
    if judgments.people is not None:
        line["people"] = len(judgments.people)
        line["person"] = "file" if roles.files_are_people else name(roles.person)
        line["first_people"] = judgments.people[first._people].tolist()
    return judgments, line


def reading_for_people(line: dict[str, Any]) -> str:
    rows = {"judgments": f"{line['judgments']:,} of kind {line['kind']}"}
    rows["items"] = f"{line['items']:,}, from the columns {', '.join(line['columns'])}"
    if "people" in line:
        source = f"from the column {line['person']}" if line["person"] else "with no column"
        source = "one for each file" if line["person"] == "file" else source
        rows["people"] = f"{line['people']:,}, {source}"
    rows["answer"] = f"column {line['answer']}" if line["answer"] else "the order of those columns"
    if line["weighted"]:
        rows["weights"] = f"column {line['weight'] or line['answer']}"
    if line["random"] is not None:
        rows["random"] = f"{line['random']:,} rows, which alone may be held out"
    if line["checks"]:
        rows["checks"] = f"{line['checks']:,} attention checks, which are not fitted"
    if line["left_out"]:
        causes = line["left_out_by_cause"].items()
        rows["left out"] = "; ".join(f"{count:,} in which {cause}" for cause, count in causes)
    table = [f"{name:<12} {text}" for name, text in rows.items()]
    first = line["first_rows"]
    if "people" in line:
        first = [[who, *row] for who, row in zip(line["first_people"], first, strict=True)]
    examples = zip(first, line["first_picked"], strict=True)
    sentences = [f"  {_in_words(line['kind'], *example)}" for example in examples]
    return "\n".join([*table, "", "The first rows are read as:", *sentences])


def _in_words(kind: str, row: list[Any], picked: int) -> str:
    first, *others = (quoted(label) if isinstance(label, str) else str(label) for label in row)
    if kind == "odd-one-out":
        return f"{others[1]} is the odd one beside {first} and {others[0]}"
    if kind == "most-central":
        return f"{first} is the most central beside {others[0]} and {others[1]}"
    if kind == "preference":
        who = row[0] if str(row[0]).isalnum() else first
        return f"{who} prefers {', then '.join(others[:picked])} to {', '.join(others[picked:])}"
    chosen = (", then " if kind == "ranking" else " and ").join(others[:picked])
    return f"{first} is more like {chosen} than like {', '.join(others[picked:])}"
