"""What the scenarios share: Chromium, the binary, and the page's controls.

tests/cli/browser.rs runs a scenario in a scratch folder, as `python FILE.py AUDITOR SCENARIO`.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AUDITOR, SCENARIO = sys.argv[1:]
# Generous, since the machine may be busy. Nothing waits this long when all is well.
PATIENCE_MS = int(os.environ.get("AUDITOR_TEST_PATIENCE_MS", 90_000))
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def run(*scenarios):
    """Runs the scenario that the command line names. A script error or a breach of the CSP fails it."""
    with sync_playwright() as playwright:
        chromium = shutil.which(os.environ.get("AUDITOR_TEST_CHROMIUM", "chromium"))
        assert chromium, "put chromium on PATH, or name it in AUDITOR_TEST_CHROMIUM"
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, problems = browser.new_page(viewport={"width": 1400, "height": 800}), []
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: re.search("Content.Security|Trusted", said.text) and problems.append(said.text))
        try:
            {scenario.__name__: scenario for scenario in scenarios}[SCENARIO](page)
        finally:
            assert not problems, problems


def auditor(arguments):
    done = subprocess.run([AUDITOR, *arguments.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def serving(page, *flags, **environment):
    command = [AUDITOR, "serve", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if line.startswith("listening on"))
            page.goto(url)
            yield url
            page.goto("about:blank")
        finally:
            server.kill()


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().split("\n") if line]


def write_lines(name, values):
    Path(name).write_text("".join(f"{json.dumps(value)}\n" for value in values))


def open_report(page, link=""):
    """Loads the report afresh, as the receiver of a link would."""
    page.goto("about:blank")
    page.goto(Path("report.html").resolve().as_uri() + link)
    expect(page.locator("nav")).to_be_visible()


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def title(page):
    return page.locator("#reader h1")


def search(page, words):
    press(page, "/")
    page.keyboard.insert_text(words)
    press(page, "Enter")


def expect_listed(page, count):
    if count:
        expect(page.locator(".item").first).to_have_attribute("aria-setsize", str(count))
    else:
        expect(page.locator("#list")).to_have_text("Nothing matches.")


def expect_counts_to_open_their_rows(page, selector, number_in=None):
    """Follows each count on this view, and comes back."""
    counts = page.locator(selector)
    assert counts.count(), selector
    for at in range(counts.count()):
        link = counts.nth(at)
        shown = int(re.search(r"\d+", (link.locator(number_in) if number_in else link).inner_text())[0])
        link.click()
        expect_listed(page, shown)
        page.go_back()
        expect(page.locator(".sheet")).to_be_visible()


def export(page):
    """The listed rows, from the file that the page saves as export.csv."""
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as("export.csv")
    with open("export.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
