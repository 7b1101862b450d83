"""`write_report`."""

import math
import os
from pathlib import Path

import jinja2

import compsearch_jax
from compsearch_jax.analysis.reliability import Reliability
from compsearch_jax.embedding.limits import FEWEST_REPEATED
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score
from compsearch_jax.files.item_labels import ItemLabels, LabelSource, read_labels
from compsearch_jax.host.atomic import check_destination, replacing
from compsearch_jax.models.choice import is_built_in
from compsearch_jax.models.spec import describe_model, short_model
from compsearch_jax.numerics.errors import BadArgument, name_of
from compsearch_jax.numerics.intervals import with_interval

_MOST_PEOPLE = 500


def write_report(
    path: str | os.PathLike[str],
    fit: Embedding,
    *,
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
        score: held-out figures. By default, those of the rows that were set aside for tuning.
        labels: a file or a data frame with the columns `id` and any of `name`, `group` and
            `picture`. `name_by` and `colour_by` name other columns for the first two.
        command: what repeats the analysis, shown as it is.
    """
    if not isinstance(fit, Embedding):
        raise BadArgument("fit", f"must be an Embedding, got {type(fit).__name__}")
    if labels is None and (name_by or colour_by):
        cause = f"names a column of {name_of('labels')}, and there are none"
        raise BadArgument("name_by" if name_by else "colour_by", cause)
    check_destination(Path(path), (".html",))
    known = None if labels is None else read_labels(labels, fit.ids, name_by, colour_by)
    write_page(Path(path), fit, score, reliability, known, title, command)


def write_page(
    path: Path,
    fit: Embedding,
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
    people = []
    if fit.people is not None:
        frame = fit.people.to_frame(score if score and score._by_person else None)
        doubt = "undecided"
        if not isinstance(fit, Preferences):
            frame, doubt = frame.assign(weights=fit.people.weights.tolist()), "lapse"
        people = frame.sort_values(["flagged", doubt], ascending=False)[:_MOST_PEOPLE]
        people = people.to_dict("records")
    page = environment.get_template("page.html").render(
        title=title,
        fit=fit,
        model=short_model(describe_model(fit.model)) if is_built_in(fit.model) else None,
        layout=lay_out(fit, labels or ItemLabels.of_ids(fit.ids)),
        score=score or fit.validation,
        is_tuning_score=score is None,
        tuning_new_people=fit.validation and fit.validation.new_people,
        reliability=reliability,
        fewest_repeated=FEWEST_REPEATED,
        people=people,
        command=command,
        version=compsearch_jax.__version__,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))  # A file's name need not be UTF-8.


def _shown(value: float, form: str = ",") -> str:
    return format(value, form) if math.isfinite(value) else "–"
