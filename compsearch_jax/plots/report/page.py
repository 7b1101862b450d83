"""`write_report`."""

import math
import os
from pathlib import Path

import jinja2

import compsearch_jax
from compsearch_jax.analysis.reliability import Reliability
from compsearch_jax.embedding.limits import FEWEST_REPEATED
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score
from compsearch_jax.files.item_labels import ItemLabels, LabelSource, read_labels
from compsearch_jax.host.atomic import check_destination, replacing
from compsearch_jax.judgments.table import Judgments, JudgmentsLike
from compsearch_jax.models.choice import is_built_in
from compsearch_jax.models.spec import describe_model, short_model
from compsearch_jax.numerics.errors import BadArgument, name_of, option
from compsearch_jax.numerics.intervals import with_interval
from compsearch_jax.plots.report.conclusion import conclude
from compsearch_jax.plots.report.participants import list_participants


def write_report(
    path: str | os.PathLike[str],
    fit: Embedding,
    *,
    judgments: JudgmentsLike | None = None,
    score: Score | None = None,
    reliability: Reliability | None = None,
    labels: "LabelSource | None" = None,
    name_by: str | None = None,
    colour_by: str | None = None,
    title: str = "An embedding",
    command: str | None = None,
) -> None:
    """Write one .html page about `fit`, which needs no other file and runs no script.

    Args:
        judgments: those that it was fitted to. The page then says which rows were left out, and
            gives the noise ceiling.
        score: held-out figures. By default, those of the rows that were set aside for tuning.
        labels: a file or a data frame with the columns `id` and any of `name`, `group` and
            `picture`. `name_by` and `colour_by` name other columns for the first two. Or a folder
            of pictures, whose paths within it are the ids.
        command: what repeats the analysis, shown as it is.
    """
    if not isinstance(fit, Embedding):
        raise BadArgument("fit", f"must be an Embedding, got {type(fit).__name__}")
    if labels is None and (name_by or colour_by):
        cause = f"names a column of {name_of('labels')}, and there are none"
        raise BadArgument("name_by" if name_by else "colour_by", cause)
    check_destination(Path(path), (".html",))
    known = None if labels is None else read_labels(labels, fit.ids, name_by, colour_by)
    rows = None if judgments is None else fit._read(judgments, None)
    write_page(Path(path), fit, rows, score, reliability, known, title, command)


def write_page(
    path: Path,
    fit: Embedding,
    judgments: Judgments | None,
    score: Score | None,
    reliability: Reliability | None,
    labels: ItemLabels | None,
    title: str,
    command: str | None,
) -> None:
    from compsearch_jax.plots.report.layout import lay_out  # It loads matplotlib.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=_shown, with_interval=with_interval)
    shown = score or fit.validation
    conclusion = conclude(fit, shown, reliability, judgments)
    page = environment.get_template("page.html").render(
        title=title,
        fit=fit,
        model=short_model(describe_model(fit.model)) if is_built_in(fit.model) else None,
        layout=lay_out(fit, labels or ItemLabels.of_ids(fit.ids)),
        conclusion=conclusion,
        guessing_nll=-math.log(conclusion.chance),
        by=option("by"),
        score=shown,
        is_tuning_score=score is None,
        new_people=(shown and shown.new_people) or (fit.validation and fit.validation.new_people),
        reliability=reliability,
        fewest_repeated=FEWEST_REPEATED,
        people=list_participants(fit, score),
        command=command,
        version=compsearch_jax.__version__,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))  # A file's name need not be UTF-8.


def _shown(value: float, form: str = ",") -> str:
    return format(value, form) if math.isfinite(value) else "–"
