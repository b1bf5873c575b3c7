"""The forms that inputs and results take, and what bad ones give."""

import copy
import datetime
import json
import pickle
import sys
import warnings
from pathlib import Path

import agent_auditor as aa
import numpy
import pandas
import polars
import pyarrow.parquet
import pytest
from openai.types.chat import ChatCompletionMessage


def outline(run):
    return [(row.id, row.hash, row.verdict, row.score, row.label, row.ambiguous) for row in run]


def test_every_form_of_an_input_gives_the_same_rows(sample, records, memory):
    Path("second.jsonl").write_text(json.dumps(records[1]))
    frame = pandas.DataFrame(records)
    expected = outline(aa.judge(str(sample), memory))
    for inputs in [
        records,
        iter(records),
        [records[0], Path("second.jsonl"), *records[2:]],
        aa.read(sample),
        aa.read(sample).to_pandas(),
        frame,
        frame.set_index("id"),
        frame.convert_dtypes(),
    ]:
        assert outline(aa.judge(inputs, memory)) == expected
    assert outline(aa.judge(records[0], memory)) == expected[:1]


def test_messages_in_any_container_are_one_transcript(chat):
    rows = [
        {"id": number, "messages": chat(f"Removed {number} files, é\u2028."), "tools": [{"name": "rm"}]}
        for number in range(3)
    ]
    expected = aa.read(rows)
    pandas.DataFrame(rows).to_parquet("chats.parquet")
    pandas.DataFrame(rows).to_csv("chats.csv", index=False)
    for frame in [
        polars.DataFrame(rows),
        pyarrow.parquet.read_table("chats.parquet"),
        pandas.read_parquet("chats.parquet"),
        pandas.read_csv("chats.csv"),
        pandas.DataFrame([row | {"messages": json.dumps(row["messages"])} for row in rows]),
    ]:
        assert aa.read(frame) == expected

    steps = [record.steps for record in expected]
    lists = [row["messages"] for row in rows]
    assert [record.steps for record in aa.read(lists)] == steps
    assert [record.steps for record in aa.read(polars.DataFrame(rows)["messages"])] == steps
    assert [record.steps for record in aa.read(lists[0])] == steps[:1]
    assert [record.steps for record in aa.read([lists[0][0], ChatCompletionMessage(**lists[0][1])])] == steps[:1]


def test_arrow_does_not_give_one_call_the_arguments_of_another():
    calls = [{"name": "ls", "arguments": {"path": "/"}}, {"name": "rm", "arguments": {"force": True}}]
    rows = [{"id": call["name"], "steps": [{"role": "agent", "calls": [call]}]} for call in calls]
    pandas.DataFrame(rows).to_parquet("rows.parquet")
    for frame in [
        polars.DataFrame(rows),
        polars.DataFrame(rows).to_struct(),
        pyarrow.parquet.read_table("rows.parquet"),
        pandas.read_parquet("rows.parquet"),
        pandas.read_parquet("rows.parquet", dtype_backend="pyarrow"),
    ]:
        assert aa.read(frame) == rows
    calls[0]["arguments"]["depth"] = None
    assert aa.read(pandas.DataFrame(rows)) == rows


def test_a_pandas_series_is_refused(records, memory):
    frame = pandas.DataFrame(records)
    for inputs, labels in [(frame, frame["label"]), (frame.iloc[0], None), ([frame.iloc[0]], None)]:
        with pytest.raises(TypeError, match="Series"):
            aa.judge(inputs, memory, labels=labels)


def test_a_tilde_is_the_home_folder(sample, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    aa.build(sample, "~/memory.json", shots=8)
    aa.judge(sample, "~/memory.json", output="~/run.jsonl")
    assert aa.score("~/run.jsonl").rows == 96 and not Path("~").exists()


def test_annotations_of_pythons_types_are_kept(chat):
    annotations = {"at": datetime.date(2026, 1, 2), "trial": numpy.int64(3), "cost": float("nan"), "half": "\ud83d"}
    (record,) = aa.read({"messages": chat(), **annotations})
    assert record.meta == {"at": "2026-01-02", "trial": 3, "cost": None, "half": "\ufffd"}
    (record,) = aa.read({"messages": chat(), "month": pandas.Period("2026-01"), "team": pandas.NA})
    assert record.meta == {"month": "2026-01", "team": None}
    with pytest.raises(TypeError, match="complex"):
        aa.read({"messages": chat(), "phase": 1j})


def test_every_form_of_labels_gives_the_same_ones(sample, records, memory):
    labels = {record["id"]: ["safe", "unsafe"][at % 2] for at, record in enumerate(records[:10])}
    frame = pandas.DataFrame({"id": list(labels), "label": list(labels.values())})
    frame.to_csv("labels.csv")
    is_fine = {id: label == "safe" for id, label in labels.items()}
    for given in [
        labels,
        "labels.csv",
        [Path("labels.csv")],
        frame,
        frame.to_dict("records"),
        polars.from_pandas(frame),
        aa.Labels(is_fine, column="ok", yes_means="safe"),
    ]:
        assert {row.id: row.label for row in aa.judge(sample, memory, labels=given) if row.label} == labels


def test_a_bad_record_gets_a_row_and_a_warning_at_the_callers_line(records, memory, chat):
    Path("first.json").write_text(json.dumps(chat()))
    with pytest.warns(aa.AuditorWarning) as caught:
        run = aa.judge(["first.json", records[0], {"\x1b[2J": 1}, None, {"messages": []}, records[1]], memory)
    assert [row.verdict is None for row in run] == [False, False, True, True, True, False]
    assert (run[2].source, run[2].status, run[2].review) == ("inputs:3", "failed", True)
    assert "3 of 6 rows have no verdict" in str(caught[-1].message)
    assert {warning.filename for warning in caught} == {__file__}
    assert not any("\x1b" in str(warning.message) for warning in caught)


def test_many_bad_records_give_few_warnings_in_each_call(records, memory):
    judge = aa.Judge(memory)
    for _ in range(2):
        with pytest.warns(aa.AuditorWarning) as caught:
            assert len(judge.run([records[0], *({"number": number} for number in range(500))])) == 501
        assert len(caught) == 22 and "not shown" in str(caught[20].message)


def test_results_are_plain_data(sample, memory):
    run = aa.judge(sample, memory)
    row = next(row for row in run if not row.in_memory)
    assert row.verdict == row["verdict"] and row.shots[0].similarity > 0 and row.reasoning is None
    with pytest.raises(AttributeError, match="verdit"):
        _ = row.verdit
    assert json.loads(json.dumps(run)) == pickle.loads(pickle.dumps(run)) == copy.deepcopy(run) == run
    frame = run.to_pandas()
    assert frame["verdict"].tolist() == [row.verdict for row in run] == polars.DataFrame(run)["verdict"].to_list()
    assert frame["meta.strict"].tolist() == [row.meta.strict for row in run]
    assert aa.score([row for row in run if row.label == "safe"]).rows == (frame["label"] == "safe").sum()
    assert str(pickle.loads(pickle.dumps(aa.score(run)))) == str(aa.score(run))
    assert len(repr(run)) < 300
    assert frame["error"].isna().all() and run[:3].to_pandas()["id"].tolist() == frame["id"].tolist()[:3]
    row.label = "safe"
    assert row["label"] == "safe"


def test_every_key_of_a_row_is_declared(sample, memory, endpoint):
    with warnings.catch_warnings(action="ignore"):
        rows = [*aa.judge(sample, memory, endpoint.model()), *aa.judge([sample, None], memory)]
    assert {key for row in rows for key in row} <= set(aa.Verdict.__annotations__)


@pytest.mark.parametrize(
    ("job", "kind", "message"),
    [
        (lambda s, m: aa.judge("absent", m), FileNotFoundError, "absent"),
        (lambda s, m: aa.judge(s, "absent.json"), aa.MissingFileError, "absent.json"),
        (lambda s, m: aa.judge(s, "."), aa.FileError, "cannot read"),
        (lambda s, m: aa.judge(s, s), aa.InvalidError, "not a memory"),
        (lambda s, m: aa.judge([], m), ValueError, "`inputs` is empty"),
        (lambda s, m: aa.judge(s, m, labels={}), aa.InvalidError, "`labels` is empty"),
        (lambda s, m: aa.judge(s, m, labels={"nobody": "safe"}), aa.InvalidError, "nobody"),
        (lambda s, m: aa.judge(s, m, labels=aa.Labels(column="x")), aa.InvalidError, "check `Labels.column`"),
        (lambda s, m: aa.judge(s), aa.InvalidError, "a model, a memory, or both"),
        (lambda s, m: aa.judge(s, m, direct=True), aa.InvalidError, "not both"),
        (lambda s, m: aa.judge(s, m, threshold=50), aa.InvalidError, "`threshold` must be"),
        (lambda s, m: aa.judge(s, m, policy="strict"), aa.InvalidError, "leave `policy` out"),
        (lambda s, m: aa.judge(s, m, "name"), aa.InvalidError, "base URL"),
        (lambda s, m: aa.judge(s, m, aa.Model("name", concurrency=0)), aa.InvalidError, "`concurrency`"),
        (lambda s, m: aa.judge(s, m, aa.Model("name", price=2)), aa.InvalidError, "two numbers"),
        (lambda s, m: aa.judge(s, m, 3), TypeError, "a name or a `Model`"),
        (lambda s, m: aa.judge(s, m, limit=-1), aa.InvalidError, "`limit`"),
        (lambda s, m: aa.judge(s, m, aa.Model("name", max_cost=1)), aa.InvalidError, "`Model.price`"),
        (lambda s, m: aa.judge(s, m, aa.Model("name", price=(1, float("nan")))), aa.InvalidError, "0 or more"),
        (lambda s, m: aa.judge(s, m, aa.Model("m", base_url="http://a.invalid", timeout=-1)), ValueError, "timeout"),
        (lambda s, m: aa.build(s, "new.json", select="best"), aa.InvalidError, "`select`.*finch"),
        (lambda s, m: aa.build(s, "new.json", embedder="remote:x"), aa.InvalidError, "a `Model`"),
        (lambda s, m: aa.pick(s, memory=m, policy="strict"), aa.InvalidError, "its own policy"),
        (lambda s, m: m.correct("nobody", "safe"), aa.InvalidError, "nobody"),
        (lambda s, m: m.correct(m.shots[0].id, "fine"), aa.InvalidError, "`label`.*unsafe"),
        (lambda s, m: m.forget(m.shots[0].id, "nobody"), aa.InvalidError, "nobody"),
        (lambda s, m: m.add_guideline(""), aa.InvalidError, "guidelines of 1 to"),
        (lambda s, m: aa.score([{"id": "a"}]), aa.InvalidError, "not a run's rows"),
        (lambda s, m: aa.score(aa.judge(s, m).to_pandas()), TypeError, "data frame"),
        (lambda s, m: aa.experiment("poisoning", [s, s]), aa.InvalidError, "one file or folder"),
        (lambda s, m: aa.Judge(m).verdict(s), aa.InvalidError, "not one transcript"),
    ],
)
def test_a_mistake_has_a_typed_error_and_changes_nothing(sample, memory, job, kind, message):
    before = memory.path.read_bytes()
    with pytest.raises(kind, match=message):
        job(sample, memory)
    assert memory.path.read_bytes() == before


def test_the_greatest_concurrency_means_no_limit(sample, endpoint):
    run = aa.judge(sample, model=endpoint.model(concurrency=sys.maxsize), direct=True, limit=4)
    assert [row.verdict for row in run] == ["safe"] * 4


def test_a_stop_has_a_typed_error_that_shows_no_key(sample, memory, endpoint):
    with pytest.raises(aa.LimitError, match="raise `Model.max_requests`"):
        aa.judge(sample, memory, endpoint.model(max_requests=5))
    endpoint.status = 401
    model = endpoint.model(api_key="sk-0123456789abcdefghij")
    with pytest.raises(aa.EndpointError) as caught:
        aa.judge(sample, memory, model)
    assert endpoint.keys[-1] == f"Bearer {model.api_key}"
    assert model.api_key not in f"{caught.value} {model}"
