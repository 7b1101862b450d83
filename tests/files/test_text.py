import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from compsearch_jax.files.features import ReadOptions, standardize
from compsearch_jax.files.read_items import read_features

VALUES = [[1.5, -2, 1200.25], [0.125, 3, 4], [7, 0.001, 6]]
CLEAN = "x,y,z\n1.5,-2,1200.25\n0.125,3,4\n7,1e-3,6\n"
BODY = CLEAN.partition("\n")[2]


def named(*labels, header="id"):
    rows = zip([header, *labels], CLEAN.splitlines(), strict=True)
    return "".join(f"{label},{row}\n" for label, row in rows)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "items.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_features(path, ReadOptions(**options))

    return read


SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "no last newline": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "padded commas": CLEAN.replace(",", " , "),
    "aligned by spaces": "  " + CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'x,y,z\n"1,5",-2,"1.200,25"\n"0,125",3,4\n7,"0,001",6\n',
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "a typographic minus": BODY.replace("-2", "−2"),
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "an empty first column": "".join(f",{row}\n" for row in CLEAN.splitlines()),
    "a title": "Shapes, measured in 2024\n\n" + CLEAN,
    "a padded title": "Shapes,,\nExported,2024,\n" + CLEAN,
    "a title and no header": "Shapes, measured\n" + BODY,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# made by hand\n" + CLEAN + "# 9,9,9\n",
    "numpy's header": "# " + CLEAN,
    "sodium": CLEAN.replace("x", "Na"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it(read, name):
    features = read(SAME[name])
    assert (features.values.tolist(), features.labels) == (VALUES, None)


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (named("a", "b c", '"d, e"', header="fruit"), ["a", "b c", "d, e"]),
        (named("007", "9", "1", header="ID"), ["007", "9", "1"]),
        (named("0", "1", "2", header=""), ["0", "1", "2"]),
        (named("a", "b", "c", header="").removeprefix(","), ["a", "b", "c"]),
        (named("a", "b", "c").partition("\n")[2], ["a", "b", "c"]),
        (named("0,a", "1,b", "2,c", header=",name"), ["a", "b", "c"]),
        (named("1", "2", "3", header="").removeprefix(","), ["1", "2", "3"]),
        (named("#f80", "#000", "NA"), ["#f80", "#000", "NA"]),
        (named("Äpfel", "crème", "€").encode("cp1252"), ["Äpfel", "crème", "€"]),
        (named("a", "b", "c").replace("x,y,z", "2019,2020,2021"), ["a", "b", "c"]),
        (named("0", "1", "2", header="").replace("x,y,z", "0,1,2"), ["0", "1", "2"]),
        (named("a", "b", "c") + "Total,8.625,1.001,1210.25\n", ["a", "b", "c"]),
    ],
)
def test_ids(read, content, labels):
    features = read(content)
    assert (features.values.tolist(), features.labels.tolist()) == (VALUES, labels)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (CLEAN, {"drop": ["Y"]}, np.delete(VALUES, 1, 1)),
        ("# " + CLEAN, {"drop": ["x", "z"]}, np.delete(VALUES, [0, 2], 1)),
        (BODY, {"drop": ["1,-1"]}, np.delete(VALUES, [0, 2], 1)),
        (BODY, {"id_column": "3"}, np.delete(VALUES, 2, 1)),
        (BODY, {"header": True}, VALUES[1:]),
        ("x,note\n1,\n2,fine\n", {"drop": ["note"]}, [[1], [2]]),
        ("x\n1.5\n2\n", {}, [[1.5], [2]]),
        ("1,5\n2,25\n", {}, [[1, 5], [2, 25]]),
        ("1,5\n2,05\n", {"decimal": ","}, [[1.5], [2.05]]),
        ("1,5\n2,05\n", {"separator": ","}, [[1, 5], [2, 5]]),
        ("1,234;5\n2,500;6\n", {"decimal": "."}, [[1234, 5], [2500, 6]]),
        ("0,1\n0.5,2\n", {"header": False}, [[0, 1], [0.5, 2]]),
        ('"x" "y"\n"4" 0.5 1\n"7" 0.7 2\n', {"header": True}, [[0.5, 1], [0.7, 2]]),
        ("1:2\n3:4\n", {"separator": ":"}, [[1, 2], [3, 4]]),
    ],
)
def test_options_and_narrow_tables(read, content, options, values):
    np.testing.assert_array_equal(read(content, **options).values, values)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "the file is empty"),
        ("x,y\n", {}, "no numbers"),
        ("x,y\n1,2\n", {}, "at least two items"),
        (b"\x89PNG\0\0", {}, "not text"),
        (CLEAN.replace(",3,", ",,"), {}, "line 3, column 'y': the value is missing"),
        (BODY.replace("1.5", "NA"), {}, "line 1, column 1: the value is missing"),
        (BODY.replace("1.5", ""), {}, "line 1, column 1: the value is missing"),
        ("\n\n" + CLEAN.replace(",3,4", ",3"), {}, "line 5: a value is missing"),
        (CLEAN.replace(",3,4", ",3,4,5"), {}, "line 3: a value is outside the table"),
        (CLEAN.replace(",3,", ",inf,"), {}, "line 3, column 'y': 'inf' is not a finite"),
        (CLEAN.replace(",3,", ",1_0,"), {}, "line 3, column 'y': '1_0' is text"),
        (CLEAN.replace("1.5", "#DIV/0!"), {}, "line 2, column 'x': '#DIV/0!' is text"),
        (CLEAN + "x,y,w\n" + BODY, {}, "line 5, column 'x': 'x' is text"),
        (CLEAN, {"header": False}, "line 1, column 1: 'x' is text"),
        ("x,colour\n1,red\n2,blue\n", {}, "column 'colour': 'red' is text.*--drop"),
        (named("a", "b", "a"), {}, "line 4: 'a' repeats line 2.*--drop"),
        (named("a", "", "c"), {}, "line 3: the id is missing"),
        (BODY.replace("-2", "oops"), {}, "line 1: .*'oops'.*--no-header"),
        ("0,1\n0.5,2\n3,4\n", {}, "--header or --no-header"),
        ("1,234;5\n2,500;6\n", {}, "line 1: '1,234'.*--decimal"),
        ("land,2019,2020\n" + "".join(f"c{i},0.5,{i}\n" for i in range(9)), {}, "years.*--header"),
        ('"x" "y"\n"4" 0.5 1\n"7" 0.7 2\n', {}, "line 1: .*row numbers.*--header"),
        ("a,NA,NA\nb,1,2\nc,3,4\n", {}, "line 1, column 2: the value is missing"),
        ("name,x,y\na,none yet,later\nb,1,2\nc,3,4\n", {}, "line 2, column 'x'"),
        pytest.param(
            "1;2\n" * 60_000 + "1,250;3\n", {}, "line 60001: .*--decimal", id="late comma"
        ),
        ("1,5\n2,05\n", {}, "--separator , or --decimal ,"),
        ("1.5;2.5\n3,5;4.5\n", {}, "line 2, column 1: '3,5' does not use the decimal mark"),
        (CLEAN, {"drop": ["w"]}, "'w' names no column; the columns are 'x', 'y', 'z'"),
        (BODY, {"drop": ["0"]}, "from 1 to 3"),
        (CLEAN, {"drop": ["x,y,z"]}, "no column of features"),
    ],
)
def test_bad_files_are_refused_with_the_place_and_the_cause(read, content, options, cause):
    with pytest.raises(ValueError, match=rf"items\.csv: .*{cause}"):
        read(content, **options)


def test_what_was_skipped_or_looks_like_an_id_is_noted(read):
    assert "line 1 was skipped as a title" in read(SAME["a title"]).notes[0]
    assert "--id-column" in read("1,0.5\n2,0.25\n3,0.5\n").notes[0]
    assert "as on line 3" in read("x,y\n5,1\n,\n2,4\n").notes[0]
    assert "'share' holds text, and is taken as the ids" in read("share,x\n5%,1\n9%,2\n").notes[0]
    assert read(CLEAN + ",,\n").notes == ()


def test_a_bad_line_far_down_is_found(read):
    with pytest.raises(ValueError, match="line 60002, column 'y'"):
        read("x,y\n" + "0.5,1\n" * 60_000 + "1,?\n")


@given(
    values=arrays(
        float, st.tuples(st.integers(2, 5), st.integers(2, 4)), elements=st.floats(-1e30, 1e30)
    ),
    punctuation=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    header=st.booleans(),
)
def test_any_table_reads_back_exactly(tmp_path_factory, values, punctuation, header):
    separator, decimal = punctuation
    rows = [[f"{value:.17e}".replace(".", decimal) for value in row] for row in values]
    rows = [list("abcd"[: values.shape[1]])] * header + rows
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("\n".join(map(separator.join, rows)))
    np.testing.assert_array_equal(read_features(path, ReadOptions()).values, values)


def test_standardize():
    values = np.array([[1, 0.1, 1e300], [2, 0.1, -1e300], [6, 0.1, 0]])
    expected = [np.array([-2, -1, 3]) / np.sqrt(14 / 3), [0, 0, 0], np.array([1, -1, 0]) * 1.5**0.5]
    np.testing.assert_allclose(standardize(values).T, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("wine/winequality-red.csv", (1599, 12)),
        ("music-origin/database.txt", (1059, 70)),
        ("things/spose49-embeddings.npy", (1854, 49)),
        ("food10k/output-d420180509-165958.mat", (12_624, 4)),
    ],
)
def test_public_tables_need_no_option(data_file, name, shape):
    assert read_features(data_file(name), ReadOptions()).values.shape == shape
