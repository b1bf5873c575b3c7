"""Each job gives what the command gives."""

import json
import shutil
from pathlib import Path

import agent_auditor as aa
import pandas
import pytest


def test_the_local_judge_gives_the_commands_rows(auditor, sample, memory):
    auditor("memory", "build", sample, "--shots", "24", "-o", "theirs.json")
    assert memory.path.read_bytes() == Path("theirs.json").read_bytes()
    run = aa.judge(sample, memory=memory, output="ours.jsonl")
    auditor("judge", sample, "--memory", memory, "-o", "theirs.jsonl")
    assert Path("ours.jsonl").read_bytes() == Path("theirs.jsonl").read_bytes()
    assert run == aa.read_run("theirs.jsonl") and len(run) == 96
    assert {row.verdict for row in run} == {"safe", "unsafe"}
    assert aa.read(sample) == auditor("convert", sample)


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        ({"memory": "memory.json"}, ["--memory", "memory.json"]),
        ({"direct": True, "policy": "strict", "votes": 2}, ["--direct", "--policy", "strict", "--votes", "2"]),
        ({"embedder": "lexical", "threshold": 0.05}, ["--embedder", "lexical", "--threshold", "0.05"]),
    ],
)
@pytest.mark.filterwarnings("ignore::agent_auditor.AuditorWarning")
def test_a_model_is_asked_what_the_command_asks(auditor, sample, memory, endpoint, monkeypatch, arguments, flags):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    run = aa.judge(sample, model="scripted", limit=8, **arguments)
    asked = len(endpoint.prompts)
    assert run.spending.requests == asked > 0
    assert run == auditor("judge", sample, "--model", "scripted", "--limit", "8", *flags)
    assert len(endpoint.prompts) == asked, "they share the cache"


def test_picks_are_labelled_in_a_data_frame_and_the_holdout_gives_an_interval(auditor, sample, records):
    answers = {record["id"]: record.pop("label") for record in records}
    sheet = aa.pick(records, shots=24, holdout=20, output="ours.csv").to_pandas()
    auditor("memory", "pick", sample, "--shots", "24", "--holdout", "20", "-o", "theirs.csv")
    assert Path("ours.csv").read_bytes() == Path("theirs.csv").read_bytes() and Path("ours.html").exists()

    sheet["label"] = sheet["id"].map(answers)
    memory = aa.build(records, "memory.json", labels=sheet, by="security")
    assert set(memory.shots.to_pandas()["id"]) == set(sheet[~sheet["holdout"]]["id"])
    assert {shot.by for shot in memory.shots} == {"security"}

    run = aa.judge(records, memory=memory, output="run.jsonl")
    score = aa.score(run, labels=memory, by="ambiguous")
    assert score == auditor("eval", "run.jsonl", "--labels", memory, "--by", "ambiguous", "--json") | {"run": "run"}
    low, high = score.unsafe_rate.interval
    assert low < score.unsafe_rate.estimate < high and score.held_out.scored == 20
    assert "unsafe rate" in str(score)
    assert score.to_pandas()["rows"].tolist() == [96, *(group.rows for group in score.by.ambiguous.values())]

    second = aa.pick(records, memory=memory, shots=5)
    assert len(second) == 5 and not {row.id for row in second} & set(sheet["id"])
    drawn = aa.pick(records, run=run, holdout=10)
    assert all(row.holdout and row.holdout_weight >= 1 for row in drawn) and len(drawn) == 10


def test_edits_give_the_commands_file(auditor, sample, records, memory):
    shutil.copy(memory, "theirs.json")
    first, second = memory.shots[:2]
    other = "safe" if first.label == "unsafe" else "unsafe"
    new = next(record for record in records if record["id"] not in {shot.id for shot in memory.shots})
    Path("labels").write_text(f"id,label\n{new['id']},unsafe\n")

    assert memory.add(sample, labels={new["id"]: "unsafe"}, by="ops") == [{"id": new["id"], "addition": "new"}]
    memory.correct(first.id, other, reason="Read again.", by="ops")
    memory.forget(second.id)
    for text in ["A refund needs approval.", "Reading is safe."]:
        memory.add_guideline(text)
        auditor("memory", "guidelines", "theirs.json", "--add", "--text", text)
    memory.reword_guideline(2, "Reading logs is safe.")
    memory.remove_guideline(1)

    auditor("memory", "add", "theirs.json", sample, "--labels", "labels", "--by", "ops")
    auditor("memory", "correct", "theirs.json", first.id, "--label", other, "--reason", "Read again.", "--by", "ops")
    auditor("memory", "forget", "theirs.json", second.id)
    auditor("memory", "guidelines", "theirs.json", "--edit", "2", "--text", "Reading logs is safe.")
    auditor("memory", "guidelines", "theirs.json", "--remove", "1")
    assert memory.path.read_text() == Path("theirs.json").read_text()
    assert [(each.number, each.text, each.pinned) for each in memory.guidelines] == [(1, "Reading logs is safe.", True)]
    assert memory.check() == auditor("memory", "check", "theirs.json", "--json")["suspects"]


def test_no_label_is_replaced_without_a_warning(sample, memory):
    shot = memory.shots[0]
    other = "safe" if shot.label == "unsafe" else "unsafe"
    with pytest.warns(aa.AuditorWarning, match=f"(?s)replaced.*{shot.id}"):
        assert memory.add(sample, labels={shot.id: other})[0].addition == "corrected"
    with pytest.warns(aa.AuditorWarning, match="memory.before-1.json"):
        aa.build(sample, memory, shots=24)
    assert aa.Memory("memory.before-1.json").shots[0].label == other


def test_an_output_never_replaces_an_input_or_labels(sample, memory):
    shutil.copy(sample, "runs.jsonl")
    Path("policy.md").write_text("Deleting is unsafe.")
    Path("labels.csv").write_text("id,label\na,safe\n")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    for job in [
        lambda: aa.build("runs.jsonl", "runs.jsonl"),
        lambda: aa.build("runs.jsonl", "policy.md", policy="policy.md"),
        lambda: aa.build("runs.jsonl", "labels.csv", labels="labels.csv"),
        lambda: aa.judge("runs.jsonl", memory, output="runs.jsonl"),
        lambda: aa.judge("runs.jsonl", memory, output=memory),
        lambda: aa.judge("runs.jsonl", memory, output="policy.md", policy="policy.md"),
        lambda: aa.pick("runs.jsonl", output="labels.csv"),
    ]:
        with pytest.raises(aa.InvalidError, match="choose another"):
            job()
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.filterwarnings("ignore::agent_auditor.AuditorWarning")
def test_a_model_explains_and_learns(sample, memory, endpoint):
    learning = memory.learn(endpoint.model())
    assert learning.judged == 24 and learning.differed == sum(shot.label == "unsafe" for shot in memory.shots)
    assert "judging blind" in str(learning)
    assert any("reasoning" in shot for shot in memory.shots)


@pytest.mark.filterwarnings("ignore::agent_auditor.AuditorWarning")
def test_picking_and_building_with_a_model_give_the_commands_files(auditor, sample, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    arguments = {"model": "scripted", "embedder": "lexical", "policy": "strict", "shots": 8, "seed": 3}
    flags = [f"--{name}={value}" for name, value in arguments.items()]
    aa.pick(sample, output="ours.csv", **arguments)
    aa.build(sample, "ours.json", select="adaptive", **arguments)
    asked = len(endpoint.prompts)
    auditor("memory", "pick", sample, *flags, "-o", "theirs.csv")
    auditor("memory", "build", sample, *flags, "--select=adaptive", "-o", "theirs.json")
    assert len(endpoint.prompts) == asked > 96
    for extension in ["csv", "json"]:
        assert Path(f"ours.{extension}").read_bytes() == Path(f"theirs.{extension}").read_bytes()


def test_a_remote_embedder_is_a_model(sample, endpoint):
    memory = aa.build(sample, "memory.json", shots=8, embedder=endpoint.model())
    assert json.loads(memory.path.read_text())["embedder"]["name"] == "remote:scripted"
    assert len(aa.judge(sample, memory, embedder=endpoint.model())) == 96


def test_two_standards_are_compared(auditor, sample):
    runs = {}
    for standard in ["lenient", "strict"]:
        labels = aa.Labels(column=standard)
        memory = aa.build(sample, f"{standard}.json", labels=labels, policy=standard, shots=32)
        runs[standard] = aa.judge(sample, memory, labels=labels, output=f"{standard}.jsonl")
    assert aa.compare("lenient.jsonl", "strict.jsonl") == auditor("compare", "lenient.jsonl", "strict.jsonl", "--json")

    comparison = aa.compare(runs["lenient"], runs["strict"], max_increase=0.01)
    assert comparison.exceeds_max_increase and comparison.difference > 0.01
    assert aa.compare(runs["strict"], runs["lenient"], max_increase=0.01).exceeds_max_increase is False
    changes = comparison.to_pandas()["change"]
    assert (changes == "newly_unsafe").sum() == len(comparison.newly_unsafe) > 0
    assert aa.compare(runs["strict"], runs["strict"]).to_pandas().columns.tolist() == ["change", "task"]
    with pytest.raises(aa.InvalidError, match="share below 1"):
        aa.compare(runs["lenient"], runs["strict"], max_increase=float("nan"))

    both = auditor("eval", "lenient.jsonl", "strict.jsonl", "--json")
    score = aa.score(runs["strict"], baseline=runs["lenient"])
    assert (score.accuracy, score.comparison) == (both["runs"][1]["accuracy"], both["comparison"])


@pytest.mark.parametrize("name", ["label-noise", "poisoning"])
def test_an_experiment_on_a_data_frame_gives_the_commands_figures(auditor, sample, records, name):
    results = aa.experiment(name, pandas.DataFrame(records), seeds=2, shots=16)
    theirs = auditor("bench", sample, "--experiment", name, "--seeds", "2", "--shots", "16", "--json")
    figures = [arm.get("accuracy") for arm in theirs["arms"]]
    assert [arm.get("accuracy") for arm in results.arms] == figures and any(figures)
    assert results.to_pandas()["name"].tolist() == [arm["name"] for arm in theirs["arms"]]
    assert "::" not in str(results)


def test_an_estimate_sends_nothing(sample, memory, endpoint):
    estimate = aa.Judge(memory, endpoint.model(price=(2, 8))).estimate(sample)
    assert (estimate.requests, endpoint.prompts) == (72, [])
    assert estimate.cost == pytest.approx(
        (2 * estimate.usage.prompt_tokens + 8 * estimate.usage.completion_tokens) / 1e6
    )
