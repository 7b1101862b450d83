"""The page in Chromium, with pictures that are slow or fail, on odd keyboards and small screens."""

import io
import json
import re

import numpy as np
import pytest
from marks import slow
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from compsearch_jax.live.database import reading
from compsearch_jax.live.search.settings import parse_strategies

pytest_plugins = ["chromium"]
PICTURES, RETRIES, API = map(re.compile, ("/pictures/", "again=", "/api/"))


@pytest.fixture
def pictures(pictures):
    """Rings on a transparent ground: white in the even pictures, and black in the odd."""
    rings = [one._replace(path=one.path.with_suffix(".png")) for one in pictures]
    for number, picture in enumerate(rings):
        image = Image.new("RGBA", (100, 100))
        ImageDraw.Draw(image).circle((50, 50), 40, None, "black" if number % 2 else "white", 12)
        image.save(picture.path)
    return rings


@pytest.fixture
def options():
    return 4


@pytest.fixture
def client(serving, options):
    with serving(
        strategies=parse_strategies("gamma-ckl" if options == 4 else "random", options)
    ) as client:
        yield client


@pytest.fixture
def page(browser, client):
    """Its `sent` lists the actions that it has posted."""
    with browser.new_context(has_touch=True) as context:
        page, errors = context.new_page(), []
        page.sent = []

        def note(request):
            if request.method == "POST" and "action" in request.post_data_json:
                page.sent.append(request.post_data_json)

        page.on("request", note)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(str(client.base_url))
        yield page
        assert errors == []


def button(page, name):
    return page.get_by_role("button", name=name).first


def begin(page, mode="any"):
    if mode == "any":
        button(page, "Think of any picture").click()
    button(page, "I have one in mind" if mode == "any" else "Find the one shown").click()


def on_screen(page, number):
    """The names of the pictures, once that screen takes an answer."""
    expect(page.locator("#progress")).to_have_text(f"Screen {number}")
    expect(button(page, "Closest")).to_be_enabled()
    return visible_pictures(page)


def visible_pictures(page):
    return page.locator(".option img:visible").evaluate_all(
        "all => all.filter(image => image.naturalWidth).map(image => image.alt)"
    )


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def try_every_answer(page):
    """By mouse, touch and keyboard, with none of Playwright's waiting for a button to work."""
    expect(button(page, "Give up")).to_be_enabled()
    for action in "closest", "found", "cant-tell":
        element = page.locator(f"[data-action={action}]").first
        page.mouse.click(*middle(element))
        page.touchscreen.tap(*middle(element))
        element.focus()
        for key in "Enter", "Space":
            page.keyboard.press(key)
    for key in "1", "Shift+Digit1", "a", "0":
        page.keyboard.press(key)


def hold_one(page):
    """Let all pictures through but the next, whose request goes in the list."""
    held = []
    page.route(PICTURES, lambda route: route.continue_() if held else held.append(route))
    return held


def stored_answers(database):
    with reading(database) as db:
        return db.execute("SELECT * FROM answers ORDER BY revision").fetchall()


def test_no_answer_counts_until_every_picture_has_come(page, client, database):
    page.clock.install()
    begin(page)
    first = on_screen(page, 1)
    held = hold_one(page)
    page.route(RETRIES, lambda route: route.abort())  # On a slow machine, one would end the wait.
    button(page, "Closest").tap()
    expect(page.get_by_text("Loading the pictures")).to_be_visible()
    try_every_answer(page)
    assert (len(page.sent), visible_pictures(page)) == (1, [])

    # A press that begins during the wait is no choice among what comes after it.
    page.mouse.move(*middle(button(page, "Closest").locator("span")))
    page.mouse.down()
    page.clock.fast_forward(5000)
    released = page.evaluate("performance.now()")
    held[0].continue_()
    page.unroute(RETRIES)
    second = on_screen(page, 2)
    page.mouse.up()
    page.keyboard.press("3")
    longest = (page.evaluate("performance.now()") - released) / 1000
    on_screen(page, 3)

    assert [body["position"] for body in page.sent] == [0, 2]
    answers, cards = stored_answers(database), client.site.cards
    shown = [[cards[number]["name"] for number in json.loads(one["options"])] for one in answers]
    assert shown == [first, second]
    assert 0 < answers[1]["seconds"] <= page.sent[1]["seconds"] <= longest


FAILURES = {
    "no connection": lambda route: route.abort(),
    "not found": lambda route: route.fulfill(status=404),
    "no picture": lambda route: route.fulfill(content_type="image/png", body="<html>"),
}


@pytest.mark.parametrize(
    ("mode", "failure"),
    [("shown", "no connection"), slow("any", "not found"), slow("any", "no picture")],
)
def test_a_picture_that_fails_takes_no_answer_and_is_fetched_again(page, client, mode, failure):
    """The one that fails is the target if there is one, and else the last option."""
    search = client.start(mode)
    broken = re.compile((search["target"] or search["options"][-1])["url"])
    page.route(broken, FAILURES[failure])
    page.evaluate("id => sessionStorage.setItem('compsearch-search', id)", search["search"])
    page.reload()
    expect(page.get_by_text("A picture has not loaded")).to_be_visible()
    try_every_answer(page)
    page.unroute(broken)
    assert (len(on_screen(page, 1)), page.sent) == (4, [])
    assert page.locator("img:visible").evaluate_all("all => all.every(one => one.naturalWidth)")
    expect(page.get_by_text("A picture has not loaded")).to_be_hidden()


@pytest.mark.slow
def test_a_picture_that_hangs_can_be_left_by_undo_and_is_asked_for_again(page):
    page.clock.install()
    begin(page)
    first = on_screen(page, 1)
    held = hold_one(page)
    page.keyboard.press("1")
    expect(page.get_by_text("Loading the pictures")).to_be_visible()
    button(page, "Undo").click()
    assert on_screen(page, 1) == first
    held.pop().continue_()
    page.keyboard.press("2")
    expect(page.get_by_text("Loading the pictures")).to_be_visible()
    page.clock.fast_forward(11_000)
    assert len({*on_screen(page, 2), *first}) == 8


def test_keys_mean_the_same_on_other_layouts(page):
    begin(page)
    on_screen(page, 1)
    page.dispatch_event("body", "keydown", {"code": "Digit2", "key": "2", "shiftKey": True})
    on_screen(page, 2)
    assert (page.sent[0]["action"], page.sent[0]["position"]) == ("closest", 1)
    for code, key, shift, meaning in (
        ("Digit2", "é", False, {"action": "closest", "position": 1}),
        ("Digit0", "0", True, {"action": "cant-tell"}),
        ("KeyQ", "a", False, {"action": "found", "position": 0}),
        ("KeyA", "q", False, None),
        ("Digit2", "@", True, {"action": "found", "position": 1}),
        ("KeyR", "r", False, {"action": "closest", "position": 9}),
        ("KeyY", "Y", True, {"action": "found", "position": 15}),
        ("KeyU", "г", False, {"action": "undo"}),
    ):
        event = {"code": code, "key": key, "shiftKey": shift}
        script = "async event => (await import('./keys.js')).meaningOf(event)"
        assert page.evaluate(script, event) == meaning


@pytest.mark.slow
def test_giving_up_is_apart_from_undo_and_asks_first(page):
    page.set_viewport_size({"width": 360, "height": 600})
    begin(page)
    on_screen(page, 1)
    expect(page.locator("#how")).to_contain_text("If yours is here, press “It’s mine”")
    expect(page.get_by_role("button", name="It’s mine")).to_have_count(4)
    undo, give_up = (button(page, name).bounding_box() for name in ("Undo", "Give up"))
    assert give_up["x"] - undo["x"] - undo["width"] >= 44
    button(page, "Give up").dblclick()
    expect(button(page, "Keep searching")).to_be_enabled()
    page.keyboard.press("1")
    button(page, "Keep searching").click()
    button(page, "Give up").click()
    button(page, "End the search").click()
    expect(button(page, "Find the one shown")).to_be_visible()
    assert [body["action"] for body in page.sent] == ["give-up"]


def test_white_and_black_artwork_both_show(page):
    button(page, "Think of any picture").click()
    for name in "picture 0", "picture 1":
        image = page.get_by_alt_text(name, exact=True)
        image.evaluate("image => image.decode()")
        grey = np.asarray(Image.open(io.BytesIO(image.screenshot())).convert("L"), int)
        row = grey[len(grey) // 2]
        assert abs(row[round(0.16 * len(row))] - row[len(row) // 2]) > 100
    assert row[len(row) // 2] == 255


@pytest.mark.slow
def test_a_reload_while_the_server_fails_offers_to_try_again(page):
    page.clock.install()
    begin(page)
    first = on_screen(page, 1)
    page.route(API, lambda route: route.fulfill(status=503))
    page.reload()
    while not button(page, "Try again").is_visible():
        page.clock.run_for(1000)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.unroute(API)
    button(page, "Try again").click()
    assert on_screen(page, 1) == first


@pytest.mark.parametrize(
    ("mode", "options"),
    [("shown", 4), slow("any", 4), ("shown", 16), slow("any", 7), slow("any", 2)],
)
def test_a_hint_covers_nothing_and_all_fits_a_phone(page, mode, options):
    begin(page, mode)
    assert len(on_screen(page, 1)) == options
    refusal = {"detail": "That is not quite it. Pick the closest."}
    page.route(API, lambda route: route.fulfill(status=422, json=refusal))
    page.keyboard.press("a")
    hint = page.get_by_text(refusal["detail"])
    for width, height in (568, 320), (667, 331), (844, 390), (320, 568), (390, 664), (1366, 650):
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("new Promise(requestAnimationFrame)")
        expect(hint).to_be_in_viewport(ratio=1)
        boxes = page.get_by_role("button").evaluate_all(
            "all => all.map(one => one.getBoundingClientRect().toJSON())"
        )
        assert max(box["bottom"] for box in boxes) <= hint.bounding_box()["y"]
        assert max(box["right"] for box in boxes) <= width
        assert min(min(box["width"], box["height"]) for box in boxes) >= 24


@pytest.mark.slow
@pytest.mark.parametrize("options", [16])
def test_each_of_sixteen_options_has_the_keys_that_it_shows(page):
    begin(page)
    first = on_screen(page, 1)
    keys = page.locator(".option kbd").all_text_contents()
    assert len({*keys, "0", "U"}) == 34
    page.keyboard.press(keys[-2].lower())
    second = on_screen(page, 2)
    assert (len(second), len({*first, *second})) == (14, 30)
    page.keyboard.press(keys[2 * 11 + 1].lower())
    expect(page.locator("#found-name")).to_have_text(second[11])
    assert [(one["action"], one["position"]) for one in page.sent] == [
        ("closest", 15),
        ("found", 11),
    ]
