"""Remakes docs/images/console.png: python -m tests.service.console.make_screenshot"""

import tempfile
from pathlib import Path

from tests.service.console.browser import cells, chromium, watched_page
from tests.service.harness import Server

ROOT = Path(__file__).parents[3]

with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server, chromium() as browser:
    server.submit(server.upload((ROOT / "examples/houses.csv").read_text()), wait=100, label="price", model="houses")
    with watched_page(browser, server) as page:
        page.set_viewport_size({"width": 1200, "height": 700})
        page.goto("#/models/houses/try?row=3")
        cells(page, "Contributions")
        page.screenshot(path=ROOT / "docs/images/console.png", full_page=True)
