"""`propose`, `plan`, and `serve` with a study, from the command line and in Chromium."""

import concurrent.futures
import csv
import json
import re
import shutil
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from judged import planted
from playwright.sync_api import expect

import compsearch_jax as cs
from compsearch_jax.live import database as storage

pytest_plugins = ["chromium"]

POINTS, ROWS = planted(0, 40, 2, 1500, cs.Probit(0.3))
WORDS = ["tea", "<b>coffee</b>", "=soup", "ham & eggs", "juice", "a rather long name of a dish"]


@pytest.fixture
def pilot(tmp_path):
    np.savetxt(tmp_path / "pilot.csv", ROWS, "%d", ",")
    fit = cs.Embedding(
        ids=np.arange(40), points=POINTS.astype("f"), model=cs.Probit(0.3), method="mle"
    )
    cs.save(tmp_path / "fit.npz", fit)


def test_answered_questions_are_judgments_with_their_marks(command, pilot):
    Path("new.txt").write_text("40\n")
    said = command(
        "propose pilot.csv --embedding fit.npz --items new.txt --count 200 --out next.csv"
    )
    assert "200 questions, 20 of them random" in said.err
    table = pd.read_csv("next.csv")
    assert [*table.columns] == ["anchor", "left", "right", "sampling"]
    assert (table.anchor == 40).any()
    table.assign(answer=table.left).to_csv("answered.csv", index=False)
    judgments = cs.read_judgments("answered.csv")
    assert judgments.random.tolist() == (table.sampling == "random").tolist()
    assert judgments.ids[judgments.positions].tolist() == table.to_numpy()[:, :3].tolist()
    assert "20 rows, which alone may be held out" in command("embed answered.csv --dry-run").out


@pytest.mark.parametrize("kind", ["triplet", "odd-one-out", "choice --options 4"])
@pytest.mark.filterwarnings("ignore:.*the kind choice is read from")
def test_a_first_batch_is_random_and_reads_back(command, kind):
    Path("words.txt").write_text("\n".join(WORDS))
    command(f"propose --items words.txt --count 60 --out first.csv --kind {kind}")
    table = pd.read_csv("first.csv")
    assert (len(table), set(table.sampling), "'=soup" in table.to_numpy()) == (60, {"random"}, True)
    column = "odd" if kind == "odd-one-out" else "answer"
    table.assign(**{column: table.iloc[:, 2]}).to_csv("answered.csv", index=False)
    judgments = cs.read_judgments("answered.csv", kind="choice" if "choice" in kind else None)
    picked = judgments.ids[judgments.positions[:, 2 if column == "odd" else 1]]
    assert picked.tolist() == [cell.removeprefix("'") for cell in table.iloc[:, 2]]


@pytest.mark.slow
def test_a_plan_from_a_pilot_gives_its_table_and_its_figure(command, pilot):
    arguments = "plan fit.npz --items 20 --answers 200 --collections 2 --accuracy 0.85"
    line = json.loads(command(f"{arguments} --json").out)
    assert (line["model"], line["items"], line["random"]["answers"][-1]) == ("probit:0.3", 20, 1200)
    curve, needed = line["random"], line["needed"]["random"]["value"]
    between = np.interp(np.log(needed), np.log(curve["answers"]), np.log(curve["error"]))
    assert np.exp(between) == pytest.approx(0.15)
    assert (
        f"random questions need {needed:,.0f} answers" in command(f"{arguments} --plot a.png").out
    )
    assert Path("a.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("propose --count 5 --out a.csv", "a first batch takes only --items"),
        ("propose pilot.csv --count 5 --out pilot.csv", "would overwrite the judgments"),
        ("propose pilot.csv --count 5 --out a.csv --embedding fit.npz --dim 3", "for a new fit"),
        ("plan --accuracy 95", "write 95% as 0.95"),
        ("plan pilot.csv", "a pilot is what embed --out saves"),
        ("serve --task pairs", "--task must be one of search, triplet, odd-one-out"),
        ("serve --questions 5", "--questions is for --task triplet or odd-one-out"),
        ("serve --task triplet --strategy gauss", "--strategy is for --task search"),
        ("serve --task triplet --questions 10 --checks 3", "a quarter of the 10"),
        ("serve --task triplet --return-url javascript:alert(1)", "must start with https://"),
        ("serve --task triplet --instructions fit.npz", "save it as plain text"),
        ("serve --task triplet --instructions none.txt", "no such file"),
        ("serve --task triplet --consent none.txt", "--consent none.txt: no such file"),
        ("export a.sqlite --backup b.sqlite --out b.csv", "takes no --out"),
        ("export a.sqlite --backup b.sqlite", "a.sqlite: no such file"),
        ("serve words.txt", "these are words, which take --task"),
        ("serve files.txt --task triplet", "no header names a column called picture"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(command, pilot, tmp_path, arguments, cause):
    Path("words.txt").write_text("\n".join(WORDS))
    Path("files.txt").write_text("\n".join(f"{number}.jpg" for number in range(6)))
    assert cause in command(arguments, status=2).err
    assert len([*tmp_path.iterdir()]) == 4


@pytest.mark.parametrize(
    ("options", "device"),
    [
        ("--task triplet", {}),
        ("words.txt --task odd-one-out", {"viewport": {"width": 360, "height": 640}}),
    ],
    ids=["faces", "words on a phone"],
)
def test_a_participant_goes_from_the_link_to_the_code(browser, serve, command, options, device):
    Path("words.txt").write_text("\n".join(WORDS))
    Path("read.txt").write_bytes("Go by <i>taste</i>.\r\n\r\nMerci à vous!".encode("cp1252"))
    options += " --port 0 --database s.sqlite --instructions read.txt --questions 4 --checks 1"
    server, address = serve(f"{options} --no-learn --keep-ids --code C1X9 --consent read.txt")
    page, errors, clicks = browser.new_context(**device).new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{address}?PROLIFIC_PID=60ab12&STUDY_ID=7&SESSION_ID=8")
    page.get_by_role("button", name="I agree").click()
    expect(page.locator("#instructions")).to_have_text("Go by <i>taste</i>.\n\nMerci à vous!")
    page.get_by_role("button", name="Start").click()

    def shown(number):
        expect(page.locator("#count")).to_have_text(f"Question {number} of 4")
        expect(page.locator("#choices button").first).to_be_enabled()
        assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
        names = "all => all.map(one => one.alt ?? one.textContent)"
        return page.locator(".item:visible > *").evaluate_all(names)

    for number in range(1, 5):
        names = shown(number)
        if number == 3:
            page.reload()
            assert shown(number) == names
        buttons = page.locator("#choices button")
        clicks.append([*names, names[-1]])
        page.keyboard.press(str(buttons.count())) if number == 2 else buttons.last.dblclick(
            delay=50
        )
    for _ in range(2):
        expect(page.locator("#code")).to_have_text("C1X9")
        page.reload()
    server.kill()
    rows = [*csv.reader(command("export s.sqlite").out.splitlines())][1:]
    cells = [
        [re.sub("^'|^(face)-", lambda m: m[1] + " " if m[1] else "", x) for x in row[1:5]]
        for row in rows
    ]
    assert (cells, {row[0] for row in rows}, errors) == (clicks, {"60ab12"}, [])
    assert all(0.3 < float(row[5]) < 60 for row in rows)
    assert "1 of 1 participants have finished" in command("report s.sqlite").out


@pytest.mark.slow
def test_kills_under_load_lose_no_acknowledged_answer(serve, command):
    acknowledged = set()

    def take_part(address, label):
        with httpx.Client(base_url=f"{address}api/", trust_env=False, timeout=60) as client:
            try:
                view = client.post("participants", json={"id": label}).json()
                while True:
                    body = {"place": view["answers"], "position": view["answers"] % 2}
                    click = label, str(view["answers"] + 1), view["options"][body["position"]]["id"]
                    view = client.post(f"participants/{view['participant']}", json=body).json()
                    acknowledged.add(click)
            except httpx.TransportError:
                return

    for round_ in 1, 2:
        server, address = serve("--task triplet --port 0 --questions 9000 --no-learn --keep-ids")
        with concurrent.futures.ThreadPoolExecutor(12) as pool:
            running = [pool.submit(take_part, address, f"p{number}") for number in range(12)]
            while len(acknowledged) < 300 * round_:
                assert not concurrent.futures.wait(running, 0.01).done
            server.kill()
        server.wait()
    rows = [*csv.DictReader(command("export faces.sqlite").out.splitlines())]
    stored = {(row["participant"], row["question"], row["answer"]) for row in rows}
    assert acknowledged <= stored
    assert len(rows) <= len(acknowledged) + 24


def test_a_database_with_two_tasks_is_exported_one_at_a_time(command, tmp_path):
    shutil.copy(Path(__file__).with_name("site-v2.sqlite"), "both.sqlite")
    assert "pass --task search or triplet" in command("export both.sqlite", status=2).err
    assert len(command("export both.sqlite --task search").out.splitlines()) == 21
    assert (
        "serve --task odd-one-out" in command("export both.sqlite --task odd-one-out", status=2).err
    )
    command("export both.sqlite --task triplet --out answers.csv")
    line = json.loads(command("embed answers.csv --by participant --dry-run --json").out)
    assert [line[name] for name in ("judgments", "checks", "left_out", "random")] == [36, 4, 0, 12]
    said = command("embed answers.csv --strict --dry-run")
    assert "4 attention checks" in said.out
    assert "left out" not in said.out + said.err
    *searches, study = map(json.loads, command("report both.sqlite --json").out.splitlines())
    assert (len(searches), study["failed"], study["adaptive"]) == (3, ["hasty"], 24)
    assert re.search(r"hasty +\S+ +20 of 20 +2 of 2 +3 of 3", command("report both.sqlite").out)
    with storage.writing(Path("both.sqlite")) as db:
        db.execute("UPDATE participants SET study = 'pilot' WHERE id = 'hasty'")
    assert re.search(r"hasty +pilot +\S+ +20 of 20", command("report both.sqlite").out)


def test_a_backup_has_every_task_and_replaces_no_file(command):
    shutil.copy(Path(__file__).with_name("site-v2.sqlite"), "both.sqlite")
    command("export both.sqlite --backup copy.sqlite")
    assert command("report copy.sqlite --json").out == command("report both.sqlite --json").out
    for name in "copy", "both":
        assert "exists" in command(f"export both.sqlite --backup {name}.sqlite", status=2).err
