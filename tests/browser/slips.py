"""What must not cost a label or a reason: stray keys and clicks, half-finished edits, and a hung server."""

import signal

from driver import auditor, press, run, serving
from labeller import (
    OPPOSITE,
    expect_paused,
    expect_saved,
    history,
    label,
    label_as_input,
    listed_hashes,
    named_input,
    open_hash,
    open_row,
    shots,
    sign,
    write_reason,
)
from playwright.sync_api import expect

# It has every letter that changes a label.
TYPED = "unsure, since zones are not shown"
# Presses keys within one task, so that nothing is painted between them.
PRESS_AT_ONCE = """keys => [...keys].forEach(key =>
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })))"""


def stray_input(page):
    records = named_input()
    done = page.locator(".round b")
    with serving(page, "--input", "in.jsonl") as server:
        open_hash(page)
        picks = listed_hashes(page)
        # The second click comes after the next row is painted, as a person's does.
        page.dblclick("#label-safe", delay=60)
        expect(page.locator("#list")).to_be_focused()
        press(page, "Space Enter")
        expect_saved(page)
        expect(done).to_have_text("1 of 16 labelled")
        assert open_hash(page) == picks[1]

        page.evaluate(PRESS_AT_ONCE, "uu")
        expect(page.locator("#toast")).to_contain_text("was not labelled")
        expect_saved(page)
        expect(done).to_have_text("2 of 16 labelled")
        assert open_hash(page) == picks[2]

        # A save, a colleague's change and a restart all redraw the page in the middle of a reason.
        label_as_input(page, records, 1)
        press(page, "r")
        page.keyboard.type(TYPED)
        auditor(f"memory correct memory.json {records[picks[0]]['id']} --label unsafe")
        expect(page.locator(f".item[data-hash='{picks[0]}'] .badge")).to_have_text("Unsafe")
        page.keyboard.type(TYPED)
        with page.expect_response("**/page/verdicts"), page.expect_response("**/page/dossier"):
            server.restart()
        page.keyboard.type(TYPED)
        expect(page.locator("#reason")).to_be_focused()
        expect(page.locator("#reason")).to_have_value(TYPED * 3)
        press(page, "Enter")
        label_as_input(page, records, 13)

        # A reason that is begun as the round ends belongs to its last label.
        write_reason(page, TYPED)
        expect(page.locator("#label-card")).to_contain_text(TYPED)
        assert shots()[records[picks[-1]]["id"]]["reason"] == TYPED
        assert shots()[records[picks[3]]["id"]]["reason"] == TYPED * 3

        # Typed with no field to go into, it neither undoes a label nor begins a round.
        press(page, "5")
        page.keyboard.type("looks unsafe, since zones could not be used")
        expect(page.locator("#toast")).to_contain_text("taken for typing")
        expect_paused(page, 16)

        # A key that is on its way as a round arrives labels nothing.
        page.evaluate(f"""() => new MutationObserver((_, observer) => {{
            if (!document.querySelector(".reading")) return;
            observer.disconnect();
            setTimeout(() => ({PRESS_AT_ONCE})("s"), 100);
        }}).observe(document.body, {{ childList: true, subtree: true }})""")
        page.click("#go-on")
        expect(page.locator("#toast")).to_contain_text("was not labelled")
        expect(done).to_have_text("0 of 8 labelled")
    assert len(shots()) == 16


def reasons(page):
    records = named_input()
    auditor("memory build in.jsonl --shots 16 -o memory.json")
    hash, record = next((hash, record) for hash, record in records.items() if record["id"] not in shots())
    old, new = record["label"], OPPOSITE[record["label"]]
    reason, status = page.locator("#reason"), page.locator("#draft-status")
    with serving(page, "--input", "in.jsonl"):
        sign(page, "labeller-a")
        open_row(page, hash)
        press(page, "r o n e Shift+Enter t w o Escape")
        expect(status).to_contain_text("Not saved")
        press(page, "Escape j k j")
        page.reload()
        page.click("#chip-drafts")
        assert open_hash(page) == hash
        expect(reason).to_have_value("one\ntwo")
        expect(status).to_contain_text("Not saved")
        label(page, old)
        expect(status).to_have_text("Saved")

        press(page, "z")
        expect(page.locator("#toast")).to_contain_text("Undid")
        assert record["id"] not in shots()
        expect(reason).to_have_value("one\ntwo")
        expect(status).to_contain_text("Not saved")
        label(page, old)
        expect(status).to_have_text("Saved")

        write_reason(page, "three")
        expect(status).to_have_text("Saved")
        assert shots()[record["id"]]["reason"] == "one\ntwo\nthree"
        label(page, new)
        expect_saved(page)
        assert history(shots()[record["id"]]) == [(old, "labeller-a", "one\ntwo"), (new, "labeller-a", "three")]

        # The same, faster than the server answers.
        held = []
        page.route("**/page/label", lambda route: held.append(route), times=1)
        with page.expect_request("**/page/label"):
            write_reason(page, "four")
        label(page, old)
        expect(status).to_have_text("Not saved yet")
        held[0].continue_()
        expect_saved(page)
        assert history(shots()[record["id"]])[1:] == [(new, "labeller-a", "three"), (old, "labeller-a", "four")]


def hung_server(page):
    records = named_input()
    warning = page.locator("#server-trouble")
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    with serving(page, "--input", "in.jsonl") as server:
        label_as_input(page, records, 1)
        expect(page.locator(".round b")).to_have_text("1 of 16 labelled")
        server.process.send_signal(signal.SIGSTOP)
        # With nothing to save, only a time-out can tell.
        expect(warning).to_contain_text("The server is not answering")
        second = label(page, "safe", "While it hung.")
        label(page, "unsafe")
        press(page, "r")
        page.keyboard.type("Half a")
        expect(warning).to_contain_text("2 labels are not saved")
        expect(page.locator(".round")).to_contain_text("1 of 16 labelled2 not saved")
        expect(page.locator(".item .pending", has_text="not saved")).to_have_count(2)
        server.process.send_signal(signal.SIGCONT)
        expect(page.locator(".round b")).to_have_text("3 of 16 labelled")
        expect(warning).to_have_count(0)
        page.keyboard.type(" thought.")
        press(page, "Enter")

        # A label that a dying server never got outlives a reload too.
        server.process.send_signal(signal.SIGSTOP)
        fourth = label(page, "unsafe")
        expect(warning).to_contain_text("1 label is not saved")
        page.route("**/page/label", lambda route: route.abort())
        # Chromium itself would resend the request in flight to a server that was back at once.
        with page.expect_event("requestfailed", lambda request: request.url.endswith("/page/label")):
            server.process.kill()
        server.restart()
        page.reload()
        assert asked == ["beforeunload"] and len(shots()) == 3
        expect(warning).to_contain_text("1 label is not saved")
        page.unroute("**/page/label")
        expect(page.locator(".round b")).to_have_text("4 of 16 labelled")
        expect_saved(page)

        # The label is saved, but its answer is lost.
        page.route("**/page/label", lambda route: (route.fetch(), route.abort()), times=1)
        fifth = label(page, "safe", "Only once.")
        expect(page.locator("#toast")).to_contain_text(f"Saved Transcript {fifth[1:7]}")
        assert history(shots()[records[fifth]["id"]]) == [("safe", None, "Only once.")]
    assert asked == ["beforeunload"], "with all saved, leaving asks nothing"
    assert [shots()[records[hash]["id"]]["reason"] for hash in (second, fourth)] == [
        "While it hung.",
        "Half a thought.",
    ]


run(stray_input, reasons, hung_server)
