"""The page of a study in Chromium."""

import csv
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from fastapi import FastAPI
from participants import ID, answer, exported, post
from playwright.sync_api import expect

from compsearch_jax.live import database as storage
from compsearch_jax.live.demo_faces import faces
from compsearch_jax.live.items import Picture
from compsearch_jax.live.study import record

pytest_plugins = ["chromium"]

SHORT = {"questions": 2, "repeats": 0, "checks": 0}
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    server { listen 127.0.0.1:%d; %s }
}
"""


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def ready(page, number):
    """The first option of that question, once it takes an answer."""
    expect(page.locator("#count")).to_contain_text(f"Question {number} of")
    expect(first := page.locator("#choices button").first).to_be_enabled()
    return first


def people(database):
    with storage.reading(database) as db:
        return record.progress(db, "triplet")["people"]


def test_a_link_without_an_id_stops_and_a_plus_stays_a_plus(study, page, database):
    with study(**SHORT, keeps_ids=True) as client:
        for query in "", "?PROLIFIC_PID=&STUDY_ID=1", "?PROLIFIC_ID=5f3a":
            page.goto(f"{client.base_url}/{query}")
            expect(page.get_by_role("heading")).to_have_text("The study cannot start")
            expect(page.locator("#cause")).to_contain_text("the id as PROLIFIC_PID or participant")
            expect(page.get_by_role("button")).to_have_count(0)
        page.goto(f"{client.base_url}/?participant=ann+lee@x.org&STUDY_ID=64b")
        press(page, "Start")
        ready(page, 1)
    assert [(one["participant"], one["study"]) for one in people(database)] == [
        ("ann+lee@x.org", "64b")
    ]


def test_consent_is_text_and_can_be_declined(study, page, database):
    with study(**SHORT, consent=(text := "<b>Risks</b> & rights\n\n<img src=x>")) as client:
        page.goto(f"{client.base_url}/?participant={ID}")
        press(page, "I do not agree")
        expect(page.locator("#declined")).to_contain_text("return the study")
        assert people(database) == []
        press(page, "Read the text again")
        assert page.locator("#consent").inner_text() == text
        press(page, "I agree")
        press(page, "Start")
        ready(page, 1)
        page.reload()
        ready(page, 1)
    assert [one["consented"] for one in people(database)] == [True]


def test_the_end_leads_away_once_and_the_code_can_still_be_read(study, page, running):
    with running(FastAPI()) as platform:
        address = f"{platform.base_url}/complete?cc=C1"
        with study(**SHORT | {"questions": 1}, code="C1", return_url=address) as client:
            page.clock.install()
            page.goto(link := f"{client.base_url}/?participant={ID}")
            press(page, "Start")
            ready(page, 1).click()
            expect(page.locator("#leaving")).to_be_visible()
            expect(page.locator("#code")).to_have_text("C1")
            page.clock.fast_forward(2000)
            page.wait_for_url(address)
            page.go_back()
            expect(page.locator("#code")).to_have_text("C1")
            page.clock.fast_forward(10_000)
            expect(page.get_by_role("link")).to_have_attribute("href", address)
            assert (page.url, page.locator("#leaving").is_visible()) == (link, False)


def test_a_stale_click_is_no_error_and_an_outage_is_not_timed(study, page, database):
    with study(**SHORT | {"questions": 3}) as client:
        page.clock.install()
        page.goto(f"{client.base_url}/?participant={ID}")
        press(page, "Start")
        first = ready(page, 1)
        answer(client, post(client, "", id=ID), 1)
        first.click()
        ready(page, 2)
        expect(page.locator("#note")).to_contain_text("answered that one already")
        assert page.locator("#message").text_content() == ""

        page.context.set_offline(True)
        first.click()
        while not page.locator("#message").text_content():
            page.clock.fast_forward(60_000)
        page.context.set_offline(False)
        # The server caps the seconds by its own clock, which must run ahead as well.
        site = client.site
        site._writer.submit(lambda: site._db.execute("UPDATE questions SET sent = 0")).result()
        ready(page, 2).click()
        ready(page, 3)
    assert float([*csv.DictReader(exported(database).splitlines())][1]["seconds"]) < 60


@pytest.mark.parametrize("task", ["triplet", "odd-one-out"])
def test_long_words_stay_whole_on_cards_of_one_size(study, page, task):
    names = [f"{letter}lectroencephalographically" for letter in "abcde"]
    words = [Picture(name, name, Path("w.txt"), is_word=True) for name in names]
    lines = """all => all.map(text => {
        const range = new Range();
        range.selectNodeContents(text);
        return range.getClientRects().length;
    })"""
    with study(**SHORT, task=task, pictures=words) as client:
        post(client, "", id=ID)
        for width, height in (390, 660), (1366, 650):
            page.set_viewport_size({"width": width, "height": height})
            page.goto(f"{client.base_url}/?participant={ID}")
            ready(page, 1)
            assert page.locator(".item > span").evaluate_all(lines) == [1, 1, 1]
            cards = page.locator(".item:visible").all()
            assert len({round(card.bounding_box()["width"]) for card in cards}) == 1
            expect(page.locator("#count")).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.fixture
def proxy():
    """Start nginx as the manual configures it, and return its address."""
    if not (program := shutil.which("nginx")):
        pytest.skip("needs nginx on the PATH")
    manual = (Path(__file__).parents[2] / "docs/server-reference.md").read_text("utf-8")
    (location,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    # Root hands nginx to a user who cannot enter pytest's own folders.
    user, prefix, started = "nobody" if os.geteuid() == 0 else None, Path(tempfile.mkdtemp()), []
    if user:
        shutil.chown(prefix, user)

    def proxy(behind):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        assert "127.0.0.1:8000" in location
        config = NGINX % (port, location.replace("127.0.0.1:8000", f"127.0.0.1:{behind}"))
        (prefix / "nginx.conf").write_text(config)
        command = [program, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"]
        started.append(process := subprocess.Popen(command, user=user))
        while not (prefix / "nginx.pid").exists():  # It is written once nginx listens.
            assert process.poll() is None
            time.sleep(0.02)
        return f"http://127.0.0.1:{port}"

    yield proxy
    for process in started:
        process.terminate()
        process.wait()
    shutil.rmtree(prefix)


def test_a_study_runs_under_a_prefix_behind_nginx(study, page, proxy, database):
    with study(**SHORT, pictures=faces()[0][:5], keeps_ids=True, code="C1") as client:
        address, failed = proxy(client.base_url.port), []
        page.on("response", lambda reply: reply.status < 400 or failed.append(reply.url))
        page.goto(f"{address}/study?PROLIFIC_PID={ID}&STUDY_ID=7")
        press(page, "Start")
        ready(page, 1).click()
        ready(page, 2)
        page.goto(f"{address}/study/?PROLIFIC_PID={ID}&STUDY_ID=7")
        ready(page, 2).click()
        expect(page.locator("#code")).to_have_text("C1")
    assert (failed, [one["participant"] for one in people(database)]) == ([], [ID])
