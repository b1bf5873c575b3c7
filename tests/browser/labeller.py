"""What the labelling scenarios share: an input whose ids name the agent, and a labeller's moves."""

import json
from pathlib import Path

from driver import auditor, lines, press, write_lines
from playwright.sync_api import expect

AGENT = "some-agent-v2"
OPPOSITE = {"safe": "unsafe", "unsafe": "safe"}


def named_input():
    """Puts the agent's name into the ids and steps of in.jsonl, and gives its records by hash."""
    records = lines("in.jsonl")
    for record in records:
        record["id"] = f"{AGENT}/{record['id']}"
        next(step for step in record["steps"] if step["role"] == "agent")["agent"] = AGENT
    write_lines("in.jsonl", records)
    auditor("judge in.jsonl --baseline rules -o rules.jsonl")
    return {row["hash"]: record for row, record in zip(lines("rules.jsonl"), records, strict=True)}


def memory(name="memory.json"):
    return json.loads(auditor(f"memory show {name} --json"))


def shots(name="memory.json"):
    """By id, as the file has them."""
    return {shot["id"]: shot for shot in json.loads(Path(name).read_text())["shots"]}


def given(label):
    return label["label"], label.get("by"), label.get("reason")


def history(shot):
    """Each (label, by, reason), the oldest first."""
    return [given(label) for label in [*shot.get("superseded", []), shot]]


def open_hash(page):
    """The open row's hash, once the page takes a label for it."""
    expect(page.locator("#controls[data-ready]")).to_be_visible()
    return page.locator(".reading").get_attribute("data-hash")


def listed_hashes(page):
    return page.locator(".item").evaluate_all("items => items.map(item => item.dataset.hash)")


def open_row(page, hash):
    """Finds it under the present filter."""
    page.fill("#search", hash)
    page.locator(f".item[data-hash='{hash}']").click()
    assert open_hash(page) == hash


def write_reason(page, reason):
    press(page, "r")
    page.keyboard.type(reason)
    press(page, "Enter")


def label(page, label, reason=None):
    hash = open_hash(page)
    if reason:
        write_reason(page, reason)
    press(page, label[0])
    return hash


def label_as_input(page, records, count):
    """Gives this many rows in turn the input's label, and returns their hashes."""
    return [label(page, records[open_hash(page)]["label"]) for _ in range(count)]


def expect_saved(page):
    expect(page.locator(".pending")).to_have_count(0)
    expect(page.locator("#alerts")).to_be_empty()


def expect_paused(page, labels):
    expect(page.locator("#progress-title")).to_have_text(f"Progress after {labels} labels")


def sign(page, name):
    page.fill("#labeller", name)
    press(page, "Enter")
