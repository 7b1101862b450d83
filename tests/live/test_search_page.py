"""The search page in Chromium, on small screens and when things go wrong.

Requests go over real sockets, since mocked routes have no limit on connections.
"""

import asyncio
import contextlib
import types

import pytest
from fastapi import Response
from PIL import Image
from playwright.sync_api import expect

from compsearch_jax.live.items import Picture
from compsearch_jax.live.routes import make_app
from compsearch_jax.live.search.settings import Settings, parse_strategies
from compsearch_jax.live.search.site import SearchSite
from compsearch_jax.live.study.design import Design
from compsearch_jax.live.study.site import StudySite

pytest_plugins = ["chromium"]

LAPTOP = {"viewport": {"width": 1366, "height": 650}}
PHONE = {"viewport": {"width": 390, "height": 664}, "is_mobile": True, "has_touch": True}
SHAPES = (400, 300), (200, 600), (640, 200), (300, 300), (120, 640), (300, 400)


class Link:
    """Stands before an app, as a proxy would."""

    def __init__(self, app):
        self.app, self.is_down, self.hangs = app, False, False
        self.failing, self.before_a_picture = set(), lambda address: None
        self.hanging, self.posts = 0, 0

    async def __call__(self, scope, receive, send):
        app, address = self.app, scope.get("path", "")[1:]
        self.posts += scope.get("method") == "POST"
        if self.is_down or address in self.failing:
            app = Response(status_code=502)
        elif address.startswith("pictures/"):
            self.before_a_picture(address)
            if self.hangs:
                await self._hang(receive)
        await app(scope, receive, send)

    async def _hang(self, receive):
        await receive()
        self.hanging += 1
        hung_up = asyncio.ensure_future(receive())
        while self.hangs and not hung_up.done():
            await asyncio.sleep(0.02)
        hung_up.cancel()
        self.hanging -= 1


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(54)]
    for number, path in enumerate(paths):
        Image.new("RGB", SHAPES[number % len(SHAPES)], (4 * number, 99, 150)).save(path)
    return [Picture(path.name, path.stem, path) for path in paths]


@pytest.fixture
def visit(browser, database, photos, running):
    with contextlib.ExitStack() as exits:

        def visit(options=16, device=LAPTOP, site=None):
            strategies = parse_strategies("random", options)
            settings = Settings(pictures=photos, strategies=strategies, learns=False)
            site = exits.enter_context(site or SearchSite(database, settings))
            link = Link(make_app(site, ["127.0.0.1"]))
            client = exits.enter_context(running(link))
            exits.callback(setattr, link, "hangs", False)
            page = exits.enter_context(browser.new_context(**device)).new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(str(client.base_url))
            return page, types.SimpleNamespace(link=link, site=site)

        errors = []
        yield visit
        assert not errors


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def begin(page):
    press(page, "Think of any picture")
    press(page, "I have one in mind")


def names_on(page, screen):
    """Once that screen takes an answer."""
    expect(page.locator("#progress")).to_have_text(f"Screen {screen}")
    expect(page.get_by_role("button", name="Can’t tell")).to_be_enabled()
    return page.locator(".option img:visible").evaluate_all("all => all.map(image => image.alt)")


def until(page, holds):
    for _ in range(600):
        if holds():
            return
        page.wait_for_timeout(50)
    pytest.fail("it never came about")


@pytest.mark.parametrize("options", [9, 16])
def test_photos_of_mixed_shapes_keep_their_places(visit, options):
    page, _ = visit(options)
    layouts = []
    for _ in range(3):
        page.evaluate("sessionStorage.clear()")
        page.reload()
        press(page, "Find the one shown")
        names_on(page, 1)
        layouts.append([one.bounding_box() for one in page.locator(".option img:visible").all()])
    assert layouts[0] == layouts[1] == layouts[2]
    assert min(box["width"] for box in layouts[0]) > 130
    expect(page.get_by_role("button", name="Give up")).to_be_in_viewport(ratio=1)


def test_undo_and_give_up_get_past_pictures_that_hang(visit):
    page, server = visit()
    # Time that stands still lets no request time out, so a connection must be free from the start.
    page.add_init_script(
        "const later = setTimeout; setTimeout = (run, ms) => ms < 5000 && later(run, ms)"
    )
    page.reload()
    server.link.hangs = True
    press(page, "Think of any picture")
    until(page, lambda: server.link.hanging >= 4)
    press(page, "I have one in mind")
    expect(page.locator("#loading")).to_have_text("Loading the pictures…")
    expect(page.locator("#search")).to_be_visible()
    server.link.hangs = False
    first = names_on(page, 1)

    server.link.hangs = True
    page.keyboard.press("1")
    until(page, lambda: server.link.hanging >= 4)
    press(page, "Undo")
    assert names_on(page, 1) == first
    until(page, lambda: server.link.hanging == 0)

    page.keyboard.press("1")
    until(page, lambda: server.link.hanging >= 4)
    press(page, "Give up")
    press(page, "End the search")
    expect(page.locator("#home")).to_be_visible()
    expect(page.locator("#message")).to_be_empty()


def test_the_gallery_counts_what_it_shows(visit, photos):
    page, server = visit()
    photos[0].path.unlink()
    server.link.failing = {server.site.cards[number]["url"] for number in (2, 3, 4)}
    press(page, "Think of any picture")
    expect(page.locator("#sample img")).to_have_count(50)
    expect(page.locator("#gallery-note")).to_have_text("These are 50 of the 53.")
    expect(page.locator("#loading")).to_contain_text("has not loaded")
    server.link.failing = set()
    expect(page.locator("#sample img")).to_have_count(53)
    assert page.locator("#sample img").evaluate_all("all => all.every(one => one.naturalWidth)")
    expect(page.locator("#gallery-note")).to_be_empty()
    expect(page.locator("#loading")).to_be_empty()


def lose_the_next_picture(server):
    """Delete its file just as the browser asks for it. The list will hold the picture."""
    gone = []

    def delete_the_first(address):
        if not gone:
            gone.append(server.site.files[address.removeprefix("pictures/")])
            gone[0].path.unlink()

    server.link.before_a_picture = delete_the_first
    return gone


def test_a_file_that_goes_while_its_screen_loads_is_replaced(visit, caplog):
    page, server = visit()
    gone = lose_the_next_picture(server)
    # The gallery would leave every picture in the browser's cache.
    page.evaluate(
        """async () => {
            const { call, stored } = await import("./requests.js");
            stored("sessionStorage", "search", (await call("searches", { mode: "any" })).search);
        }"""
    )
    page.reload()
    names = names_on(page, 1)
    assert (len(names), gone[0].name in names) == (16, False)
    page.keyboard.press("1")
    names_on(page, 2)
    assert caplog.text.count(str(gone[0].path)) == 1
    expect(page.locator("#message")).to_be_empty()


def test_a_study_replaces_a_question_whose_file_goes_while_it_loads(visit, database, photos):
    design = Design(pictures=photos, task="triplet", random_share=1.0)
    page, server = visit(site=StudySite(database, design))
    gone = lose_the_next_picture(server)
    press(page, "Start")
    expect(page.locator(".item img")).to_have_count(3)
    expect(page.get_by_alt_text(gone[0].name, exact=True)).to_have_count(0)


def test_the_pad_answers_only_with_num_lock_on(visit):
    page, server = visit()
    begin(page)
    names_on(page, 1)
    before = server.link.posts
    for digit in range(10):
        page.keyboard.press(f"Numpad{digit}")  # Playwright's pad has NumLock off.
    expect(page.get_by_role("button", name="Can’t tell")).to_be_enabled()
    assert server.link.posts == before
    with_num_lock = {"type": "keyDown", "key": "2", "code": "Numpad2", "isKeypad": True}
    page.context.new_cdp_session(page).send("Input.dispatchKeyEvent", with_num_lock)
    names_on(page, 2)


def test_a_phone_says_what_a_tap_on_a_picture_means(visit):
    page, _ = visit(device=PHONE)
    begin(page)
    names_on(page, 1)
    captions = page.locator(".option img + span").all()
    for caption in captions:
        expect(caption).to_have_text("Closest", use_inner_text=True)
        assert caption.evaluate("one => parseFloat(getComputedStyle(one).fontSize)") >= 11
        assert caption.evaluate("one => one.scrollWidth <= one.clientWidth")
        expect(caption).to_be_in_viewport(ratio=0.99)
    assert len(captions) == 16


@pytest.mark.slow
def test_a_phone_shows_all_of_an_outage_until_it_is_over(visit):
    page, server = visit(device=PHONE)
    begin(page)
    names_on(page, 1)
    place = page.locator("#options").bounding_box()
    server.link.is_down = True
    page.locator(".option img").first.tap()
    message = page.locator("#message")
    expect(message).to_contain_text("The server does not answer")
    expect(message).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    assert page.locator("#options").bounding_box() == place
    server.link.is_down = False
    expect(message).to_be_empty()
    page.locator(".option img").first.tap()
    names_on(page, 2)


def test_an_answer_counts_only_for_the_question_that_was_on_the_screen(visit, database, photos):
    design = Design(pictures=photos, task="triplet", random_share=1.0)
    page, server = visit(site=StudySite(database, design))
    page.goto(f"{page.url}?participant=ann")
    press(page, "Start")
    expect(first := page.locator("#choices button").first).to_be_enabled()
    expect(page.locator(".item img")).to_have_count(3)
    name = page.locator("#anchor img").get_attribute("alt")
    photos[int(name)].path.unlink()
    page.request.post(f"{page.url.split('?')[0]}api/participants", data={"id": "ann"})
    first.click()
    expect(page.locator("#note")).to_contain_text("That question was replaced")
    expect(page.get_by_alt_text(name, exact=True)).to_have_count(0)
    assert server.site.status().result()["answers"] == 0
    first.click()
    expect(page.locator("#count")).to_contain_text("Question 2 of")


def test_an_outage_does_not_count_towards_an_answer(visit):
    page, server = visit(options=4)
    page.clock.install()
    page.reload()
    begin(page)
    names_on(page, 1)
    server.link.is_down = True
    page.keyboard.press("1")
    while not page.locator("#message").text_content():
        page.clock.fast_forward(60_000)
    server.link.is_down = False
    names_on(page, 1)
    with page.expect_request(lambda request: request.method == "POST") as sent:
        page.keyboard.press("1")
    assert sent.value.post_data_json["seconds"] < 60
