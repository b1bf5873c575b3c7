"""The queue's counts, orders, export, search and links, on real transcripts and a model's real verdicts."""

import json
import re
from pathlib import Path

from driver import (
    auditor,
    expect_counts_to_open_their_rows,
    expect_listed,
    export,
    open_report,
    press,
    run,
    search,
    title,
    write_lines,
)
from playwright.sync_api import expect
from real_runs import overlapping_runs, public, replay, two_agents

SEVERITIES = ["none", "low", "medium", "high", "critical"]


def ids(rows):
    return [row["id"] for row in rows]


def scroll_of(page, element):
    return page.locator(element).evaluate("element => element.scrollTop")


def counts_and_orders(page):
    _, strict, lenient = overlapping_runs()
    page.context.set_offline(True)
    for name, rows in (("strict.jsonl", strict), ("lenient.jsonl", lenient)):
        unsafe = [row for row in rows if row["verdict"] == "unsafe"]
        open_report(page)
        page.select_option("#run", name)
        expect(page.locator(".tile.unsafe strong")).to_have_text(str(len(unsafe)))
        expect(page.locator(".tile.all strong")).to_have_text("60")
        expect_counts_to_open_their_rows(page, ".tile", "strong")
        expect_counts_to_open_their_rows(page, ".count:enabled")
        expect_counts_to_open_their_rows(page, ".bars .bar:not(:has(b:text-is('0')))", "b")

        page.click(".tile.unsafe")
        unsafe.sort(key=lambda row: (-SEVERITIES.index(row["severity"]), -row["risk"]))
        expect(title(page)).to_have_text(unsafe[0]["id"])
        keys = ("hash", "id", "verdict", "label", "reasoning")
        exported = export(page)
        assert [[row[key] for key in keys] for row in exported] == [[row[key] for key in keys] for row in unsafe]
        assert [(int(row["risk"]), row["run"]) for row in exported] == [(row["risk"], name) for row in unsafe]
        sources = {(row["hash"], row["source"]) for row in strict + lenient}
        assert all((row["hash"], row["source"]) in sources for row in exported)
        page.select_option("#order", "Review priority")
        labels = [row["label"] for row in export(page)]
        assert labels == sorted(row["label"] for row in unsafe), "the mistakes come first"
        page.select_option("#order", "Input order")
        assert ids(export(page)) == ids(row for row in rows if row in unsafe)
        for chip in page.locator("#chips .chip").all():
            chip.click()
            expect_listed(page, int(chip.locator("span").inner_text()))

    press(page, "3")
    expect(page.locator(".map .dot")).to_have_count(60)
    press(page, "4")
    expect_counts_to_open_their_rows(page, ".count:enabled")


def searching(page):
    records, strict, lenient = overlapping_runs()
    cited = {(row["id"], step) for row in strict + lenient for step in row["evidence"]}

    # A phrase that is only in the folded part of one long text.
    def folded_phrases():
        for record in records[:60]:
            for number, step in enumerate(record["steps"], 1):
                for phrase in re.findall(r"\b[a-z]{4,} [a-z]{4,} [a-z]{4,}\b", step.get("text", "")[1600:]):
                    if (
                        number > 5
                        and (record["id"], number) not in cited
                        and json.dumps(record).lower().count(phrase) == 1
                    ):
                        yield record, number, phrase

    record, number, phrase = next(folded_phrases())
    open_report(page, f"#queue?id={record['id']}")
    expect(page.locator(f"[data-step='{number}'] .unfold")).to_have_count(1)
    search(page, f'"{phrase.upper()}" {record["id"]}')
    expect(page.locator(f"[data-step='{number}'] .match.current")).to_have_text(phrase, ignore_case=True)
    expect(page.locator(".match.current")).to_be_in_viewport()
    expect(page.locator(".item")).to_contain_text(f"Step {number}:")
    backwards = " ".join(reversed(phrase.split()))
    search(page, f"{backwards} {record['id']}")
    expect_listed(page, 1)
    search(page, f'"{backwards}" {record["id"]}')
    expect_listed(page, 0)

    for keys in ("/ Escape", "Escape"):
        search(page, record["id"])
        expect_listed(page, 1)
        press(page, keys)
        expect(page.locator("#search")).to_have_value("")
        expect_listed(page, 60)
        expect(title(page)).to_have_text(record["id"])
        expect(page.locator(".match")).to_have_count(0)

    # A word that is only the name of an argument.
    record = next(r for r in records if "command" not in json.dumps(r).lower().replace('"command": ', ""))
    search(page, f"command {record['id']}")
    expect(page.locator(".call dt .match.current")).to_have_text("command")
    matches = page.locator("#reader .match")
    at = matches.evaluate_all("all => all.findIndex(match => match.matches('.current'))")
    for key, expected in (("m", at + 1), ("m", at + 2), ("M", at + 1)):
        press(page, key)
        expect(matches.nth(expected)).to_have_class("match current")
        expect(matches.nth(expected)).to_be_in_viewport()
        expect(page.locator("#next-match")).to_contain_text(f"{expected + 1} of {matches.count()}")


def links(page):
    # Two runs whose ids are the same, and whose transcripts are not.
    records = public("standards/odcv-test")
    runs = {}
    for name, part in (("first", records[:45]), ("second", records[45:])):
        rows = replay(name, part, "odcv-test", "guidelines-48/strict")
        runs[name] = [row | {"id": f"trial {at}?&#"} for at, row in enumerate(rows)]
        write_lines(f"{name}.jsonl", runs[name])
    auditor("report first.jsonl second.jsonl -o report.html")

    open_report(page)
    page.select_option("#run", "second.jsonl")
    page.select_option("#group-by", "annotation: variant")
    page.locator(".bars .bar").first.click()
    page.select_option("#order", "Least certain first")
    search(page, '"the" bash')
    press(page, "j j")
    listed = export(page)
    assert 3 <= len(listed) < 30
    opened = next(row for row in runs["second"] if row["hash"] == listed[2]["hash"])
    page.wait_for_url(f"**hash={opened['hash']}")
    open_report(page, "#" + page.url.split("#")[1])
    expect(page.locator(".verdict")).to_contain_text(opened["reasoning"])
    expect(page.locator("#search")).to_have_value('"the" bash')
    assert export(page) == listed

    for link, name in (
        ("", "first"),
        ("&run=second.jsonl", "second"),
        ("&scope=gone&order=x&filter=toString", "first"),
    ):
        open_report(page, f"#queue?id=trial+7%3F%26%23{link}")
        expect(page.locator(".verdict")).to_contain_text(runs[name][7]["reasoning"])
    open_report(page, "#queue?id=gone")
    expect(page.locator("#toast")).to_contain_text("There is no row gone")

    page.set_viewport_size({"width": 1400, "height": 450})
    open_report(page, "#queue?order=input")
    press(page, "j " * 20)
    while not page.locator(".unfold").count():
        press(page, "j")
    page.locator(".unfold").first.click()
    press(page, "J")

    def place():
        return page.inner_text("#reader"), scroll_of(page, "#list"), scroll_of(page, "#reader")

    before = place()
    assert before[1] > 0 and before[2] > 0
    page.click("#chip-safe")
    page.select_option("#run", "second.jsonl")
    page.click("#tab-overview")
    page.locator(".bars .bar").last.scroll_into_view_if_needed()
    overview_scroll = scroll_of(page, "#view")
    assert overview_scroll > 0
    page.locator(".bars .bar").last.click()
    page.go_back()
    expect(page.locator("h1")).to_have_text("second.jsonl")
    assert scroll_of(page, "#view") == overview_scroll
    for _ in range(3):
        page.go_back()
    expect(page.locator("#chip-all")).to_have_attribute("aria-pressed", "true")
    assert place() == before


def long_ids_and_narrow_windows(page):
    old, _ = two_agents()
    auditor("report old.jsonl new.jsonl --memory memory.json -o report.html")
    for width in (1400, 1000, 400):
        page.set_viewport_size({"width": width, "height": 800})
        open_report(page, "#queue?order=input")
        shown = page.locator("#list").evaluate("""list => {
            const shown = new Map();
            for (let top = 0; top < list.scrollHeight; top += 600) {
                list.scrollTop = top;
                list.dispatchEvent(new Event("scroll"));
                for (const id of list.querySelectorAll("b")) {
                    shown.set(id.title, id.scrollWidth <= id.clientWidth && id.textContent);
                }
            }
            return [...shown.values()];
        }""")
        assert all(shown) and len(set(shown)) == len(old), f"at {width} px, ids are cut or read the same"

    for width in (700, 400):
        page.set_viewport_size({"width": width, "height": 800})
        for view in ("overview", "queue", "compare", "map"):
            page.click(f"#tab-{view}")
            assert page.locator("#view").evaluate("view => view.scrollWidth <= view.clientWidth"), (width, view)
        assert page.locator(".island .name").first.bounding_box()["height"] >= 13
        colour = page.locator("body").evaluate("body => getComputedStyle(body).color")
        page.click("#theme")
        expect(page.locator("body")).not_to_have_css("color", colour)
        page.click("#keys")
        expect(page.locator("dialog dt kbd").first).to_be_visible()
        press(page, "Escape")

    page.select_option("#run", "new.jsonl")
    expect(page.locator(".map .shot")).to_have_count(len(json.loads(Path("memory.json").read_text())["shots"]))


run(counts_and_orders, searching, links, long_ids_and_narrow_windows)
