from xml.etree import ElementTree

import pytest

from compsearch_jax.live import items
from compsearch_jax.live.demo_faces import faces
from compsearch_jax.live.items import read_pictures

ROWS = [(str(number), f"café, no {number}", f"art/{number} a.png") for number in range(6)]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "art").mkdir()
    for *_, path in ROWS:
        (tmp_path / path).touch()

    def write(rows=ROWS, header="id,name,picture", separator=",", encoding="utf-8"):
        lines = [separator.join(f'"{cell}"' for cell in row) for row in rows]
        path = tmp_path / "items.csv"
        path.write_text("\n".join([header.replace(",", separator), *lines]), encoding)
        return path

    return write


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"separator": ";", "encoding": "cp1252"},
        {"separator": "\t", "encoding": "utf-16"},
        {"separator": " "},
        {"header": "Our picture list\nimage\n\n ID , Title,IMAGE", "encoding": "utf-8-sig"},
        {"rows": [*ROWS[:3], ("", "", ""), ("# more",), ("id", "name", "picture"), *ROWS[3:]]},
        {"rows": [(f"{a}.0", b, c.replace("/", "\\")) for a, b, c in ROWS]},
        {"rows": [(c, "x", b, a) for a, b, c in ROWS], "header": "picture,file,name,id"},
    ],
)
def test_a_table_as_people_save_it(table, tmp_path, saved):
    found = [picture[:3] for picture in read_pictures(table(**saved))]
    assert found == [(label, name, tmp_path / path) for label, name, path in ROWS]


def test_a_table_needs_only_the_pictures(table):
    found = read_pictures(table([row[2:] for row in ROWS], "File"))
    assert found[1][:2] == ("art/1 a.png", "1 a")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("9", "x", "art/gone.png"), "line 8: there is no file 'art/gone.png'"),
        (("9", "x", "items.csv"), "line 8: 'items.csv' does not end in one of"),
        (("9", "x", "https://example.org/a.png"), "line 8: .* is an address"),
        (("9", "x"), "line 8: the picture is missing"),
        (("9", "x", "y", "art/1 a.png"), "line 8 has more cells than the header"),
        (("", "x", "art/1 a.png"), "line 8: the id is missing"),
        (("NA", "x", "art/1 a.png"), "line 8: the id is missing; 'NA' stands for a blank"),
        (("2.0", "x", "art/1 a.png"), "line 8: the id '2.0' repeats line 4"),
    ],
)
def test_a_bad_row_is_named(table, row, cause):
    with pytest.raises(ValueError, match=f"items.csv: {cause}"):
        read_pictures(table([*ROWS, row]))


def test_a_bad_table_is_named(table, monkeypatch):
    with pytest.raises(ValueError, match="no header names a column called picture"):
        read_pictures(table(header="a,b,c"))
    with pytest.raises(ValueError, match="at least 5 pictures, and there are 4"):
        read_pictures(table(ROWS[:4]))
    monkeypatch.setattr(items, "MOST_PICTURES", 5)
    for source in table(), table().parent:
        with pytest.raises(ValueError, match="at most 5 pictures"):
            read_pictures(source)


def test_a_folder_gives_its_visible_images(table, tmp_path):
    (tmp_path / ".thumbs").mkdir()
    for name in "Top.JPG", "._Top.JPG", ".thumbs/a.png", "notes.txt", "scan.tiff":
        (tmp_path / name).touch()
    (tmp_path / ".thumbs/loop").symlink_to(tmp_path)
    (tmp_path / "linked").symlink_to(tmp_path / ".thumbs")
    with pytest.warns(UserWarning, match="left out 1 of the files, since browsers cannot show"):
        found = read_pictures(tmp_path)
    assert [picture.id for picture in found] == [
        "Top.JPG",
        *(row[2] for row in ROWS),
        "linked/a.png",
    ]


def test_the_faces_are_distinct_and_never_change():
    drawn, features = faces()
    assert len({ElementTree.canonicalize(face.content.decode()) for face in drawn}) == 300
    assert (features.points[0] * 255).round().tolist() == [11, 225, 14, 86, 93]
