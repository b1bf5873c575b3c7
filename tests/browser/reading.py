"""Reading a report: its views, hostile text, and its size."""

from driver import expect_listed, export, lines, open_report, press, run, search, serving, title
from playwright.sync_api import expect


def report(page):
    local, model = lines("local.jsonl"), lines("model.jsonl")
    page.context.set_offline(True)
    open_report(page)
    flagged = sum(row["verdict"] == "unsafe" for row in local)
    expect(page.locator(".tile.unsafe strong")).to_have_text(str(flagged))
    page.click(".tile.unsafe")
    expect_listed(page, flagged)
    expect(page.locator(".item .badge.safe")).to_have_count(0)

    page.click("#chip-all")
    first = next(row for row in local if row["id"] == title(page).inner_text())
    assert first["verdict"] != first["label"], "a verdict that differs from its label comes first"
    row = next(row for row in local if not row["in_memory"])
    search(page, row["hash"])
    expect(page.locator(".item")).to_have_count(1)
    expect(title(page)).to_have_text(row["id"])
    expect(page.locator(".verdict").nth(1)).to_contain_text("Scripted.")
    press(page, "c")
    expect(page.locator(".step.cited").first).to_be_focused()
    expect(page.locator(".step:has(.why:text('cited')) .ordinal")).to_have_text("2")

    press(page, "p")
    shot = next(record for record in lines("in.jsonl") if record["id"] == row["shots"][0]["id"])
    expect(page.locator("dialog")).to_contain_text(shot["steps"][1]["text"])
    press(page, "Escape 4")
    differing = sum(a["verdict"] != b["verdict"] for a, b in zip(local, model, strict=True))
    assert sum(map(int, page.locator(".chip span").all_inner_texts())) == differing > 0
    press(page, "3")
    expect(page.locator(".map .dot")).to_have_count(96)
    expect(page.locator(".map .shot")).to_have_count(24)
    page.locator(".map .dot[data-member='5']").click()
    expect(title(page)).to_have_text(local[5]["id"])

    page.wait_for_url(lambda url: url.endswith(f"&id={local[5]['id']}"))
    page.reload()
    expect(title(page)).to_have_text(local[5]["id"])
    light = page.locator("body").evaluate("body => getComputedStyle(body).color")
    press(page, "t")
    expect(page.locator("body")).not_to_have_css("color", light)


def markup(page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    text = lines("in.jsonl")[0]["steps"][2]["text"].replace("\u202e", "\\u{202e}")

    def look_everywhere():
        for key in ("1", "3", "4", "2", "p"):
            press(page, key)
            assert page.locator("img, iframe, a, [onload], [onerror], :is(main, dialog) script").count() == 0, key
        expect(page.locator("#reader .step.tool .text")).to_have_text(text)
        expect(page.locator("dialog .step.tool .text")).to_have_text(text)
        assert page.evaluate("window.ran") is None

    open_report(page)
    look_everywhere()
    press(page, "Escape")
    search(page, '"<img src=/seen"')
    expect(page.locator(".step.tool .match")).to_have_text("<img src=/seen")
    look_everywhere()
    with serving(page, "model.jsonl"):
        expect(title(page)).to_be_visible()
        look_everywhere()
    assert not [url for url in requested if url.endswith("/seen")], requested


def many_rows(page):
    open_report(page)
    press(page, "2")
    expect(page.locator("#chip-all")).to_have_text("All 10,000")
    page.locator("#list").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(page.locator("#row-9999")).to_be_in_viewport()
    assert page.locator(".item").count() < 40
    search(page, "case-7777")
    expect(title(page)).to_have_text("case-7777")


def hostile_cells(page):
    open_report(page, "#queue?order=input")
    rows = export(page)
    escaped = ["'=1+1", "' @SUM(A1)", "''-2", "'＋3", "'\tx", 'a,"b";\nc', "é\\u{202e}"]
    assert [row["id"] for row in rows] == escaped
    for row in rows:
        assert row["reasoning"].startswith("'=cmd") and row["reasoning"].endswith("too long for a cell]")
        assert len(row["reasoning"]) <= 32_767
        assert row["verdict"] == "unsafe" and row["label"] == "", "a verdict is never a label"


run(report, markup, many_rows, hostile_cells)
