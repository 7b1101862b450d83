"""The page in Chromium, on the real command."""

import re
import signal

import numpy as np
from playwright.sync_api import expect

from compsearch_jax.live.demo_faces import faces

pytest_plugins = ["chromium"]


def visit(browser, address, **device):
    page, errors = browser.new_context(**device).new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    return page, errors


def options(page, screen):
    """The names on that screen, once it takes an answer."""
    expect(page.locator("#progress")).to_have_text(f"Screen {screen}")
    expect(page.get_by_role("button", name="Can’t tell")).to_be_enabled()
    return page.locator(".option img:visible").evaluate_all("all => all.map(image => image.alt)")


def test_a_visitor_finds_a_face_through_an_undo_a_reload_and_a_crash(browser, serve, command):
    server, address = serve("--port 0 --no-learn")
    page, errors = visit(browser, address)
    page.get_by_role("button", name="Find the one shown").click()
    first, target = options(page, 1), page.locator("#target").get_attribute("alt")
    pictures, features = faces()
    points = dict(zip([one.name for one in pictures], features.points, strict=True))
    assert target not in first
    assert page.locator("#target").evaluate("image => image.naturalWidth") > 0

    def closest(names):
        name = min(names, key=lambda name: np.square(points[name] - points[target]).sum())
        return page.get_by_role("button", name=re.compile(rf"^{name}\b"))

    closest(first).dblclick(delay=60)
    second = options(page, 2)
    page.get_by_role("button", name="Undo").click()
    assert options(page, 1) == first
    closest(first).click()
    assert options(page, 2) == second
    page.reload()
    assert options(page, 2) == second

    server.kill()
    server.wait()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    server, _ = serve(f"--port {address.split(':')[-1][:-1]} --no-learn")
    page.reload()
    names, screen = options(page, 2), 2
    assert names == second
    while target not in names:
        closest(names).click()
        names = options(page, screen := screen + 1)
    page.get_by_role("button", name="That’s it").nth(names.index(target)).click()
    expect(page.get_by_role("heading")).to_have_text(f"Found in {screen} screens")
    assert (screen < 15, errors) == (True, [])

    server.send_signal(signal.SIGINT)
    assert (server.wait(60), server.stderr.read()) == (0, "")
    assert len(command("export faces.sqlite").out.splitlines()) == screen


def test_a_phone_with_a_keyboard_and_pictures_with_scripts(browser, serve, tmp_path):
    name = "<img src=x onerror=\"document.title='ran'\">"
    (tmp_path / "a.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 30"><circle r="9"/>'
        "<script>document.documentElement.id = 'ran'</script></svg>"
    )
    rows = "".join(f"{number}\t{name}\ta.svg\n" for number in range(13))
    (tmp_path / "items.tsv").write_text(f"id\tname\tpicture\n{rows}")
    server, address = serve("items.tsv --port 0 --no-learn --strategy random")
    phone = {"viewport": {"width": 360, "height": 600}, "is_mobile": True, "has_touch": True}
    page, errors = visit(browser, address, **phone)
    page.get_by_role("button", name="Think of any picture").tap()
    expect(page.get_by_role("button", name="I have one in mind")).to_be_enabled()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert options(page, 1) == [name] * 4
    for button in page.get_by_role("button").all():
        expect(button).to_be_in_viewport(ratio=1)
    for key, screen in ("2", 2), ("0", 3), ("u", 2), ("4", 3), ("1", 4):
        page.keyboard.press(key)
        names = options(page, screen)
    assert names == [name]
    page.keyboard.press("Shift+Digit1")
    expect(page.locator("#found-name")).to_have_text(name)
    assert (page.title(), errors) == ("Search by comparison", [])

    page.goto(page.locator("#found").evaluate("image => image.src"))
    assert page.locator("svg").get_attribute("id") is None
    page.goto((tmp_path / "a.svg").as_uri())  # Without the server's headers, it does run.
    assert page.locator("svg").get_attribute("id") == "ran"
    server.terminate()
    assert (server.wait(60), server.stderr.read()) == (0, "")
    assert not list(tmp_path.glob("*-wal"))
