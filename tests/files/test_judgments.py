import warnings

import numpy as np
import pytest
import scipy.io

import compsearch_jax as cs

ROWS = [[10, 2, 3], [2, 3, 40], [40, 10, 2], [3, 40, 10], [2, 10, 3], [3, 2, 40]]
NAMES = {10: "apple pie", 2: "crème", 3: "head", 40: "anchor"}


def table(form="{a},{n},{f}", top="", rows=ROWS, end="\n"):
    lines = (form.format(a=a, n=n, f=f, i=i) for i, (a, n, f) in enumerate(rows))
    return top + end.join(lines) + end


@pytest.fixture
def read(tmp_path):
    def read(content, name="j.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            judgments = cs.read_judgments(tmp_path / name, **options)
        judgments.notes = " ".join(str(note.message) for note in caught)
        judgments.rows = [judgments.ids[row[row >= 0]].tolist() for row in judgments._positions]
        return judgments

    return read


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(top="anchor,near,far\n"),
        table("{f};{a};{n}", "Far;ANCHOR ;near_id\r\n", end="\r\n"),
        table("{a}\t{n}\t{f}", "head\twinner\tloser\n").encode("utf-16"),
        table("  {a}   {n} {f} "),
        table("{a} | {n} | {f}", end="\r"),
        table("{a}.0,{n}.000e+00,{f}"),
        table('"{a}", "{n}","{f}",', "\ufeffanchor,near,far,\n"),
        table(top="Study 2, wave 3\n\n,,\nanchor,near,far\n", end="\n\n"),
        table(top="My triplets,,\n"),
        table("{a} {n} {f}", "Exported from the lab server\n"),
        table("{a} {f} {n}", "# anchor far near\n") + "# the end\n",
        table(top="i,j,k\n"),
        table("{i},{a},{n},{f}", ",0,1,2\n"),
        table("{i} {a} {n} {f}", '"anchor" "near" "far"\n'),
        table("{a},{f},{n},{n},x{i}", "Center,Left,Right,Answer,Timestamp\n"),
        table("{a},{f},{n},Right", "anchor,left,right,answer\n"),
        table(top="anchor,chosen,rejected\n"),
        table(top="anchor,near,far\n", rows=ROWS[:3])
        + table(top="anchor,near,far\n", rows=ROWS[3:]),
    ],
    ids=range(19),
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    assert read(content, strict=True).rows == ROWS


@pytest.mark.parametrize("top", ["", "anchor,near,far\n", "Tasting notes\n"])
def test_a_first_row_of_names_is_data(read, top):
    named = [[NAMES[i] for i in row] for row in ROWS[1:] + ROWS]
    assert read(table(top=top, rows=named).encode("cp1252")).rows == named


def test_an_unknown_header_over_names_is_kept_with_a_note(read):
    content = table(top="x,y,z\n", rows=[[NAMES[i] for i in row] for row in ROWS])
    assert "pass header=" in read(content).notes
    assert (len(read(content)), len(read(content, header=True))) == (7, 6)


def test_ids_go_out_as_they_came_in(read):
    assert read("007,7,#ff8800\n#ff8800,1e5,NA2\n").ids.tolist() == [
        "#ff8800",
        "007",
        "1e5",
        "7",
        "NA2",
    ]
    assert read(f"{2**59 + 1},{2**59},0\n").ids.tolist() == [0, 2**59, 2**59 + 1]


def test_slips_in_ids_are_noted_or_left_out(read):
    assert read(table() + "#DIV/0!,2,3\nEnd of data\n").rows == ROWS
    assert read(table("{a},{n}.0,{f}") + "Total,,\n").rows == ROWS
    assert "-999 is taken as an item" in read(table() + "-999,3,10\n").notes
    assert "column 4 is taken as counts" in read(table("{a},{n},{f},7")).notes
    assert (
        "'votes_near' is not used"
        in read(table("{a},{n},{f},7", "anchor,near,far,votes_near\n")).notes
    )
    assert "'2x' is taken as an item" in read(table() + "2x,3,10\n").notes
    assert "are taken as two items" in read("a b,c,d\nc,A\u00a0b,d\n").notes


def test_counts_groups_and_columns(read):
    assert read(table("{a};{n};{f};{i},5")).weights.tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]
    found = read(table("p{a},{f},1{i},{n},{a}", "who,c,Count,b,a\n"), columns="a,b,2", group="WHO")
    assert (found.rows, found.weights[1], found.groups[0]) == (ROWS, 11, "p10")
    screens = table("{a},{n},{f},s{a}", "anchor,near,far,screen\n")
    assert (read(screens).groups[0], read(screens, group="row").groups) == ("s10", None)


def test_rankings_and_choices(read):
    rows = [[1, 2, 3, 4, 5], [5, 4, 3]]
    for content in ["1,2,3,4,5\n5,4,3,-1,-1\n", "1,2,3,4,5\n5,4,3,,\n", "1 2 3 4 5\n5 4 3\n"]:
        found = read(content, kind="ranking", ranked=2)
        assert (found.rows, found._ranked.tolist()) == (rows, [2, 1])
    for lists in ["2 3,4 5", "2;3,4;5", '"c(2, 3)","{4,5}"', '"[2, 3]","[4, 5]"']:
        found = read(f"anchor,chosen,rejected\n1,{lists}\n5,4,3\n")
        assert (found.kind, found.rows, found._ranked.tolist()) == ("choice", rows, [2, 1])
    assert read("1,2,3\n" * 1500 + "1,2,3,4,5\n", kind="ranking").rows[-1] == rows[0]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (table("{a},{n},{f}", "a,b,odd\n"), {"columns": "a,b,odd"}),
        (table("{f},{a},{n},{f}", "one,two,three,odd\n"), {}),
        (table("{n},{f},{a},{f}"), {"kind": "odd-one-out"}),
    ],
)
def test_the_odd_one_may_be_named_in_a_column_of_its_own(read, content, options):
    found = read(content, **options)
    assert (found.kind, found.rows, found.weights) == ("odd-one-out", ROWS, None)


def test_joined_files_of_names(read):
    part = table(top="anchor,near,far\n", rows=(named := [[NAMES[i] for i in row] for row in ROWS]))
    assert read(f"{part}#day two, same room, new cups\n\ufeff{part}").rows == 2 * named
    with pytest.raises(ValueError, match="line 8: a second header"):
        read(part + part.replace("near,far", "far,near"))


def test_a_header_can_name_the_odd_one(read):
    found = read(table("{f},{a},{n}", "odd,a,b\n"))
    assert (found.kind, found.rows) == ("odd-one-out", ROWS)


def test_impossible_rows_are_reported_by_their_lines(read):
    content = 'title\n\nanchor,near,far,note\n1,2,3,"two\nlines"\n\n1,1,3,\n' + "1,2,3,\n" * 600
    content += "4,NA,3,\n4,5\n"
    found = read(content)
    assert {cause: lines.tolist() for cause, lines in found.left_out.items()} == {
        "an id is missing": [608, 609],
        "the anchor is also an option": [7],
    }
    assert (len(found), found.ids.tolist()) == (601, [1, 2, 3])
    assert "2 rows in which an id is missing (lines 608, 609)" in found.notes
    with pytest.raises(ValueError, match=r"j.csv: strict.*line 7\)"):
        read(content, strict=True)


@pytest.mark.parametrize(
    "odd", ["", "\n", "007,7,8,1\n", "+7,7,8,1\n", "-1,2,3,1\n", "4,5\n", '"4",5,6,1\n']
)
@pytest.mark.parametrize("end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_long_file_reads_the_same_by_the_quick_way(read, monkeypatch, odd, end):
    rows = np.random.default_rng(0).geometric(0.1, (200, 3)) ** 3
    half = table("{a},{n},{f},{i}", rows=rows, end=end)
    content = f"anchor,near,far,count{end}{half}{odd}{half.rstrip()}"
    slow = read(content, weight="count")
    monkeypatch.setattr("compsearch_jax.files.text._PIECE_CHARACTERS", 100)
    quick = read(content, weight="count")
    assert (quick.rows, quick.notes, quick.weights.tolist()) == (
        slow.rows,
        slow.notes,
        slow.weights.tolist(),
    )
    assert str(quick.left_out) == str(slow.left_out) != "{}"


@pytest.mark.filterwarnings("ignore:.*taken as counts")
def test_arrays(tmp_path):
    np.save(tmp_path / "j.npy", np.array(ROWS, float))
    np.savez(tmp_path / "j.npz", triplets=np.c_[ROWS, 5:11], other=np.eye(2))
    scipy.io.savemat(tmp_path / "j.mat", {"triplets": np.uint16(ROWS)})
    for name in ("j.npy", "j.npz", "j.mat"):
        found = cs.read_judgments(tmp_path / name, variable="triplets")
        assert found.ids[found._positions].tolist() == ROWS
    np.save(tmp_path / "j.npy", np.array(ROWS, object))
    with pytest.raises(ValueError, match="cannot be read"):
        cs.read_judgments(tmp_path / "j.npy")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("anchor,near,far\n", {}, "no judgments"),
        ("1,2\n3,4\n", {}, "there are 2"),
        ("1,2,3,4,5\n5,3,1,2,4\n4,1,5,3,2\n", {}, "needs 3 columns of ids, and there are 5"),
        (table("{a},{n},{f},{f}"), {}, "column 4 repeats an option"),
        (table("{i},{a},{n},{f}"), {}, "counts the rows"),
        ("1,2,3,0\n4,5,6,1\n", {"kind": "triplet"}, "code for the option"),
        ("1,2 7,3 4\n4,5,6 8\n", {}, "is a list of ids"),
        (table(), {"kind": "answer"}, "needs 4 columns"),
        (table(top="anchor,left,right\n"), {}, "needs 4 columns"),
        (table("{a},{n},{f},77"), {"kind": "answer"}, "is the kind right"),
        (table(top="anchor,near,far\n"), {"kind": "odd-one-out"}, "header shows"),
        (table("{a},{n},{f},7{i}", "a,b,c,rt\n"), {}, "one column more"),
        (table("{a},{n},{f},1", "a,b,c,odd\n"), {}, "one column more"),
        (table("[{a}, {n}, {f}]"), {}, "bracket"),
        (table(), {"kind": "quad"}, "kind must be"),
        (table(), {"ranked": 2}, "ranked applies"),
        (table(), {"columns": "1,1,2"}, "twice"),
        (table(), {"group": "who"}, "names no column"),
        (table() + "1,2,3,4\n", {}, "line 7: the table has 3 columns"),
        (table() + "1,2.5,3\n", {}, "line 7: '2.5' is no id"),
        (table() + '1,2,"3\n4,5,6\n', {}, "line 7: .*quotation"),
        (table("{a},{n},{f},7") + "1,2,3,many\n", {}, "line 7: the count 'many'"),
        (table("{a},{n},{f},7") + "1,2,3,-2\n", {}, "line 7: a count"),
    ],
)
def test_a_file_that_is_wrong_or_ambiguous_is_refused_with_the_cause(
    read, content, options, message
):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(
    ("name", "options", "rows", "items", "left_out"),
    [
        ("food100/triplets.csv", {}, 190_376, 100, 0),
        ("food100/screens.csv", {}, 15_320, 100, 0),
        ("music-artists/triplets.csv", {}, 9090, 400, 17),
        ("music-artists/music_triplets.mat", {}, 9090, 400, 17),
        ("things/test_10.txt", {"kind": "odd-one-out"}, 50_000, 1854, 0),
        ("salmon/responses.csv", {"group": "puid"}, 998, 30, 2),
        ("birds/judged_displays.txt", {"kind": "ranking", "ranked": 2}, 16_292, 208, 0),
    ],
)
def test_the_public_sets_read_as_documented(data_file, name, options, rows, items, left_out):
    found = cs.read_judgments(data_file(name), **options)
    assert (len(found), len(found.ids), sum(map(len, found.left_out.values()))) == (
        rows,
        items,
        left_out,
    )


@pytest.mark.parametrize("label", ["#1 fan", "# note", "#", "#ff8800", "'# note"])
def test_an_anchor_that_looks_like_a_comment_is_written_and_read_back(tmp_path, label):
    rows = [["a", "b", label], [label, "a", "b"], ["b", label, "a"]]
    cs.save(path := tmp_path / "answers.csv", cs.Judgments(rows))
    found = cs.read_judgments(path)
    assert found.ids[found.positions].tolist() == rows
    assert (f"'{label}" in path.read_text()) == (label != "#ff8800")
