"""Planted answers, written in the many layouts that labs use."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

import compsearch_jax as cs

KINDS = "triplet", "answer", "odd-one-out", "most-central", "choice", "ranking"
ITEMS, ROWS = 24, 400
SPELLINGS = "{}", "im{}.png", "word {}", "{}.5"
CODES = {
    2: ["0,1", "1,2", "1,0", "f,j", "True,False", "left,right", "1,-1"],
    3: ["0,1,2", "1,2,3", "a,b,c", "left,middle,right"],
    4: ["0,1,2,3", "1,2,3,4"],
}


class Planted(NamedTuple):
    frame: pd.DataFrame
    options: dict
    """Those that say exactly how to read it."""
    decisions: list
    needs_header: bool


def decisions(judgments):
    """What the rows say, in a form that does not depend on the kind that holds them."""
    labels = np.array([*map(str, judgments.ids.tolist())])
    rows = [labels[row[row >= 0]].tolist() for row in judgments._decisions()[0]]
    if judgments.kind == "odd-one-out":
        return [("odd", row[2], frozenset(row[:2])) for row in rows]
    if judgments.kind == "most-central":
        return [("central", row[0], frozenset(row[1:])) for row in rows]
    return [(row[0], row[1], frozenset(row[2:])) for row in rows]


def read_or_refusal(source, **options):
    try:
        return cs.read_judgments(source, **options)
    except ValueError as refusal:
        return str(refusal)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def ask(rng, kind):
    """The items shown, and the places of those picked among the options. A tenth are random."""
    points = rng.normal(size=(ITEMS, 2))
    shown = rng.random((ROWS, ITEMS)).argsort(1)[:, : 5 if kind in ("choice", "ranking") else 3]
    gaps = np.linalg.norm(points[shown][:, :, None] - points[shown][:, None], axis=3)
    cost = {"odd-one-out": -gaps.sum(2), "most-central": gaps.sum(2)}.get(kind, gaps[:, 0, 1:])
    cost = np.where(rng.random((ROWS, 1)) < 0.1, rng.random(cost.shape), cost)
    return shown, cost.argsort(1)[:, : 2 if kind == "ranking" else 1]


def said(kind, row, picked):
    """The decisions of one answer."""
    anchored = kind not in ("odd-one-out", "most-central")
    anchor = row[0] if anchored else kind.replace("-one-out", "").replace("most-", "")
    options = row[anchored:]
    gone = [{options[place] for place in picked[: turn + 1]} for turn in range(len(picked))]
    return [
        (anchor, options[place], frozenset(options) - taken)
        for place, taken in zip(picked, gone, strict=True)
    ]


def plant(rng, kind):
    shown, places = ask(rng, kind)
    shown = np.vectorize(pick(rng, SPELLINGS).format)(shown).tolist()
    anchored = kind not in ("odd-one-out", "most-central")
    raters = {"response": places}
    if kind != "triplet" and rng.random() < 0.3:
        other = np.where(rng.random((ROWS, 1)) < 0.3, np.roll(places, 1, 0), places)
        raters[pick(rng, ["response2", "rater_b", "ann"])] = other
    answered = rng.random(ROWS) >= (0 if kind == "triplet" else pick(rng, [0, 0, 0.1, 0.7]))
    truth = [
        decision
        for row in np.flatnonzero(answered)
        for picked in raters.values()
        for decision in said(kind, shown[row], picked[row])
    ]

    if kind == "triplet":
        names = pick(rng, [("anchor", "near", "far"), ("head", "winner", "loser"), ("a", "b", "c")])
        rows = [(anchor, near, *far) for anchor, near, far in truth]
        frame, options, by_name = pd.DataFrame(rows, columns=names), {}, names[0] != "a"
    else:
        frame, options, by_name = _shown_and_answers(rng, shown, raters, anchored)
        frame.loc[~answered, list(raters)] = None
    options |= {"kind": kind, "columns": list(frame)}
    if by_name and rng.random() < 0.5:
        first = "response" if "response" in frame else frame.columns[-1]
        frame = frame[[first, *frame.columns.drop(first)]]
    needs_header = by_name or len(raters) > 1
    if rng.random() < 0.3:
        frame[pick(rng, ["n", "trial_nr", "number"])] = np.arange(ROWS) + 1
    if rng.random() < 0.3:
        frame[pick(rng, ["t", "elapsed"])] = rng.gamma(3, 1, ROWS).round(2)
    if rng.random() < 0.5:
        frame.insert(0, "participant", np.repeat(np.arange(1, 9), ROWS // 8))
        frame["rt"] = rng.integers(300, 4000, ROWS)
        frame["date"] = np.repeat(["2024-05-01", "2024-05-02"], ROWS // 2)
        needs_header = True
    if rng.random() < 0.3:
        frame.insert(0, "task", "similarity")
        pauses = pd.DataFrame({"task": "pause", options["columns"][0]: ["+"] * ROWS}, dtype=object)
        frame = pd.concat([frame.astype(object), pauses]).sort_index(kind="stable")
        options["where"], needs_header = {"task": "similarity"}, True
    return Planted(frame.reset_index(drop=True), options, truth, needs_header)


def _shown_and_answers(rng, shown, raters, anchored):
    """The options are columns or one list. The answer is an id, a code or a column's name."""
    offered = [row[anchored:] for row in shown]
    names = [f"stim{place + 1}" for place in range(len(offered[0]))]
    as_list = pick(rng, [json.dumps, str])
    columns = {pick(rng, ["ref", "stimulus"]): [row[0] for row in shown]} if anchored else {}
    way = pick(rng, ["id", "code", "code", "name"])
    if way != "name" and rng.random() < 0.3:
        columns["choices"] = [*map(as_list, offered)]
    else:
        columns |= dict(zip(names, zip(*offered, strict=True), strict=True))
    options = {"codes": pick(rng, CODES[len(names)])} if way == "code" else {}
    words = options["codes"].split(",") if options else names
    listed = raters["response"].shape[1] > 1 or rng.random() < 0.2
    for rater, places in raters.items():
        answers = [
            [(row if way == "id" else words)[place] for place in picked]
            for row, picked in zip(offered, places, strict=True)
        ]
        columns[rater] = [as_list(one) if listed else one[0] for one in answers]
    return pd.DataFrame(columns), options, way == "name" or "choices" in columns


def write(rng, planted, folder):
    """Return the source, and the options that read it."""
    frame, options = planted.frame, planted.options
    form = pick(rng, ["csv"] * 4 + ["csv.gz", "csv.zip", "parquet", "xlsx", "json", "jsonl", None])
    path = folder / f"answers.{form}"
    if form is None:
        return frame, options
    if form.startswith("csv"):
        header = planted.needs_header or rng.random() < 0.5
        index = header and rng.random() < 0.3
        frame.to_csv(path, sep=pick(rng, ",;\t"), header=header, index=index)
        if not header:
            options = options | {"columns": [*range(1, len(options["columns"]) + 1)]}
    elif form == "parquet":
        frame.astype("string").to_parquet(path)
    elif form == "xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=form == "jsonl")
    return path, options
