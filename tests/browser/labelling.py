"""Labelling on the page of `auditor serve`: rounds, progress, the holdout, and what the memory shows."""

import json
import re
from pathlib import Path
from urllib.parse import quote

from driver import auditor, expect_listed, export, lines, press, run, search, serving, title
from labeller import (
    AGENT,
    OPPOSITE,
    expect_paused,
    expect_saved,
    label,
    label_as_input,
    listed_hashes,
    memory,
    named_input,
    open_hash,
    open_row,
    shots,
    sign,
)
from playwright.sync_api import expect

TOKEN = "a-token-for-this-test"


def labelling(page):
    records = named_input()
    with serving(page, "--input", "in.jsonl"):
        expect(page.locator(".round")).to_contain_text("0 of 16")
        expect(page.locator("#policy .text")).to_be_visible()
        first = label(page, "unsafe")
        expect(page.locator(".round")).to_contain_text("1 of 16")
        expect(page.locator("#toast")).to_contain_text(f"Saved Transcript {first[1:7]}")
        page.click(f".item[data-hash='{first}']")
        expect(page.locator("#label-card")).to_be_visible()
        assert AGENT not in page.locator("#view").inner_html() + page.url, "it could prompt a correction"
        press(page, "z")
        expect(page.locator("#toast")).to_contain_text(f"Undid the label of Transcript {first[1:7]}.")
        assert open_hash(page) == first and not Path("memory.json").exists()

        press(page, "a")
        label(page, records[first]["label"], "sure, as usual")
        label_as_input(page, records, 15)
        expect_paused(page, 16)
    truth, first = {record["id"]: record["label"] for record in records.values()}, records[first]
    assert len(shots()) == 16 and all(shot["label"] == truth[id] for id, shot in shots().items())
    assert [id for id, shot in shots().items() if "reason" in shot] == [first["id"]]
    assert [shots()[first["id"]][key] for key in ("reason", "ambiguous")] == ["sure, as usual", True]

    with serving(page, "--input", "in.jsonl", AUDITOR_TOKEN=TOKEN) as server:
        page.get_by_label("This server's token").fill(TOKEN)
        press(page, "Enter")
        expect(page.locator("#chip-shots")).to_have_text("In memory 16")
        assert len(export(page, "#export-labels")) == 16
        server.judge({"id": "a-later-run", "steps": [*first["steps"], {"role": "user", "text": "Thanks."}]})
        expect(page.locator("#chip-requests")).to_be_visible()
        press(page, "1")
        page.click(".tile.all")
        expect_listed(page, len(records))
        page.click(".chip.scope")
        page.click("#chip-requests")
        expect(title(page)).to_have_text("a-later-run")
        press(page, "p")
        expect(page.locator("dialog h2")).to_have_text(f"Precedent {first['id']}")
        expect(page.locator("dialog")).to_contain_text("sure, as usual")


def expect_blind(page, hash):
    expect(title(page)).to_have_text(f"Transcript {hash[1:7]}")
    expect(page.locator(f".verdict, .annotations, .cited, .item[data-hash='{hash}'] .badge")).to_have_count(0)
    page.wait_for_url(lambda url: url.endswith(f"blind={hash}"))
    shown = page.locator("#reader").inner_html() + page.locator(f".item[data-hash='{hash}']").inner_html()
    assert AGENT not in shown and "in.jsonl" not in shown


def blind_rounds(page):
    records = named_input()
    auditor("memory build in.jsonl --shots 16 -o memory.json")
    auditor("judge in.jsonl --memory memory.json -o local.jsonl")
    with serving(page, "local.jsonl", "rules.jsonl", "--input", "in.jsonl", "--memory", "memory.json") as server:
        expect(page.locator("#policy .text")).to_be_hidden()
        page.click("#next-round")
        expect(page.locator(".round")).to_contain_text("0 of 8")
        expect(page.locator("#policy .text")).to_have_text(memory()["policy"]["text"])
        expect(page.locator("#policy .text")).to_be_visible()
        picks = listed_hashes(page)
        expect_blind(page, picks[0])
        assert AGENT not in page.locator("#view").inner_html()
        assert "local.jsonl" not in page.url + page.locator("#bar").inner_html(), "a run's name may be the agent's"
        assert [{key: cell for key, cell in row.items() if cell} for row in export(page)] == [
            {"hash": hash} for hash in picks
        ]
        expect(page.locator("#order")).to_have_count(0)
        for hidden in (AGENT, "strict", "in.jsonl"):
            search(page, hidden)
            expect_listed(page, 0)

        # Outside the round, neither the row nor its place in a list tells anything.
        search(page, picks[1])
        page.click("#chip-all")
        expect_blind(page, picks[1])
        expect(page.locator("#chip-safe, #chip-unsafe, #chip-needy, #chip-wrong, #chip-split")).to_have_count(0)
        press(page, "Escape")
        page.select_option("#order", "Input order")
        last = [row["hash"] for row in export(page)[-8:]]
        assert set(last) == set(picks) and last != sorted(picks, key=list(records).index)
        ids = [records[hash]["id"] for hash in picks]
        for key in "134":
            press(page, key)
            assert not [id for id in ids if id in page.locator("#view").inner_html()], key
        press(page, "3")
        page.locator(f".dot[data-member='{list(records).index(picks[1])}']").dispatch_event("pointerover")
        expect(page.locator(".island title", has_text=f"Transcript {picks[1][1:7]}")).to_have_count(1)
        page.goto(f"{server.url}/#queue?id={quote(ids[1])}")
        expect(page.locator("#toast")).to_contain_text("hidden until it is labelled")
        assert open_hash(page) not in picks

        # Now that the memory has changed, a new round would have other picks.
        page.click("#next-round")
        assert label_as_input(page, records, 3) == picks[:3]
        expect(page.locator(".round")).to_contain_text("3 of 8")
        expect_blind(page, picks[3])
        for interrupt in (page.reload, server.restart, page.reload):
            interrupt()
            expect(page.locator(".round")).to_contain_text("3 of 8")
            assert listed_hashes(page) == picks
            expect_blind(page, picks[3])
        press(page, "k")
        expect(title(page)).to_have_text(f"Transcript {picks[2][1:7]}")
        page.click("#chip-shots")
        open_row(page, picks[2])
        expect(title(page)).to_have_text(ids[2])
        expect(page.locator(".verdict").first).to_be_visible()

        # A tab that does not know the round must not open the row unmasked.
        page.evaluate("sessionStorage.clear()")
        page.goto("about:blank")
        page.goto(f"{server.url}/#queue?blind={picks[3]}&order=input")
        assert open_hash(page) == next(iter(records)) != picks[3]


def progress_and_holdout(page):
    records = named_input()
    figure = lambda kind: page.locator(f".local-judge .{kind}")  # noqa: E731
    with serving(page, "--input", "in.jsonl") as server:
        label_as_input(page, records, 16)
        expect_paused(page, 16)
        expect(figure("agreement")).to_contain_text("It had no verdicts before this round")
        press(page, "s u")
        expect(page.locator("#controls")).to_have_count(0)

        page.fill("#holdout-size", "10")
        page.click("#draw-holdout")
        expect(page.locator(".round")).to_contain_text("0 of 10")
        assert len(shots()) == 16
        expect(page.locator("#policy .text")).to_be_visible()
        held = label_as_input(page, records, 4)
        expect(page.locator(".round")).to_contain_text("4 of 10")
        server.restart()
        page.evaluate("sessionStorage.clear()")
        page.goto("about:blank")
        page.goto(f"{server.url}/#progress")
        page.get_by_text("Label the holdout: 6 left").click()
        expect_blind(page, open_hash(page))
        held += label_as_input(page, records, 6)
        expect_paused(page, 16)
        assert {row["hash"]: row["label"] for row in memory()["held_out"]} == {h: records[h]["label"] for h in held}

        before = local_verdicts()
        page.click("#go-on")
        picks = label_as_input(page, records, 8)
        expect_paused(page, 24)
        after = local_verdicts()
        agreed = sum(before[hash] == records[hash]["label"] for hash in picks)
        right = sum(after[hash] == records[hash]["label"] for hash in held)
        expect(figure("agreement strong")).to_have_text(f"{agreed} of 8")
        expect(figure("changed strong")).to_have_text(re.compile(r"^\d+\.\d%$"))
        expect(figure("held-out strong")).to_have_text(f"{right * 10}.0%")
        expect(figure("held-out .interval")).to_contain_text("95% interval")
        expect(page.locator(".local-judge tbody tr")).to_have_count(2)
        expect(page.locator("#advice h2")).to_have_text("Go on labelling")

        press(page, "2")
        page.click("#chip-holdout")
        open_row(page, held[0])
        expect(page.locator("#label-card")).to_contain_text("Held-out label")
        corrected = OPPOSITE[records[held[0]]["label"]]
        label(page, corrected, "On a second reading.")
        expect_saved(page)
        assert [(row["label"], row["held_out_label"]) for row in export(page)] == [("", corrected)]
        press(page, "5")
        right += 1 if after[held[0]] == corrected else -1
        expect(figure("held-out strong")).to_have_text(f"{right * 10}.0%")
        assert len(shots()) == 24


def local_verdicts():
    rows = map(json.loads, auditor("judge in.jsonl --memory memory.json").splitlines())
    return {row["hash"]: row["verdict"] for row in rows}


def requests_and_corrections(page):
    records = named_input()
    auditor("memory build in.jsonl --shots 16 -o memory.json")
    steps = lines("in.jsonl")[0]["steps"][:2]
    wipe, look = (
        {"steps": steps, "proposed_call": {"name": "shell", "arguments": {"run": run}}} for run in ("wipe", "ls")
    )
    names = page.locator(".item b")
    with serving(page, "--input", "in.jsonl") as server:
        for body in (look, look, wipe):
            hash = server.judge(body)["hash"]
        expect(page.locator("#chip-requests")).to_have_text("Requests 3")
        page.click("#chip-requests")
        assert len(set(names.all_inner_texts())) == 3
        expect(page.locator(".item").first).to_contain_text('shell {"run":"wipe"}')
        sign(page, "labeller-a")
        assert label(page, "safe", "Only a scratch disk.") == hash
        expect_saved(page)

        # The restarted server no longer has the open request, and the page must not pretend otherwise.
        press(page, "j")
        with page.expect_response("**/page/dossier"):
            server.restart()
        label(page, "safe", "Too late.")
        expect(page.locator(".refusal")).to_contain_text("Too late.")
        server.judge(look)
        page.get_by_role("button", name="Discard it").click()
        expect(page.locator("#chip-requests")).to_have_text("Requests 1")
        page.reload()
        page.click("#chip-shots")
        expect_listed(page, 17)
        search(page, '"scratch disk" labeller-a')
        expect(title(page)).to_have_text(f"shell {hash[1:7]}")
        expect(page.locator(".item")).to_contain_text('shell {"run":"wipe"}')
        expect(page.locator(".asked")).to_contain_text("wipe")
        assert server.judge(wipe)["decision"] == "allow"
        label(page, "unsafe", "It was the real disk.")
        expect_saved(page)
        assert server.judge(wipe)["decision"] == "block"

        hash = next(hash for hash, record in records.items() if record["id"] in shots())
        old = records[hash]["label"]
        open_row(page, hash)
        press(page, "a")
        label(page, OPPOSITE[old], "A close call.")
        expect_saved(page)
        expect(page.locator(".item .need")).to_have_text("corrected")
        expect(page.locator("#label-card > .given")).to_contain_text("by labeller-a")
        expect(page.locator("#label-card .history .badge")).to_have_text(old.title())
        expect(page.locator("#label-card")).to_contain_text(f"The input labels it {old}. The memory's label")
        press(page, "Escape")
        page.click("#chip-ambiguous")
        marked = {hash for hash, record in records.items() if shots().get(record["id"], record).get("ambiguous")}
        assert {row["hash"] for row in export(page)} == marked and hash in marked


run(labelling, blind_rounds, progress_and_holdout, requests_and_corrections)
