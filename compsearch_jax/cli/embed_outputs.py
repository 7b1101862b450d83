"""The files that `compsearch embed` writes."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from compsearch_jax.cli.common import shown_as
from compsearch_jax.cli.outputs import Output, figure_output, save_outputs
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score
from compsearch_jax.files.item_labels import ItemLabels
from compsearch_jax.files.people import write_table
from compsearch_jax.files.save_and_load import save

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compsearch_jax.analysis.reliability import Reliability


class Findings(NamedTuple):
    fit: Embedding
    score: Score | None
    reliability: "Reliability | None"
    labels: ItemLabels | None
    source: str
    caption: str
    command: str


def save_findings(found: Findings, paths: dict[str, Path | None]) -> None:
    """`paths` has that of each option."""
    fit, score = found.fit, found.score

    def write_people(path: Path) -> None:
        assert fit.people is not None
        write_table(path, fit.people.to_frame(score if score and score._by_person else None))

    def draw() -> "Figure":
        from compsearch_jax.plots import embeddings

        return embeddings.draw(fit, f"{found.source}: {found.caption}", found.labels)

    def write_report(path: Path) -> None:
        from compsearch_jax.plots.report.page import write_page

        write_page(path, fit, score, found.reliability, found.labels, found.source, found.command)

    with shown_as("note"):
        save_outputs(
            Output("the embedding", paths["--out"], lambda path: save(path, fit)),
            Output("the participants", paths["--people"], write_people),
            figure_output(paths["--plot"], draw),
            Output("the report", paths["--report"], write_report),
        )
