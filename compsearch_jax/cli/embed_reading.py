"""How `compsearch embed` has read its judgments, which `--dry-run` shows."""

from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.files.cells import quoted
from compsearch_jax.files.judgments.reader import read
from compsearch_jax.judgments.table import Judgments

_EXAMPLES = 5


def read_and_describe(
    paths: list[Path], options: dict[str, Any]
) -> tuple[Judgments, dict[str, Any]]:
    judgments, sheet, roles, _ = read(paths, **options)

    def name(column: int | None) -> str | None:
        return None if column is None else sheet.columns.spell(column)

    first = judgments[:_EXAMPLES]
    return judgments, {
        "items": len(judgments.ids),
        "judgments": len(judgments),
        "kind": judgments.kind,
        "left_out": sum(map(len, judgments.left_out.values())),
        "left_out_by_cause": {cause: len(rows) for cause, rows in judgments.left_out.items()},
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


def for_people(line: dict[str, Any]) -> str:
    rows = {"judgments": f"{line['judgments']:,} of kind {line['kind']}"}
    rows["items"] = f"{line['items']:,}, from the columns {', '.join(line['columns'])}"
    rows["answer"] = f"column {line['answer']}" if line["answer"] else "the order of those columns"
    if line["weighted"]:
        rows["weights"] = f"column {line['weight'] or line['answer']}"
    if line["random"] is not None:
        rows["random"] = f"{line['random']:,} rows, which alone may be held out"
    if line["left_out"]:
        causes = line["left_out_by_cause"].items()
        rows["left out"] = "; ".join(f"{count:,} in which {cause}" for cause, count in causes)
    table = [f"{name:<12} {text}" for name, text in rows.items()]
    examples = zip(line["first_rows"], line["first_picked"], strict=True)
    sentences = [f"  {_in_words(line['kind'], *example)}" for example in examples]
    return "\n".join([*table, "", "The first rows are read as:", *sentences])


def _in_words(kind: str, row: list[Any], picked: int) -> str:
    first, *others = (quoted(label) if isinstance(label, str) else str(label) for label in row)
    if kind == "odd-one-out":
        return f"{others[1]} is the odd one beside {first} and {others[0]}"
    if kind == "most-central":
        return f"{first} is the most central beside {others[0]} and {others[1]}"
    chosen = (", then " if kind == "ranking" else " and ").join(others[:picked])
    return f"{first} is more like {chosen} than like {', '.join(others[picked:])}"
