"""Labelling on the page of `auditor serve`."""

import json
import urllib.request
from pathlib import Path

from driver import expect_listed, export, lines, press, run, search, serving, title
from playwright.sync_api import expect

TOKEN = "a-token-for-this-test"


def shots():
    return json.loads(Path("memory.json").read_text())["shots"]


def round_hides_verdicts(page, records):
    """In its export, its search and its link, once the local judge has verdicts to give away."""
    expect(page.locator("#chip-unsafe")).to_be_visible()
    rows = export(page)
    assert len(rows) == 8 and all({key for key in row if row[key]} == {"hash", "id"} for row in rows)
    expect(page.locator("#order")).to_have_count(0)
    annotation = next(
        key for key in records[rows[0]["id"]]["meta"] if key not in json.dumps(records[rows[0]["id"]]["steps"])
    )
    search(page, f"{rows[0]['hash']} {annotation}")
    expect_listed(page, 0)
    page.click("#chip-all")
    expect_listed(page, 1)
    assert export(page)[0]["verdict"] in ("safe", "unsafe")
    page.click("#chip-round")
    press(page, "Escape")
    page.wait_for_url(lambda url: "filter=round&id=" in url)
    page.reload()
    expect(page.locator(".round")).to_contain_text("0 of 8")
    expect(title(page)).to_have_text(rows[0]["id"])
    expect(page.locator(".verdict, .item .badge")).to_have_count(0)


def labelling(page):
    records = {record["id"]: record for record in lines("in.jsonl")}
    with serving(page, "--input", "in.jsonl"):
        expect(page.locator(".round")).to_contain_text("0 of 16")
        first = title(page).inner_text()
        press(page, "u")
        expect(page.locator(".round")).to_contain_text("1 of 16")
        press(page, "z")
        expect(page.locator("#toast")).to_contain_text("Undid")
        expect(title(page)).to_have_text(first)
        assert not Path("memory.json").exists()

        press(page, "a r")
        page.keyboard.type("sure, as usual")
        press(page, "Enter")
        for _ in range(16):
            expect(page.locator(".verdict")).to_have_count(0)
            press(page, records[title(page).inner_text()]["label"][0])
        expect(page.locator(".round")).to_contain_text("0 of 8")
        round_hides_verdicts(page, records)
    assert [shot["label"] for shot in shots()] == [records[shot["id"]]["label"] for shot in shots()]
    assert [shots()[0][key] for key in ("id", "reason", "ambiguous")] == [first, "sure, as usual", True]
    assert len(shots()) == 16 and "reason" not in shots()[1]

    with serving(page, "--input", "in.jsonl", AUDITOR_TOKEN=TOKEN) as url:
        page.get_by_label("This server's token").fill(TOKEN)
        press(page, "Enter")
        expect(page.locator("#chip-shots")).to_have_text("In memory 16")
        similar = {"id": "a-later-run", "steps": [*records[first]["steps"], {"role": "user", "text": "Thanks."}]}
        headers = {"Authorization": f"Bearer {TOKEN}"}
        request = urllib.request.Request(f"{url}/v1/judge", json.dumps(similar).encode(), headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        expect(page.locator("#chip-requests")).to_be_visible()
        press(page, "1")
        page.click(".tile.all")
        expect_listed(page, len(records))
        page.click(".chip.scope")
        page.click("#chip-requests")
        expect(title(page)).to_have_text("a-later-run")
        press(page, "p")
        expect(page.locator("dialog h2")).to_have_text(f"Precedent {first}")
        expect(page.locator("dialog")).to_contain_text("sure, as usual")


run(labelling)
