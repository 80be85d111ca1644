"""The playground, in real Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tercet.testing import Script
from tests.gateway.support import TOOLS, call
from tests.processes import wait_until

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def page(browser, keyed_stack, key):
    """The page with its key typed in. It must throw nothing and ask no other server."""
    with browser.new_context(viewport={"width": 1360, "height": 800}) as context:
        page = context.new_page()
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(keyed_stack.url)
        expect(page.locator("#model")).to_have_text("This server needs a key.")
        page.get_by_label("API key").fill(key)
        yield page
    assert errors == []
    assert [url for url in urls if not url.startswith(keyed_stack.url)] == []


def send(page, *pieces, before="", **script):
    page.get_by_label("Message").fill(before + Script(pieces, **script).as_prompt())
    page.keyboard.press("Enter")


def test_a_tool_loop_is_shown_and_traced(page):
    page.locator("[name=tools]").fill(json.dumps(TOOLS))
    send(page, "<think>hm</think>", call("a", '{"n": 7}'), call("b"))
    expect(page.locator(".call")).to_have_count(2)
    expect(page.locator(".summary")).to_have_count(1)
    expect(page.locator(".reasoning")).to_have_text("hm")
    expect(page.locator(".call code")).to_have_text(['{"n": 7}', "{}"])
    expect(page.locator("[data-part=prompt]")).to_contain_text("<|im_start|>assistant")
    expect(page.locator("[data-part=output] .sampled").first).to_have_text("<think>")
    expect(page.locator(".events dt")).to_contain_text(["reasoning", "call_start", "call_end"])
    expect(page.locator(".hop")).to_have_count(6)

    page.get_by_label("Result of a").fill("first result")
    page.keyboard.press("Enter")
    page.keyboard.type(Script(["Done."]).as_prompt())
    page.keyboard.press("Enter")
    expect(page.locator(".content")).to_have_text("Done.")
    expect(page.locator("[data-part=prompt]")).to_contain_text("first result")

    page.locator(".summary").first.click()
    expect(page.locator("[data-part=prompt]")).not_to_contain_text("first result")


def test_what_users_and_models_write_stays_text(page):
    page.locator("[name=tools]").fill(json.dumps(TOOLS))
    arguments = json.dumps({"s": MARKUP})
    pieces = [f"<think>{MARKUP}</think>", MARKUP, call("a", arguments), call(MARKUP[:3])]
    send(page, *pieces, before=MARKUP)
    expect(page.locator(".summary")).to_be_visible()
    for place in (".user", ".reasoning", ".content", "[data-part=prompt]", ".events"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator(".call.aborted")).to_contain_text(MARKUP[:3])
    expect(page.locator(".call input")).to_have_count(1)
    expect(page.locator("#chat img, #trace img")).to_have_count(0)


def test_a_schema_reaches_the_engine_with_its_key_order_and_digits(page):
    properties = '{"z": {"const": 9007199254740993}, "1": {"type": "null"}}'
    page.locator("[name=schema]").fill(f'\ufeff{{"type": "object", "properties": {properties}}}')
    send(page, "{}")
    expect(page.locator(".content")).to_have_text("{}")
    grammar = page.locator("[data-part=grammar]").text_content()
    assert grammar.index("9007199254740993") < grammar.index("null")


def test_broken_json_is_reported_with_its_line_and_the_message_is_kept(page):
    page.locator("[name=schema]").fill('{\n"type": "object",\n}')
    expect(page.locator("[name=schema] + .problem")).to_contain_text("line 3")
    page.get_by_label("Message").fill("Hello")
    page.keyboard.press("Enter")
    expect(page.locator(".assistant .problem")).to_contain_text("line 3")
    expect(page.get_by_label("Message")).to_have_value("Hello")


def test_stop_reaches_the_engine_and_a_failure_is_no_clean_end(page, engine_cancellations):
    send(page, "Once upon", then="wait")
    expect(page.locator(".content")).to_have_text("Once upon")
    page.get_by_role("button", name="Stop").click()
    wait_until(engine_cancellations)
    send(page, "a time", then="fail")
    expect(page.locator(".assistant .problem")).to_contain_text(["Stopped", "engine failed"])
    expect(page.locator(".summary")).to_have_count(0)


def test_a_proxys_error_page_is_reported_by_its_status(page):
    page.route("**/playground/chat", lambda route: route.fulfill(status=503, body="<html>"))
    send(page, "Hello")
    expect(page.locator(".assistant .problem")).to_have_text("The server answered 503.")


def test_a_narrow_screen_shows_one_panel_at_a_time_and_never_scrolls_sideways(page):
    page.set_viewport_size({"width": 360, "height": 700})
    send(page, "x" * 300)
    expect(page.locator("#trace")).to_be_hidden()
    overflow = "node => node.scrollWidth - node.clientWidth"
    expect(page.locator(".summary")).to_be_visible()
    assert page.locator("#turns").evaluate(overflow) == 0
    page.locator(".summary").click()
    expect(page.locator("#chat")).to_be_hidden()
    assert page.locator("#trace").evaluate(overflow) == page.locator("html").evaluate(overflow) == 0
