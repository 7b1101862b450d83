"""A table reads the same from every format."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

import compsearch_jax as cs
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.read_items import read_features

ANSWERS = pd.DataFrame({"far": ["c", "007", "a"], "anchor": ["a", "b", "c"], "near": list("bcb")})
FEATURES = pd.DataFrame({"id": ["p", "q", "r"], "size": [1.5, 2.0, -3.0], "price": [4, 9, 5]})
WRITERS = {
    "csv.gz": lambda table, path: table.to_csv(path, index=False, sep=";"),
    "csv.zip": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "XLSX": lambda table, path: table.to_excel(path, index=False, startrow=2, engine="openpyxl"),
    "records.json": lambda table, path: table.to_json(path, orient="records"),
    "columns.json": lambda table, path: table.to_json(path),
    "split.json": lambda table, path: table.to_json(path, orient="split"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_reads_as_the_frame_does(tmp_path, suffix):
    WRITERS[suffix](ANSWERS, path := tmp_path / f"table.{suffix}")
    for source in (path, ANSWERS):
        found = cs.read_judgments(source)
        assert found.ids[found.positions].tolist() == [list("abc"), ["b", "c", "007"], list("cba")]

    WRITERS[suffix](FEATURES, path)
    for source in (path, FEATURES, FEATURES.set_index("id")):
        found = read_features(source, ReadOptions())
        assert found.values.tolist() == [[1.5, 4], [2, 9], [-3, 5]]
        assert found.labels.tolist() == ["p", "q", "r"]


def test_a_column_of_vectors_stands_for_their_entries():
    table = pd.DataFrame({"id": [7, 9], "vector": [np.array([1.0, 2.0]), np.array([3.0, 4.0])]})
    assert cs.read_items(table).tolist() == [[1, 2], [3, 4]]


def test_one_of_several_tables_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "all.zip", "w") as archive:
        archive.writestr("one.csv", "1,2,3\n")
        archive.writestr("two.csv", "4,5,6\n")
        archive.writestr("__MACOSX/._one.csv", "\0")
    with pytest.raises(ValueError, match=r"holds 'one.csv', 'two.csv'; name one with --variable"):
        cs.read_judgments(path)
    assert cs.read_judgments(path, variable="two.csv").ids.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", gzip.compress(b"1,2,3\n" * 99)[:-9], "cannot be read as .gz"),
        ("a.zip", b"1,2,3\n", "cannot be read as .zip"),
        ("a.parquet", b"1,2,3\n", "cannot be read as .parquet"),
        ("a.jsonl", b"[1, 2, 3]\n\n[4, 5\n[1, 2, 3]]x\n", "line 4"),
        ("a.json", b"7", "cannot be read as .json"),
    ],
    ids=["gz", "zip", "parquet", "jsonl", "json"],
)
def test_a_broken_file_is_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        cs.read_judgments(tmp_path / name)


def test_a_file_that_unpacks_past_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("compsearch_jax.files.sources.free_memory", lambda: 4000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,2,3\n" * 1000))
    with pytest.raises(ValueError, match="too much for the memory"):
        cs.read_judgments(tmp_path / "a.csv.gz")


@pytest.mark.parametrize(
    ("header", "first", "labels", "note"),
    [
        (",Unnamed: 0", ["0,0", "1,1", "2,2"], ["0", "1", "2"], ""),
        ("product_id", ["1007", "1003", "1012"], ["1007", "1003", "1012"], "taken as the ids"),
        ("Unnamed: 0,itemID", ["0,8", "1,5", "2,6"], ["8", "5", "6"], "numbers the rows"),
    ],
)
def test_row_numbers_and_ids_are_no_features(tmp_path, header, first, labels, note):
    lines = [f"{header},x,y", *(f"{cells},{i}.5,7" for i, cells in enumerate(first))]
    (path := tmp_path / "items.csv").write_text("\n".join(lines))
    found = read_features(path, ReadOptions())
    assert (found.names, found.labels.tolist()) == (["x", "y"], labels)
    assert note in " ".join(found.notes)


def test_features_in_joined_files_repeat_their_header(tmp_path):
    (path := tmp_path / "items.csv").write_text("x,y\n1,2\nx,y\n3,4\n")
    assert cs.read_items(path).tolist() == [[1, 2], [3, 4]]


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("suffix", ["parquet", "records.json", "columns.json", "jsonl"])
def test_long_ids_beside_a_blank_stay_apart(tmp_path, suffix):
    a, b, c = (1_234_567_890_123_456_789 + step for step in range(3))
    columns = {"anchor": [a, b, c], "near": [b, c, a], "far": [c, None, b]}
    table = pd.DataFrame({name: pd.array(ids, "Int64") for name, ids in columns.items()})
    if suffix == "parquet":  # As programs other than pandas write it.
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    else:
        WRITERS[suffix](table, tmp_path / f"t.{suffix}")
    found = cs.read_judgments(tmp_path / f"t.{suffix}")
    assert found.ids[found.positions].tolist() == np.array([[a, b, c], [c, a, b]], str).tolist()
    for read in cs.read_judgments, lambda floats: cs.Judgments(floats.to_numpy()):
        with pytest.raises(ValueError, match="may have become one"):
            read(table.astype(float))


@pytest.mark.parametrize("cell", ["1.23457E+11", "1.2345678901234568e+18", "12345678901234568.0"])
def test_an_id_that_was_rounded_is_refused(tmp_path, cell):
    (path := tmp_path / "t.csv").write_text(
        f"anchor,near,far\n1,2,3\n1,{cell},1234567890123456789\n"
    )
    with pytest.raises(ValueError, match=r"line 3: .* may have become one"):
        cs.read_judgments(path)


def test_json_by_index_is_not_transposed(tmp_path):
    ANSWERS.to_json(path := tmp_path / "t.json", orient="index")
    found = cs.read_judgments(path)
    assert found.ids[found.positions].tolist() == ANSWERS.iloc[:, [1, 2, 0]].to_numpy().tolist()
    pd.DataFrame(np.arange(10.0).reshape(5, 2)).to_json(path, orient="index")
    with pytest.raises(ValueError, match="5 items of 2 features, or the reverse"):
        cs.read_items(path)
