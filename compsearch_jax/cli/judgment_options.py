"""The options that say how judgments are read, which `embed` and `evaluate` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from compsearch_jax.cli.common import options_under
from compsearch_jax.judgments.limits import KINDS

option = options_under("Reading JUDGMENTS")

Paths = Annotated[
    list[Path],
    typer.Argument(
        metavar="JUDGMENTS...",
        help="Files of .csv, .tsv, .txt, .xlsx, .json, .jsonl or .parquet, also in a .gz or "
        ".zip; or of .npy, .npz or .mat. Ten or more are taken for participants.",
    ),
]
Kind = Annotated[
    str | None,
    option("KIND", f"{', '.join(KINDS)}.", "--kind", show_default="the header's, else triplet"),
]
Ranked = Annotated[
    int | None, option("R", "How many options a row puts in order, or a choice picks.", min=1)
]
Columns = Annotated[
    str | None, option("A,B,C", "Those of the ids, in the kind's order, and of any answers.")
]
Codes = Annotated[
    str | None, option("A,B", "What the answer's column holds for each option, or: sign.")
]
Ties = Annotated[str | None, option("CODE", "The answer for a tie, which is left out.")]
Votes = Annotated[str | None, option("A,B", "The column with the votes for each option.")]
Where = Annotated[
    list[str] | None, option("COLUMN=A,B", "Read only these rows, or with != all others.")
]
Padding = Annotated[str | None, option("ID", "What stands for no item, as 0 in PsiZ.")]
Weight = Annotated[str | None, option("COLUMN", "The column of counts or weights.")]
Strict = Annotated[bool, option("", "Refuse impossible rows.", "--strict")]
Variable = Annotated[str | None, option("NAME", "Which table, if a file has several.")]
Separator = Annotated[str | None, option("CHAR", "A character, tab or space.")]
Decimal = Annotated[str | None, option("CHAR", "The decimal mark.")]
Header = Annotated[bool | None, option("", "Whether the first row holds names.")]

_NAMES = (
    *("kind", "ranked", "columns", "codes", "where", "padding", "weight", "group", "by", "time"),
    *("ties", "votes", "strict", "variable", "separator", "decimal", "header"),
)


def reading(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's parameters that the reader takes."""
    return {name: parameters[name] for name in _NAMES if name in parameters}
