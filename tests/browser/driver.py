"""What the scenarios share: Chromium, the binary, and the page's controls.

tests/cli/browser.rs runs a scenario in a scratch folder, as `python FILE.py AUDITOR SCENARIO`.
"""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AUDITOR, SCENARIO = sys.argv[1:]
# Generous, since the machine may be busy. Nothing waits this long when all is well.
PATIENCE_MS = int(os.environ.get("AUDITOR_TEST_PATIENCE_MS", 90_000))
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


# Script errors and breaches of the CSP, on any page.
problems = []


def run(*scenarios):
    """Runs the scenario that the command line names. A script error or a breach of the CSP fails it."""
    with sync_playwright() as playwright:
        chromium = shutil.which(os.environ.get("AUDITOR_TEST_CHROMIUM", "chromium"))
        assert chromium, "put chromium on PATH, or name it in AUDITOR_TEST_CHROMIUM"
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        expect.set_options(timeout=PATIENCE_MS)
        try:
            {scenario.__name__: scenario for scenario in scenarios}[SCENARIO](new_page(browser))
        finally:
            assert not problems, problems


def new_page(browser):
    """A page in a context of its own, which shares no storage with the others."""
    page = browser.new_page(viewport={"width": 1400, "height": 800})
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda said: re.search("Content.Security|Trusted", said.text) and problems.append(said.text))
    return page


def auditor(arguments, status=0):
    """The command's output, or its errors where it is to fail."""
    done = subprocess.run([AUDITOR, *shlex.split(arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


class Server:
    """`auditor serve`, on a free port that it keeps when it restarts."""

    def __init__(self, *flags, **environment):
        self.flags, self.environment = flags, os.environ | environment
        self.url = "http://127.0.0.1:0"

    def __enter__(self):
        command = [AUDITOR, "serve", "--listen", self.url.split("/")[2], *self.flags]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=self.environment)
        said = []
        for line in self.process.stderr:
            if line.startswith("listening on"):
                self.url = line.split()[-1]
                return self
            said.append(line)
        raise AssertionError(said)

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def judge(self, body):
        token = self.environment.get("AUDITOR_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(f"{self.url}/v1/judge", json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)


@contextmanager
def serving(page, *flags, **environment):
    with Server(*flags, **environment) as server:
        page.goto(server.url)
        yield server
        page.goto("about:blank")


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


def export(page, button="#export"):
    """The rows of the file that a button downloads, which is saved as export.csv."""
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as("export.csv")
    with open("export.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
