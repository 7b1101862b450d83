"""The books of `simulate`: how each search ended, and on request what it asked."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from compsearch_jax.numerics.bundle import Bundle, digest, nested, parts
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.simulation.claims import as_claims
from compsearch_jax.simulation.compiled_run import Run
from compsearch_jax.simulation.curves import MEASURES, Tally
from compsearch_jax.simulation.lanes import Outcomes
from compsearch_jax.simulation.result import SEARCH_FIELDS, Result, lengthen
from compsearch_jax.simulation.rollout import STEP_FIELDS, Trace
from compsearch_jax.simulation.tickets import Ranges, from_halves
from compsearch_jax.simulation.totals import ErrorSums, add_up_claims, add_up_curves

# The result itself, and the passing copies that its statistics make.
BYTES_A_SEARCH = 48


class _Rows(NamedTuple):
    outcomes: Outcomes
    curves: ErrorSums | None
    """In place of each row's own."""
    claims: Array | None
    """Likewise: the moments that `Claims` holds."""


class Ledger:
    """Fills in a `Result` from the outcomes."""

    def __init__(self, run: Run, targets: Any, resume: Result | None) -> None:
        """`targets` are those that the user gave, or None if the chunks draw them."""
        self._run, searches = run, run.searches
        check_memory(
            BYTES_A_SEARCH * searches, f"the results of {searches:,} searches", "use stream"
        )
        self._origin = None if run.setup.origin is None else np.asarray(run.setup.origin)
        like, curves, claims = run.rehearse(self.condense)
        errors: Any = {name: np.zeros(searches, x.dtype) for name, x in _errors(like).items()}
        self._result = Result(
            queries=np.zeros(searches, np.int64),
            status=np.zeros(searches, np.int8),
            targets=np.zeros(searches, np.int32) if targets is None else np.array(targets),
            **errors,
            **run.rule,
        )
        self._curves = self._new_curves = self._no_curves = run.no_curves(curves)
        self._claims: np.ndarray | None = claims
        self._new_claims = np.zeros(np.shape(claims))
        self._traces: Trace | None = None
        if like.log:
            columns = [like.log[name] for name in STEP_FIELDS]
            steps = [np.full((searches, 1, *x.shape[2:]), -1, x.dtype) for x in columns]
            self._traces = Trace(self._result.queries, self._result.status, *steps)
        self._longest, self._told = 0, self._result.status != 0
        if resume is not None:
            self._copy_from(resume, given=targets is not None)

    def ended(self) -> Ranges:
        return Ranges.of(np.flatnonzero(self._result.status))

    def condense(self, outcomes: Outcomes) -> _Rows:
        curves = None if outcomes.curve is None else add_up_curves(outcomes, self._origin)
        return _Rows(outcomes._replace(curve=None, claims=None), curves, add_up_claims(outcomes))

    def enter(self, ended: Ranges, condensed: _Rows) -> None:
        outcomes, curves, claims = condensed
        if self._traces is not None:
            self._enter_log(outcomes)
        (rows,) = np.nonzero(outcomes.status)
        columns = {"status": outcomes.status, "questions": outcomes.questions} | _errors(outcomes)
        if outcomes.targets.ndim == 1:
            columns["targets"] = outcomes.targets
        fields: Bundle = {name: column[rows] for name, column in columns.items()}
        fields["queries"] = self._run.as_queries(fields.pop("questions"))
        self._write(from_halves(outcomes.numbers[:, rows]), fields)
        if self._new_curves is not None and curves is not None:
            self._new_curves = self._new_curves.add(*map(np.asarray, curves))
        if claims is not None:
            self._new_claims = self._new_claims + np.asarray(claims)

    def news(self) -> Bundle:
        (numbers,) = np.nonzero((self._result.status != 0) & ~self._told)
        curves, self._told[numbers] = self._new_curves, True
        self._curves, self._new_curves = self._all_curves(), self._no_curves
        news = _rows(self._shared(), numbers) | nested("curves", curves.bundle() if curves else {})
        if self._claims is not None:
            news["claims"] = self._new_claims
            self._claims, self._new_claims = self._all_claims(), np.zeros_like(self._claims)
        return news

    def take(self, news: Bundle) -> None:
        numbers = news["numbers"]
        if self._curves is not None and "curves/sums" in news:
            self._curves += Tally.of(parts(news)["curves"])
        if "claims" in news:
            self._claims = self._claims + news["claims"]
        if self._traces is not None and len(numbers):
            self._make_room(steps := news["ids"].shape[1])
            for name in STEP_FIELDS:
                getattr(self._traces, name)[numbers, :steps] = news[name]
        self._write(numbers, news)
        self._told[numbers] = True

    def so_far(self) -> Result:
        """It shares its arrays with these books, but for the statuses, which say what holds."""
        curves, status = self._all_curves(), self._result.status.copy()
        result = self._shared()
        traces = result.traces and result.traces.replace(status=status)
        return dataclasses.replace(
            result,
            status=status,
            traces=traces,
            curves=curves.curves() if curves else None,
            claims=as_claims(self._all_claims()),
        )

    def _shared(self) -> Result:
        traces = self._traces
        if traces is not None:
            cut = {name: getattr(traces, name)[:, : self._longest] for name in STEP_FIELDS}
            traces = traces.replace(**cut)
        return dataclasses.replace(self._result, traces=traces)

    def _all_curves(self) -> Tally | None:
        return self._curves + self._new_curves if self._curves and self._new_curves else None

    def _all_claims(self) -> np.ndarray | None:
        return None if self._claims is None else self._claims + self._new_claims

    def _write(self, numbers: np.ndarray, outcomes: Bundle) -> None:
        for name in outcomes.keys() & SEARCH_FIELDS:
            getattr(self._result, name)[numbers] = outcomes[name]
        if self._traces is not None:  # After its end, a search holds its last estimate.
            estimates = self._traces.estimates
            last = (self._result.queries[numbers, None] - 1) // self._run.repeats
            steps = np.minimum(np.arange(estimates.shape[1]), last)
            estimates[numbers] = estimates[numbers[:, None], steps]

    def _enter_log(self, outcomes: Outcomes) -> None:
        log = outcomes.log
        busy = np.nonzero(log["rows"] >= 0)
        searches = from_halves(outcomes.numbers[:, log["rows"][busy]])
        steps = np.asarray(log["questions"][busy]) - 1
        self._make_room(int(steps.max(initial=0)) + 1)
        for name in STEP_FIELDS:
            getattr(self._traces, name)[searches, steps] = log[name][busy]

    def _make_room(self, steps: int) -> None:
        assert self._traces is not None
        self._longest = max(self._longest, steps)
        held = self._traces.ids.shape[1]
        if steps > held:
            steps = min(max(steps, held * 3 // 2), -(-self._result.budget // self._run.repeats))
            size = sum(getattr(self._traces, name).nbytes for name in STEP_FIELDS) // held
            what = f"traces of {len(self._result.status):,} searches with up to {steps:,} queries"
            check_memory(size * steps, what, "record fewer searches, or lower the budget")
            self._traces = lengthen(self._traces, steps)

    def _copy_from(self, earlier: Result, given: bool) -> None:
        def kinds(result: Result) -> dict[str, Any]:
            curves = result.curves and result.curves._tally and result.curves.queries.tolist()
            record = result.traces and result.traces.estimates.shape[2:], curves
            claims = result.claims is not None
            return {"kind of targets": result.targets.shape[1:], "record": record, "claims": claims}

        if not isinstance(earlier, Result):
            raise BadArgument("resume", f"must be a Result, got {type(earlier).__name__}")
        ours, theirs, ended = kinds(self.so_far()), kinds(earlier), np.flatnonzero(earlier.status)
        if given and len(earlier.status) <= self._run.searches:
            # It does not matter whether the earlier run drew its targets, if they are these.
            ours["targets"] = digest(self._result.targets[ended].astype(float))
            theirs["targets"] = digest(earlier.targets[ended].astype(float))
        self._run.check_resume(earlier, len(earlier.status), ours, theirs)
        self._curves = earlier.curves._tally if earlier.curves else None
        self._claims = earlier.claims._moments if earlier.claims else None
        self.take(_rows(earlier, ended))


def _errors(outcomes: Outcomes) -> Bundle:
    columns = () if outcomes.errors is None else outcomes.errors.T
    return dict(zip(MEASURES, columns, strict=False))


def _rows(result: Result, numbers: np.ndarray) -> Bundle:
    """All that `result` holds of the searches `numbers`."""
    columns = {name: getattr(result, name) for name in SEARCH_FIELDS}
    columns |= {name: getattr(result.traces, name, None) for name in STEP_FIELDS}
    return {"numbers": numbers} | {k: v[numbers] for k, v in columns.items() if v is not None}
