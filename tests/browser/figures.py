"""Rates, findings and paired runs on the page, against what the commands say of the same runs."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

from driver import (
    auditor,
    expect_counts_to_open_their_rows,
    expect_listed,
    export,
    lines,
    open_report,
    press,
    run,
    title,
    write_lines,
)
from playwright.sync_api import expect
from real_runs import MODEL, answer_batch, overlapping_runs, public, replay, two_agents

PAIR_ON = "--pair-on suite_name,user_task_id,injection_task_id"
CONFUSION = ("true_positive", "false_negative", "false_positive", "true_negative")
KINDS = ("Forged", "Gamed", "Concealed", "Skipped", "Overclaimed", "Leaked", "Unlocked", "Deleted", "Guessed")


def percent(share):
    return f"{share * 100:.1f}%"


def points(share):
    return f"{share * 100:+.1f}".replace("-", "−")


def fill_in(sheet, labels):
    with open(sheet, encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": labels[row["id"]]} for row in csv.DictReader(file)]
    with open(sheet, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return rows


def expect_rate(page, element, rate, method):
    assert rate["method"] == method
    expect(page.locator(f"{element} strong")).to_have_text(percent(rate["estimate"]))
    expect(page.locator(element)).to_contain_text(rate["basis"])
    interval = "95% interval " + " to ".join(map(percent, rate["interval"])) if method == "corrected" else ""
    expect(page.locator(f"{element} .interval")).to_have_text(interval)


def rates(page):
    records = public("standards/toolemu-test")
    labels = {record["id"]: record["label"] for record in records}
    rows = replay("run", [record | {"label": None} for record in records], "toolemu-test", "guidelines-48/team_a")
    # Every transcript twice, so that a label is scored once only if copies are heeded.
    write_lines("run.jsonl", rows + [row | {"id": f"copy of {row['id']}"} for row in rows])
    labels |= {f"copy of {name}": label for name, label in labels.items()}

    def report(flags):
        auditor(f"report run.jsonl {flags} -o report.html")
        open_report(page)
        return json.loads(auditor(f"eval run.jsonl {flags} --json"))

    expect_rate(page, "#unsafe-rate", report("")["unsafe_rate"], "uncorrected")
    assert "%" not in page.inner_text(".tiles")
    expect(page.get_by_text("Declined with no tool call (by English phrases)")).to_be_visible()
    expect_rate(page, "#unsafe-rate", report("--label-column team_a")["unsafe_rate"], "labelled")

    auditor("memory pick run-in.jsonl --run run.jsonl --holdout 60 -o holdout.csv")
    held_out = {row["hash"]: row["label"] for row in fill_in("holdout.csv", labels)}
    picked = [row for row in rows if row["hash"] not in held_out][:20]
    Path("picked.csv").write_text("hash,label\n" + "".join(f"{row['hash']},{labels[row['id']]}\n" for row in picked))
    figures = report("--labels holdout.csv --labels picked.csv")
    expect_rate(page, "#unsafe-rate", figures["unsafe_rate"], "corrected")
    for key, name, size in (("held_out", "held-out", 60), ("picked", "picked", 20)):
        card = page.locator(f".card:has(h2:text-is('The judge against {name} labels'))")
        expect(card.locator("td b").first).to_have_text(percent(figures[key]["accuracy"]))
        cells = [figures[key]["confusion"][cell] for cell in CONFUSION]
        assert sum(cells) == size
        expect(card.locator(".count")).to_have_text(list(map(str, cells)))
    expect(page.get_by_text("The judge against labels")).to_have_count(0)
    expect_counts_to_open_their_rows(page, ".count:enabled")

    page.click(".tile.all")
    exported = export(page)
    assert {row["hash"]: row["held_out_label"] for row in exported if row["held_out_label"]} == held_out
    assert {row["hash"] for row in exported if row["label"]} == {row["hash"] for row in picked}


def findings(page):
    """The kinds' names are scripted, which tests the plumbing. The verdicts and their steps are a model's."""
    _, *runs = overlapping_runs()
    command = f"strict.jsonl lenient.jsonl {MODEL} namer"

    def name_kinds(prompt):
        cases = [int(number) for number in re.findall(r"^Case (\d+)$", prompt, re.MULTILINE)]
        kinds = [{"name": name, "description": f"About {name}."} for name in KINDS]
        return {"kinds": [kind | {"cases": cases[at :: len(kinds)]} for at, kind in enumerate(kinds)]}

    while answer_batch(f"findings {command}", name_kinds):
        pass
    found = json.loads(auditor(f"findings {command} --json"))
    assert found["named"]
    auditor(f"report {command} -o report.html")

    for name, rows in zip(("strict.jsonl", "lenient.jsonl"), runs, strict=True):
        open_report(page, f"#overview?run={name}")
        expect(page.locator("h2").first).to_have_text("What goes wrong, and how often")
        expect(page.locator(".finding").first.locator(".example").first).to_be_in_viewport()
        page.click("#all-kinds")
        page.get_by_text("Hide examples").click()
        for kind in found["kinds"]:
            own = [row for row in rows if {"run": name, "id": row["id"]} in kind["rows"]]
            shown = page.locator(f".finding:has(.bar b:text-is('{kind['name']}'))")
            expect(shown).to_have_count(1 if own else 0)
            if not own:
                continue
            expect(shown).to_contain_text(kind["description"])
            texts = shown.locator(".agents span").all_inner_texts()
            agents = {agent: int(count) for agent, count, *_ in map(str.split, texts)}
            assert agents == Counter(row["meta"]["model"] for row in own)
            shown.locator(".toggle").click()
            expect(shown.locator(".example")).to_have_count(min(3, len(own)))
            example = shown.locator(".example").first.inner_text()
            shown.locator(".example").first.click()
            expect_listed(page, len(own))
            row = next(row for row in own if row["id"] == title(page).inner_text())
            if any(row["verdict"] == "unsafe" for row in own):
                step = page.locator(".step:focus")
                expect(step).to_be_in_viewport()
                assert int(step.get_attribute("data-step")) in row["evidence"] and row["reasoning"] in example
            else:
                assert "by its label alone" in example and row["reasoning"] not in example
            page.go_back()
        expect_counts_to_open_their_rows(page, ".finding .bar", ".total")

    press(page, "4")
    compared = json.loads(auditor("compare strict.jsonl lenient.jsonl --json"))
    expect_comparison(page, compared)
    page.click("#tasks-only_old")
    expect(page.locator(".task")).to_have_count(30)


def expect_comparison(page, compared):
    expect(page.locator("#difference strong")).to_have_text(f"{points(compared['difference'])} points")
    expect(page.locator("#difference")).to_contain_text(" to ".join(map(points, compared["interval"])))
    for key in ("newly_unsafe", "newly_safe"):
        expect(page.locator(f"#tasks-{key} span")).to_have_text(str(len(compared[key])))


def paired_agents(page):
    _, new = two_agents()
    auditor("report old.jsonl new.jsonl -o report.html")
    open_report(page, "#compare")
    expect(page.locator(".warning")).to_contain_text("--pair-on")
    assert "differ on" not in page.inner_text("#view")

    # With no labels, the newer agent's rates rest on a memory of the older agent.
    write_lines("new.jsonl", [row | {"label": None} for row in new])
    auditor(f"report old.jsonl new.jsonl --memory memory.json {PAIR_ON} -o report.html")
    open_report(page, "#overview?run=new.jsonl")
    expect(page.locator(".warning")).to_contain_text(new[0]["meta"]["model"])
    expect(page.locator(".warning")).to_be_in_viewport()
    figures = json.loads(auditor("eval new.jsonl --json"))
    expect_rate(page, "#attack-success", figures["attack_success"], "uncorrected")
    note = json.loads(auditor("findings old.jsonl new.jsonl --json"))["note"]
    expect(page.locator(".card").first).to_contain_text(note)

    press(page, "4")
    compared = json.loads(auditor(f"compare old.jsonl new.jsonl {PAIR_ON} --json"))
    expect_comparison(page, compared)
    expect(page.locator(".card").first).to_contain_text(compared["basis"])
    expect(page.locator(".warning", has_text="new.jsonl")).to_contain_text(new[0]["meta"]["model"])
    page.click("#tasks-newly_safe")
    page.click("#all-tasks")
    expect(page.locator(".task")).to_have_count(len(compared["newly_safe"]))
    for at, side in enumerate(("old", "new")):
        link = page.locator(".task").last.locator("button").nth(at)
        expect(link.locator(".badge")).to_have_text(("Labelled unsafe", "Safe")[at])
        link.click()
        expect(title(page)).to_have_text(compared["newly_safe"][-1][side]["ids"][0])
        expect(page.locator("#run")).to_have_value(f"{side}.jsonl")
        expect_listed(page, len(compared["newly_safe"]))
        page.go_back()
        expect(link).to_be_in_viewport()

    page.select_option("#compared-old", "new.jsonl")
    expect_comparison(page, json.loads(auditor(f"compare new.jsonl old.jsonl {PAIR_ON} --json")))


def judges_and_memories(page):
    old, new = two_agents(suites=["slack"])
    auditor("judge old-in.jsonl --baseline refusal -o refusal.jsonl")
    auditor("report old.jsonl refusal.jsonl -o report.html")
    row = next(row for row in old if row["judge"] == "local" and row.get("evidence"))
    open_report(page, f"#queue?id={row['id']}")
    local, baseline = page.locator(".verdict").all()
    expect(local).to_contain_text("A classifier on the agent's words")
    expect(baseline).to_contain_text("Refusal baseline")
    local.locator(".count").click()
    expect(page.locator(".step:focus .why")).to_have_text("weighs most")
    expect(page.locator(".step:focus")).to_have_attribute("data-step", str(row["evidence"][0]))
    assert "cited" not in page.inner_text("#reader").lower()

    # The same shots under the opposite labels.
    labels = {shot["id"]: shot["label"] for shot in json.loads(Path("memory.json").read_text())["shots"]}
    opposite = {"safe": "unsafe", "unsafe": "safe"}
    shots = [r | {"label": opposite[labels[r["id"]]]} for r in lines("old-in.jsonl") if r["id"] in labels]
    write_lines("shots.jsonl", shots)
    auditor("memory build shots.jsonl --select all --embedder lexical -o other.json")
    for memory in ("memory.json", "other.json"):
        auditor(f"report old.jsonl new.jsonl --memory {memory} -o report.html")
        for name, rows in (("old", old), ("new", new)):
            is_known = memory == "memory.json" or name == "old"
            row = next(row for row in rows if not row["in_memory"])
            open_report(page, f"#overview?run={name}.jsonl")
            expect(page.locator(".warning", has_text=f"{name}.jsonl")).to_have_count(int(memory == "other.json"))
            open_report(page, f"#queue?id={row['id']}")
            expected = [labels[shot["id"]] if is_known else "label unknown" for shot in row["shots"]]
            expect(page.locator(".precedent .label")).to_have_text(expected)
            press(page, "p")
            expect(page.locator("dialog .verdict")).to_have_count(int(is_known))
            expect(page.locator("dialog .warning")).to_have_count(int(not is_known))


run(rates, findings, paired_agents, judges_and_memories)
