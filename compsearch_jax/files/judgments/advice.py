"""What a refusal shows of a table, so that its owner can say how to read it.

It names no reading. One that merely fits the rows can be wrong in silence.
"""

from compsearch_jax.files.cells import quoted
from compsearch_jax.files.dialect import SAMPLE_ROWS
from compsearch_jax.files.judgments.entries import split_list
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.limits import KINDS
from compsearch_jax.numerics.errors import has_flag, option

_MOST_COLUMNS, _VALUES, _FEWEST_WIDE = 30, 4, 30
_OPTIONS = {
    "kind": ("KIND", f"one of {', '.join(KINDS)}"),
    "columns": ("NAMES", "the items, any anchor first; then the answer, or one for each person"),
    "codes": ("CODES", "if the answer is no id: what it holds for each option, in their order"),
    "ties": ("CODE", "the answer for a tie"),
    "votes": ("NAMES", "in place of an answer, the column of votes for each option"),
    "weight": ("NAME", "how often each row counts"),
    "where": ("NAME=VALUE", "only these rows"),
    "padding": ("ID", "what stands for no item"),
}
_RESHAPE = (
    '"Other layouts" in the manual\'s page on reading judgments has the lines that reshape it'
)


def advise(sheet: Sheet) -> str:
    """The layout, if it is one that needs reshaping. Otherwise the columns and the options."""
    sheet = sheet.rows(slice(SAMPLE_ROWS))
    if layout := _wide_layout(sheet):
        return f"A judgment must be a row, and this table seems to have {layout}. {_RESHAPE}."
    shown = range(min(sheet.columns.count, _MOST_COLUMNS))
    names = [sheet.columns.describe(column) for column in shown]
    lines = [f"The first {len(sheet.frame):,} rows hold:"]
    lines += [f"  {names[i]:<{max(map(len, names))}}  {_values(sheet, i)}" for i in shown]
    if more := sheet.columns.count - len(shown):
        lines.append(f"  and {more:,} more columns")
    means = "options" if has_flag("columns") else "arguments of read_judgments"
    check = f", and check the result with {option('dry_run')}" if has_flag("dry_run") else ""
    lines.append(f"Say how to read them with these {means}{check}:")
    for argument, (value, meaning) in _OPTIONS.items():
        typed = option(argument, value) if has_flag(argument) else option(argument)
        lines.append(f"  {typed:<19} {meaning}")
    return "\n".join(lines)


def _values(sheet: Sheet, column: int) -> str:
    values = [cell for cell in dict.fromkeys(sheet.cells(column)) if cell]
    listed = ", ".join(map(quoted, values[:_VALUES])) or "nothing"
    return listed if len(values) <= _VALUES else f"{listed}, … ({len(values):,} values)"


def _wide_layout(sheet: Sheet) -> str | None:
    count, rows, names = sheet.columns.count, len(sheet.frame), sheet.columns.names
    heads = names or [sheet.cells(column)[0] for column in range(min(count, _FEWEST_WIDE))]
    questions = [head for head in heads if len(split_list(head, ",;|_ -")) >= 3]
    if count < _FEWEST_WIDE:
        is_listed = sum(len(split_list(head)) >= 3 for head in names or []) > 3
        return "a column for each question" if is_listed else None
    if names:
        is_wide = count > rows and 4 * len(questions) > 3 * len(heads)
        return "a column for each question" if is_wide else None
    if 4 * len(questions) > 3 * len(heads):
        return "a column for each question"
    line = "a line for each person, with one judgment after another"
    return f"either {line}, or a column for each judgment" if rows in (3, 4) else line
