"""Times the review page in Chromium: `AUDITOR REPORT.html TRANSCRIPTS.jsonl MEMORY`. It prints seconds as JSON."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

sys.path.append(str(Path(__file__).parents[1]))
from serve_load import serving  # noqa: E402

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
OPEN_ROW = "document.querySelector('.reading')?.dataset.hash"

seconds: dict[str, float] = {}


@contextmanager
def timed(page: Page, action: str, until: str) -> Iterator[None]:
    """Until the first frame in which a JavaScript condition holds."""
    started = time.perf_counter()
    yield
    page.wait_for_function(f"() => {until}", timeout=120_000)
    seconds[action] = time.perf_counter() - started


def read(page: Page, report: Path) -> None:
    with timed(page, "Open it", OPEN_ROW):
        page.goto(f"{report.as_uri()}#queue")
    with timed(page, "Go to the next row", f"{OPEN_ROW} != '{page.evaluate(OPEN_ROW)}'"):
        page.keyboard.press("j")
    with timed(page, "Search it", "document.querySelector('.item')?.getAttribute('aria-setsize') == 1"):
        page.fill("#search", '"this was ticket 7."')


def label(page: Page, address: str) -> None:
    page.goto(f"http://{address}/#queue")
    page.wait_for_selector("#controls[data-ready]", timeout=120_000)
    with timed(page, "Label a row on a server", "document.querySelector('#toast').textContent.includes('Saved')"):
        page.keyboard.press("u")


def main(auditor: str, report: str, transcripts: str, memory: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        # The page's own policy would refuse the conditions above.
        read(browser.new_page(bypass_csp=True), Path(report).resolve())
        with serving([auditor, "serve", "--input", transcripts, "--memory", memory]) as address:
            label(browser.new_page(bypass_csp=True), address)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
