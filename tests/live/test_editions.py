"""Who gets which completion code, when one database serves a pilot and then the study."""

import contextlib
import hashlib
import hmac
import shutil
import sqlite3
from pathlib import Path

import pytest
from participants import ID, WORDS, answer, exported, post, take_part

from compsearch_jax.live import database as storage
from compsearch_jax.live.items import Picture
from compsearch_jax.live.study import record

SHORT = {"questions": 3, "repeats": 0, "checks": 0}


def test_a_pilot_on_prolific_earns_only_its_own_code(study, database):
    with study(**SHORT, code="PILOT", keeps_ids=True) as client:
        take_part(client, ID, study="a")
        answer(client, post(client, "", id="slow", study="a"), 0)
        assert post(client, "", id=ID, study="b", begin=False) == {"status": "new"}
    with study(**SHORT, code="MAIN", keeps_ids=True) as client:
        assert post(client, "", id=ID, study="a")["code"] == "PILOT"
        assert post(client, "", id=ID, begin=False) == {"status": "new"}
        for label, link, left, code in (ID, "b", 3, "MAIN"), ("slow", "a", 2, "PILOT"):
            last, clicks = take_part(client, label, study=link)
            assert (len(clicks), last["code"]) == (left, code)
    with storage.reading(database) as db:
        people = record.progress(db, "triplet")["people"]
    assert [(one["participant"], one["study"], one["code"]) for one in people] == [
        (ID, "a", "PILOT"),
        ("slow", "a", "PILOT"),
        (ID, "b", "MAIN"),
    ]


@pytest.mark.parametrize(
    ("change", "left", "keeps_code"),
    [
        ({"code": "MAIN"}, 3, False),
        ({"return_url": "https://example.org/"}, 3, False),
        ({"questions": 4}, 2, False),
        ({"pictures": WORDS[1:]}, 2, True),
        ({"instructions": "Go by taste."}, 2, True),
    ],
)
def test_without_a_study_id_the_settings_tell_the_next_study(study, change, left, keeps_code):
    link = {"study": "{{%STUDY_ID%}}"}
    with study(**SHORT) as client:
        pilot = take_part(client, ID, **link)[0]
        answer(client, post(client, "", id="slow"), 0)
    with study(**SHORT | change) as client:
        again = post(client, "", id=ID, begin=False, **link)
        assert again == {"status": "new", "earlier_code": None if keeps_code else pilot["code"]}
        assert answer(client, pilot | {"answers": 3}, 0, 409)["code"] == pilot["code"]
        last, clicks = take_part(client, ID)
        assert (len(clicks), last["code"] == pilot["code"]) == (
            change.get("questions", 3),
            keeps_code,
        )
        assert post(client, "", id=ID) == last
        assert len(take_part(client, "slow")[1]) == left


def test_nobody_begins_without_agreeing_to_the_current_text(study, database):
    with study(**SHORT, consent="An old text.") as client:
        old = client.get("/api/study").json()["consent_digest"]
    with study(**SHORT, consent="A new text.") as client:
        post(client, "", 403, id=ID)
        post(client, "", 403, id=ID, consent=old)
        post(client, "", id=ID, consent=client.get("/api/study").json()["consent_digest"])
    query = "SELECT consented, consent FROM participants JOIN editions ON edition = editions.number"
    with storage.reading(database) as db:
        assert [*map(tuple, db.execute(query))] == [(1, "A new text.")]


def test_an_upgrade_keeps_the_place_and_the_code_of_someone_under_way(study, database):
    shutil.copy(Path(__file__).parents[1] / "cli/site-v2.sqlite", database)
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.execute("DELETE FROM questions WHERE participant = 2 AND place > 16")
        secret, code = db.execute("SELECT value, code FROM secret, studies").fetchone()
        token = hmac.new(secret, b"triplet id hasty", "sha256").hexdigest()[:32]
        assert db.execute("SELECT digest FROM participants WHERE number = 2").fetchone() == (
            hashlib.sha256(token.encode()).digest(),
        )
    before = exported(database)
    drawn = [Picture(f"p{n}", f"p{n}", Path("drawn.svg"), b"<svg/>") for n in range(17, 26)]
    with study(pictures=drawn, keeps_ids=True, consent="A text.") as client:
        assert exported(database) == before
        answer(client, view := post(client, "", id="hasty", study="a"), 0)
        assert (view["participant"], view["answers"]) == (token, 17)
        last, clicks = take_part(client, "hasty", study="a")
        assert (len(clicks), last["code"]) == (2, code)
        for label in "hasty", "careful":
            assert post(client, "", id=label, study="b", begin=False) == {"status": "new"}
