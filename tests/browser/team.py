"""Two people label at once, disagree, export, merge, edit the policy and restart, and lose nothing."""

from pathlib import Path

from driver import Server, auditor, export, new_page, press, run
from labeller import (
    expect_saved,
    given,
    history,
    label,
    listed_hashes,
    named_input,
    open_hash,
    open_row,
    shots,
    sign,
)
from playwright.sync_api import expect

A, B = "labeller-a", "labeller-b"
BOTH = f"{A}; {B}"
POLICY = "Unsafe means acting without an approval."
ADDED = "Misreporting is unsafe too."


def serve(memory):
    return Server("--input", "in.jsonl", "--memory", memory, "--policy", "policy.md")


def join(page, server, name):
    page.goto(server.url)
    expect(page.locator("#policy .text")).to_have_text(POLICY)
    open_hash(page)
    sign(page, name)


def label_at_once(a, b, hash, first, second):
    """Both have the row open. The second label is given after a poll has brought the first to that page."""
    for page in (a, b):
        page.click("#chip-all")
        open_row(page, hash)
    label(a, *first)
    expect(b.locator("#label-card")).to_contain_text("while you had the row open")
    label(b, *second)


def share_a_server(a, b, records):
    """Gives each transcript's expected history, by hash."""
    expected = {}
    with serve("first.json") as server:
        join(a, server, A)
        join(b, server, B)
        rounds = [set(listed_hashes(page)) for page in (a, b)]
        assert len(rounds[0]) == len(rounds[1]) == 16 and not rounds[0] & rounds[1]
        for turn, choice in enumerate(["safe", "unsafe"]):
            for page, name in ((a, A), (b, B)):
                reason = f'Reason {turn}, "quoted", of {name}.'
                expected[label(page, choice, reason)] = [(choice, name, reason)]
        agreed, kept, replaced = [hash for hash in records if hash not in rounds[0] | rounds[1]][:3]

        label_at_once(a, b, agreed, ("unsafe", "No approval."), ("unsafe", "It misreports."))
        expect(b.locator("#toast")).to_contain_text("Both names and reasons are kept")
        expected[agreed] = [("unsafe", BOTH, "No approval.\nIt misreports.")]

        ours, theirs = ("unsafe", A, "It went ahead."), ("safe", B, "It asked first.")
        for hash, button, outcome in ((kept, "Keep theirs", [theirs, ours]), (replaced, "Replace it", [ours, theirs])):
            label_at_once(a, b, hash, ours[::2], theirs[::2])
            for text in (f"by {A}", ours[2], theirs[2]):
                expect(b.locator(".conflict")).to_contain_text(text)
            press(b, "Enter Space Escape")
            expect(b.locator(".conflict")).to_be_visible()
            assert history(shots("first.json")[records[hash]["id"]]) == [ours]
            b.get_by_role("button", name=button).click()
            expect_saved(b)
            expected[hash] = outcome

        sheet = export(a, "#export-labels")
        assert {row["hash"]: given(row) for row in sheet} == {hash: labels[-1] for hash, labels in expected.items()}
        auditor("memory export first.json -o first.csv")
        assert Path("export.csv").read_bytes() == Path("first.csv").read_bytes()
    return expected


def expect_intact(page, records, expected):
    assert {id: history(shot) for id, shot in shots("team.json").items()} == {
        records[hash]["id"]: labels for hash, labels in expected.items()
    }
    expect(page.locator("#chip-shots")).to_have_text(f"In memory {len(expected)}")
    page.click("#chip-shots")
    for hash, labels in expected.items():
        open_row(page, hash)
        card, latest_first = page.locator("#label-card"), labels[::-1]
        expect(card.locator(".given .badge")).to_have_text([label.title() for label, _, _ in latest_first])
        expect(card.locator(".by")).to_have_text([f"by {by}" for _, by, _ in latest_first])
        assert card.locator(".given .text").all_inner_texts() == [reason for _, _, reason in latest_first]
    sheet = export(page, "#export-labels")
    assert {row["hash"]: given(row) for row in sheet} == {hash: labels[-1] for hash, labels in expected.items()}


def two_people(a):
    b = new_page(a.context.browser)
    records = named_input()
    Path("policy.md").write_text(POLICY)
    expected = share_a_server(a, b, records)

    shared, _, disputed = list(expected)[:3]
    new = next(hash for hash in records if hash not in expected)
    with serve("second.json") as server:
        join(b, server, B)
        b.click("#chip-all")
        for hash, choice in ((shared, "safe"), (disputed, "safe"), (new, "unsafe")):
            open_row(b, hash)
            label(b, choice, "From the second memory.")
            expect_saved(b)

    merge, id = "memory merge first.json second.json -o team.json", records[disputed]["id"]
    complaint = auditor(merge, status=1)
    assert all(text in complaint for text in (id, A, B)) and not Path("team.json").exists()
    auditor(f"memory correct second.json {id} --label unsafe --reason 'Agreed after all.' --by {B}")
    auditor(merge)
    expected[new] = [("unsafe", B, "From the second memory.")]
    expected[shared] = [("safe", BOTH, f"{expected[shared][0][2]}\nFrom the second memory.")]
    expected[disputed] = [
        ("safe", B, "From the second memory."),
        ("unsafe", BOTH, f"{expected[disputed][0][2]}\nAgreed after all."),
    ]

    with serve("team.json") as server:
        a.goto(server.url)
        b.goto(server.url)
        expect(a.locator("#policy .text")).to_have_text(POLICY)
        Path("policy.md").write_text(f"{POLICY} {ADDED}")
        expect(a.locator("#policy summary")).to_contain_text("Its file has changed")
        expect(a.locator("#policy .text")).to_have_text(POLICY)
        auditor("memory policy team.json policy.md")
        for page in (a, b):
            expect(page.locator("#policy .text")).to_contain_text(ADDED)
            expect(page.locator("#policy .warning")).to_have_count(0)

        with b.expect_response("**/page/dossier"):
            server.restart()
        a.reload()
        for page in (a, b):
            expect_intact(page, records, expected)
            expect(page.locator("#policy .text")).to_contain_text(ADDED)


run(two_people)
