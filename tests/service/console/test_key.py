"""A new server that has keys."""

import pytest
from playwright.sync_api import expect

from tests.service.console.browser import button, copy_command, link, run_in_shell, watched_page
from tests.service.harness import Server

API_KEY, PREDICT_KEY = "the-api-key-0123456789", "the-predict-key-0123456789"


@pytest.fixture(scope="module")
def locked(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("locked"), api_key=API_KEY, predict_key=PREDICT_KEY) as server:
        yield server


@pytest.fixture
def page(browser, locked):
    with watched_page(browser, locked) as page:
        yield page


def test_the_key_is_asked_for_once_and_never_shown(page, locked, frame, tmp_path):
    def enter(key):
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type(key)
        page.keyboard.press("Enter")

    page.excused += ["401", "403"]
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto("#/models")
    for key, reply in ("wrong", "That key is wrong."), (PREDICT_KEY, "can only predict"), (API_KEY, "No models yet"):
        enter(key)
        expect(page.get_by_text(reply)).to_be_visible()
    link(page, "Jobs").click()
    expect(page.get_by_text("No jobs yet")).to_be_visible()

    link(page, "Datasets").click()
    (tmp_path / "small.csv").write_text(frame.rename(columns={"y": "target"}).to_csv(index=False))
    page.locator("input[type=file]").set_input_files(tmp_path / "small.csv")
    button(page, "Train").click()
    link(page, "Open small@1").click()
    link(page, "Try a row").click()
    page.reload()
    command = copy_command(page)
    assert API_KEY not in " ".join([command, page.content(), *addresses])
    assert run_in_shell(command, tmp_path, BOOSTYARD_API_KEY=API_KEY) == locked.predict("small", frame[:1])

    button(page, "Forget key").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("This server needs a key")
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_reference_can_be_tried_with_the_key(page):
    page.goto("docs")
    button(page, "Authorize").click()
    page.locator(".auth-container input").fill(API_KEY)
    page.locator(".auth-container button[type=submit]").click()
    button(page, "Close").last.click()
    operation = page.locator("#operations-Jobs-list_jobs")
    operation.locator(".opblock-summary-control").click()
    button(operation, "Try it out").click()
    button(operation, "Execute").click()
    expect(operation.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    expect(operation.locator(".live-responses-table")).to_contain_text('"items"')
