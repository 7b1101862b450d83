"""The host's books: which searches are still to run, and how the others ended."""

import dataclasses
from typing import Any

import numpy as np

from compsearch_jax.numerics.checks import check_memory
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.curves import MEASURES, Tally
from compsearch_jax.simulation.lanes import Report
from compsearch_jax.simulation.result import SEARCH_FIELDS, Result, lengthen
from compsearch_jax.simulation.single import STEP_FIELDS, Trace

# The result itself, and the passing copies that its statistics make.
BYTES_A_SEARCH = 48


class Ledger:
    """Hands out the numbers of searches in order, and fills in a `Result` from the reports."""

    def __init__(
        self,
        searches: int,
        like: Report,
        resume: Result | None,
        targets: Any,
        repeats: int,
        marks: np.ndarray | None,
        **fixed: Any,
    ) -> None:
        """Open books for reports shaped `like` this one. `fixed` holds fields of the result.

        `targets` are those that the user gave, or None if the chunks draw them.
        """
        check_memory(
            BYTES_A_SEARCH * searches, f"the results of {searches:,} searches", "run fewer"
        )
        measures = [name for name in MEASURES if name in like.outcomes]
        fixed |= {name: np.zeros(searches, like.outcomes[name].dtype) for name in measures}
        self._result = Result(
            queries=np.zeros(searches, np.int64),
            status=np.zeros(searches, np.int8),
            targets=np.zeros(searches, np.int32) if targets is None else np.array(targets),
            **fixed,
        )
        self._repeats = repeats
        self._curves: Any = None
        if marks is not None:
            self._curves = Tally.empty(self._as_queries(marks), len(measures)).curves()
        self._traces: Trace | None = None
        if like.log:
            columns = [like.log[name] for name in STEP_FIELDS]
            steps = [np.full((searches, 1, *x.shape[2:]), -1, x.dtype) for x in columns]
            self._traces = Trace(self._result.queries, self._result.status, *steps)
        self._draws_targets = targets is None
        self._next = self._longest = 0
        if resume is not None:
            self._copy_from(resume)
        self.waiting = searches - self._result.done
        """How many searches have been neither run nor handed out."""

    def hand_out(self, most: int) -> np.ndarray:
        """Return the numbers of the next searches to run: `most` of them, if so many are left."""
        status, parts = self._result.status, [np.zeros(0, int)]
        while most > 0 and self._next < len(status):
            window = status[self._next : self._next + max(most, 4096)]
            parts.append(self._next + np.flatnonzero(window == Status.RUNNING)[:most])
            most -= len(parts[-1])
            self._next = self._next + len(window) if most else parts[-1][-1] + 1
        numbers = np.concatenate(parts)
        self.waiting -= len(numbers)
        return numbers

    def enter(self, numbers: np.ndarray, report: Report) -> None:
        """Take in a chunk's report, whose rows belong to the searches `numbers`."""
        if self._draws_targets:
            started = numbers[len(report.rows) :][: report.used]
            self._result.targets[started] = report.targets[: report.used]
        if self._traces is not None:
            self._enter_log(numbers, report)
        (rows,) = np.nonzero(report.outcomes["status"])
        outcomes: dict[str, Any] = {name: values[rows] for name, values in report.outcomes.items()}
        outcomes["queries"] = self._as_queries(outcomes.pop("questions"))
        curve = outcomes.pop("curve", None)
        for name, values in outcomes.items():
            getattr(self._result, name)[numbers[rows]] = values
        if self._curves is not None and len(rows):
            self._curves = self._curves._tally.add(
                curve, self._result.targets[numbers[rows]]
            ).curves()
        if self._traces is not None:
            self._hold_last_estimates(numbers[rows])

    def result(self, **timing: Any) -> Result:
        """The result so far. It shares its arrays with these books."""
        traces = self._traces
        if traces is not None:
            cut = {name: getattr(traces, name)[:, : self._longest] for name in STEP_FIELDS}
            traces = traces.replace(**cut)
        return dataclasses.replace(self._result, traces=traces, curves=self._curves, **timing)

    def _as_queries(self, questions: np.ndarray) -> np.ndarray:
        return np.minimum(questions.astype(np.int64) * self._repeats, self._result.budget)

    def _enter_log(self, numbers: np.ndarray, report: Report) -> None:
        log = {name: values[: report.steps] for name, values in report.log.items()}
        busy = log["rows"] < len(report.outcomes["status"])
        searches, steps = numbers[log["rows"][busy]], log["questions"][busy] - 1
        self._make_room(int(steps.max(initial=0)) + 1)
        for name in STEP_FIELDS:
            getattr(self._traces, name)[searches, steps] = log[name][busy]

    def _make_room(self, steps: int) -> None:
        assert self._traces is not None
        self._longest = max(self._longest, steps)
        held = self._traces.ids.shape[1]
        if steps > held:
            steps = min(max(steps, held * 3 // 2), -(-self._result.budget // self._repeats))
            size = sum(getattr(self._traces, name).nbytes for name in STEP_FIELDS) // held
            what = f"traces of {len(self._result.status):,} searches with up to {steps:,} queries"
            check_memory(size * steps, what, "record fewer searches, or lower the budget")
            self._traces = lengthen(self._traces, steps)

    def _hold_last_estimates(self, ended: np.ndarray) -> None:
        assert self._traces is not None
        estimates = self._traces.estimates
        last = (self._result.queries[ended, None] - 1) // self._repeats
        steps = np.minimum(np.arange(estimates.shape[1]), last)
        estimates[ended] = estimates[ended[:, None], steps]

    def _copy_from(self, earlier: Result) -> None:
        def describe(result: Result) -> dict[str, Any]:
            curves = result.curves and result.curves._tally and result.curves.queries.tolist()
            kinds = {"record": (result.traces and result.traces.estimates.shape[2:], curves)}
            rule = {"stop": result.stop, "epsilon": result.epsilon, "budget": result.budget}
            return {"key": result._key, "kind of targets": result.targets.shape[1:]} | rule | kinds

        ours, theirs = describe(self.result()), describe(earlier)
        for name in ours:
            if ours[name] != theirs[name]:
                raise ValueError(f"resume= comes from a run with another {name}")
        if len(earlier.status) > len(self._result.status):
            raise ValueError(f"resume= holds {len(earlier.status):,} searches, more than this run")
        (ended,) = np.nonzero(earlier.status)
        self._curves = earlier.curves if self._curves is not None else None
        for name in SEARCH_FIELDS:
            if getattr(self._result, name) is not None:
                getattr(self._result, name)[ended] = getattr(earlier, name)[ended]
        if earlier.traces is not None and len(ended):
            self._make_room(steps := earlier.traces.ids.shape[1])
            for name in STEP_FIELDS:
                getattr(self._traces, name)[ended, :steps] = getattr(earlier.traces, name)[ended]
            self._hold_last_estimates(ended)
