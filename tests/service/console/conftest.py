import os

import pytest

from tests.service.console.browser import CHROMIUM, chromium, watched_page


@pytest.fixture(scope="module")  # while Playwright is open, no other test can run an event loop
def browser():
    if CHROMIUM is None:
        give_up = pytest.fail if os.environ.get("BOOSTYARD_REQUIRE_BROWSER") else pytest.skip
        give_up("The console's tests need `chromium` on the PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, api):
    with watched_page(browser, api) as page:
        yield page
