import errno
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import typer
from judged import planted
from marks import slow

import compsearch_jax as cs
from compsearch_jax.host import atomic

SIMULATE = "simulate --items 100 --dim 3 --searches 200 --model probit:0.1"
EMBED, LEARN = "embed rows.csv --dim 2", "learn --items 30 --hidden-dim 2 --searches 64"
STUDY = 'def run(study):\n    study.panel("A", "x", "y").line("a", [1, 2], [3, 4])\n'


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "rows.csv", planted(0)[1], "%d", ",")
    shutil.copy(Path(__file__).with_name("site-v1.sqlite"), tmp_path / "site.sqlite")
    (tmp_path / "mine.py").write_text(STUDY)
    for name in "full", "temporary", "home":
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fill_up(monkeypatch, *folders):
    """Fail each last step of a write in `folders`. The trial before the work passes."""
    replace = Path.replace

    def fail_there(draft, path):
        full = any(path.is_relative_to(Path(folder).resolve()) for folder in folders)
        return no_space() if full else replace(draft, path)

    monkeypatch.setattr(Path, "replace", fail_there)


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        (f"{SIMULATE} --out full/a.npz --plot full/a.png", 2),
        (f"{EMBED} --out full/a.csv", 1),
        ("export site.sqlite --out full/a.csv", 1),
        ("study mine.py --out full", 1),
        slow(f"{LEARN} --out full/a.npz --judgments full/a.csv --plot full/a.svg", 3),
    ],
)
def test_what_a_full_disk_refuses_is_saved_elsewhere(command, monkeypatch, arguments, count):
    fill_up(monkeypatch, "full")
    errors = command(arguments, status=2).err
    pattern = r"error: (full\S*): cannot be written: No space left on device. .* to (\S+) instead"
    moved = re.findall(pattern, errors)
    assert len(moved) == count
    assert not os.listdir("full")
    for meant, spare in moved:
        assert Path(spare).name == Path(meant).name
        assert Path(spare).stat().st_size > 0
        if meant == "full":
            assert sorted(os.listdir(spare)) == ["mine.csv", "mine.json", "mine.png"]
        elif f"--out {meant}" in arguments and "export" not in arguments:
            cs.load(spare)


def test_each_place_is_tried_and_other_outputs_are_still_written(command, monkeypatch):
    fill_up(monkeypatch, "full", "temporary")
    command(f"{SIMULATE} --out full/a.npz --plot a.svg", status=2)
    (spare,) = Path("home").glob("*/a.npz")
    assert cs.load(spare)[0].done == 200
    assert Path("a.svg").exists()
    assert not os.listdir("temporary")
    fill_up(monkeypatch, ".")
    assert "No other place took the searches" in command(f"{SIMULATE} --out a.npz", status=2).err


@pytest.mark.parametrize("arguments", [SIMULATE, EMBED])
def test_a_result_is_saved_though_it_cannot_be_printed(command, monkeypatch, arguments):
    echo = typer.echo
    monkeypatch.setattr(typer, "echo", lambda text, err=False: (echo if err else no_space)(text))
    command(f"{arguments} --json --out a.npz", status=2)
    cs.load("a.npz")


@pytest.mark.parametrize(
    "arguments",
    [f"{name} --out a.csv" for name in (SIMULATE, EMBED, LEARN, "export site.sqlite")]
    + [f"{SIMULATE} --plot a.png", "study mine.py --out a"],
)
def test_a_disk_that_is_full_is_refused_before_the_work(command, monkeypatch, arguments):
    monkeypatch.setattr(atomic.os, "fsync", no_space)
    output = command(arguments, status=2)
    assert re.fullmatch(r"error: a\S*: cannot be written: No space left on device\n", output.err)
    assert output.out == ""


@pytest.mark.parametrize("arguments", [SIMULATE, EMBED, LEARN])
def test_no_output_may_be_the_checkpoint(command, arguments):
    Path("link").symlink_to("full")
    for out, folder in [
        ("new/checkpoint.npz", "new"),
        ("link/checkpoint.npz", "full"),
        ("a.npz", "a.npz"),
    ]:
        errors = command(f"{arguments} --out {out} --checkpoint {folder}", status=2).err
        assert f"--out {out} would overwrite the checkpoint" in errors


def test_a_failed_save_names_its_file(monkeypatch, tmp_path):
    monkeypatch.setattr(atomic.os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space left on device: '.*answers\.csv'"):
        cs.save(tmp_path / "answers.csv", cs.Judgments([[0, 1, 2]]))


ANSWERED = {
    "beside the questions": "anchor,left,right,sampling,answer\n1,2,3,random,2\n",
    "under no name": "anchor,left,right,sampling\n1,2,3,random,2\n",
    "over the last column": "anchor,left,right,sampling\n1,2,3,2\n",
    "by the question's number": "panel,key\n1,f\n",
    "in a lab's layout": "Pilot\n\nA;B;C;Taste\n1;2;3;f\n",
}


@pytest.mark.parametrize("text", ANSWERED.values(), ids=ANSWERED)
@pytest.mark.parametrize(
    "arguments",
    [
        "propose rows.csv --count 9 --out mine.csv",
        f"{EMBED} --out mine.csv",
        f"{SIMULATE} --out mine.csv",
        "export site.sqlite --out mine.csv",
        "study mine.py --out .",
    ],
)
def test_no_command_replaces_answers(command, arguments, text):
    Path("mine.csv").write_text(text)
    assert "may hold people's answers" in command(arguments, status=2).err
    assert Path("mine.csv").read_text() == text


def test_saved_judgments_are_not_replaced(command):
    cs.save("a.npz", cs.Judgments([[0, 1, 2]]))
    np.savez("b.npz", X=[[0, 1, 2]])
    for name in "a.npz", "b.npz":
        assert "may hold people's answers" in command(f"{EMBED} --out {name}", status=2).err
        assert len(cs.read_judgments(name)) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "propose --items words.txt --count 9 --out a.csv",
        f"{EMBED} --out a.csv",
        f"{SIMULATE} --out a.csv",
        f"{SIMULATE} --out a.npz",
        "export site.sqlite --out a.csv",
    ],
)
def test_a_command_replaces_its_own_output(command, arguments):
    Path("words.txt").write_text("a\nb\nc\nd\n")
    command(arguments)
    before = Path(arguments.split()[-1]).stat().st_ino
    command(arguments)
    assert Path(arguments.split()[-1]).stat().st_ino != before
