"""The options for reading features, which `simulate`, `learn` and `serve` share."""

from typing import TYPE_CHECKING, Annotated

from compsearch_jax.cli.common import options_under

if TYPE_CHECKING:
    from compsearch_jax.files.features import ReadOptions

option = options_under("Reading a table of features")

Drop = Annotated[list[str] | None, option("COLUMN", "Leave out a column, by name or number.")]
Standardize = Annotated[
    bool, option("", "Give each column mean 0 and deviation 1.", "--standardize")
]
IdColumn = Annotated[str | None, option("COLUMN", "The column of ids.")]
Variable = Annotated[str | None, option("NAME", "Which table, if the file has several.")]
Separator = Annotated[str | None, option("CHAR", "A character, tab or space.")]
Decimal = Annotated[str | None, option("CHAR", "The decimal mark.")]
Header = Annotated[bool | None, option("", "Whether the first row holds names.")]


def read_options(
    drop: Drop,
    id_column: IdColumn,
    variable: Variable,
    separator: Separator,
    decimal: Decimal,
    header: Header,
) -> "ReadOptions":
    from compsearch_jax.files.features import ReadOptions

    return ReadOptions(
        drop=drop or (),
        id_column=id_column,
        variable=variable,
        separator=separator,
        decimal=decimal,
        header=header,
    )
