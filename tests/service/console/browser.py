"""Real Chromium, and a page that notes whatever a user's browser should never do."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_PATIENCE = 60_000  # milliseconds, for a busy machine

expect.set_options(timeout=_PATIENCE)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)


@contextmanager
def watched_page(browser, server):
    """Fails on any error in the page, and on any request to another origin.

    Chromium logs each HTTP error. A test that provokes one adds words of that message to `page.excused`.
    """
    origin, faults = f"http://127.0.0.1:{server.port}/", []

    with browser.new_context(base_url=origin, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(_PATIENCE)
        context.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page = context.new_page()
        page.excused = []
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(f"a script ran: {dialog.message}"), dialog.dismiss()))
        yield page
        assert [fault for fault in faults if not any(words in fault for words in page.excused)] == []


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def cells(page, table):
    """The text of a table's body, once it is there."""
    rows = page.get_by_role("table", name=table, exact=True).locator("tbody tr")
    rows.first.wait_for()
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))")


def as_number(text):
    return float(text.replace(",", ""))


def copy_command(page):
    button(page, "Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def run_in_shell(command, folder, **environment):
    """What the command prints, as JSON."""
    environment["PATH"] = os.environ["PATH"]
    done = subprocess.run(["sh"], input=command.encode(), cwd=folder, env=environment, capture_output=True, check=True)
    return json.loads(done.stdout)
