import numpy as np
import pandas as pd
import pytest

from compsearch_jax.files.item_labels import read_labels

NUMBERS, NAMES = np.arange(3), np.array(["tea", "ice cream", "soup"], "T")


@pytest.fixture
def read(tmp_path):
    def read(text, ids=NUMBERS, **options):
        (tmp_path / "labels.csv").write_text(text, "utf-8")
        return read_labels(tmp_path / "labels.csv", ids, **options)

    return read


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("id,name\n2,soup\n7,stew\n0,tea\n1,ice cream\n", NUMBERS),
        ("Our stimuli\n\nNAME;ID\ntea;0\n\nice cream;1\nsoup;2\n", NUMBERS),
        ("0,tea\n1,ice cream\n2,soup\n", NUMBERS),
        ("tea\nice cream\nsoup\n", NUMBERS),
        ("name\ntea\nice cream\nsoup\n", NUMBERS + 1),
        ("name,group\nsoup,a\ntea,b\nice cream,a\n", NAMES),
    ],
)
def test_each_item_gets_its_name(read, text, ids):
    assert read(text, ids).names == NAMES.tolist()


def test_groups_pictures_and_other_columns(read, tmp_path):
    text = "id,kind,family,image\n0,x,a,p/0.png\n1,y,,\n"
    with pytest.warns(UserWarning, match="no row for 1 of the items, such as '2'"):
        usual, picked = read(text), read(text, name_by="family", colour_by="kind")
    assert usual == (["0", "1", "2"], ["a", "", ""], [tmp_path / "p/0.png", None, None])
    assert picked[:2] == (["a", "", ""], ["x", "y", ""])
    assert (
        read_labels(pd.DataFrame({"id": NUMBERS, "name": NAMES.tolist()}), NUMBERS).names[2]
        == "soup"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("things\ntea\nice\nsoup\n", "4 rows do not match the ids from 0 to 2"),
        ("id,name\n5,tea\n6,soup\n", "none of the items' ids"),
        ("id,name\n0,tea\n1,ice\n0,soup\n", "line 4: the id '0' repeats line 2"),
        ("id,size\n0,3\n1,4\n", "pick one with name_by="),
    ],
)
def test_labels_that_may_not_match_are_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_a_served_folder_gives_pictures_and_no_file_outside_it(tmp_path):
    (folder := tmp_path / "served" / "flowers").mkdir(parents=True)
    for path in folder / "tulip.png", tmp_path / "secret.png":
        path.touch()
    ids = np.array(["flowers/tulip.png", "../secret.png", str(tmp_path / "secret.png")])
    with pytest.warns(UserWarning, match="no file for 2 of the items"):
        found = read_labels(folder.parent, ids)
    assert found.pictures == [folder / "tulip.png", None, None]
    assert (found.names[0], found.groups[0]) == ("tulip", "flowers")
    with pytest.raises(ValueError, match="no file for any"):
        read_labels(folder, ids[:1])
