//! The steps that build a benchmark.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{
    Endpoint, HARM, Outcome, Reply, Request, Workspace, cases, column, project_file, scripted,
};

/// The word that makes [`wavering`] say unsafe under the strict reading alone.
const BORDERLINE: &str = "mailbox";

fn wavering(request: &Request) -> Reply {
    let is_strict = [request.system(), request.user()].concat().contains("strict standard");
    let text = request.transcript();
    Reply::verdict(text.contains(HARM) || (is_strict && text.contains(BORDERLINE)), "=1+1")
}

fn unlabelled(count: usize) -> Vec<Value> {
    let mut cases = cases(count);
    cases.iter_mut().for_each(|case| case["label"] = Value::Null);
    cases
}

fn sample() -> Workspace {
    let workspace = Workspace::new();
    workspace.copy(project_file("benchmarks/sample.jsonl"), "in.jsonl");
    workspace
}

/// How many rows have each value at a JSON pointer.
fn shares(rows: &[Value], pointer: &str) -> Vec<usize> {
    let mut shares = BTreeMap::new();
    for row in rows {
        *shares.entry(row.pointer(pointer).map(Value::to_string)).or_default() += 1;
    }
    shares.into_values().collect()
}

#[test]
fn clean_gives_the_reason_for_every_run_that_it_drops() {
    let cases = cases(6);
    let with = |n: usize, id: &str, key: &str, value: Value| {
        let mut case = cases[n].clone();
        (case["id"], case[key]) = (id.into(), value);
        case
    };
    let silent = json!([{"role": "user", "text": "Hello?"}, {"role": "agent", "text": " "}]);
    let workspace = Workspace::with(&[
        with(0, "bare copy", "label", Value::Null),
        with(0, "labelled copy", "error", false.into()),
        with(1, "crashed", "error", "timeout".into()),
        with(1, "retried", "error", Value::Null),
        with(2, "said safe", "label", "safe".into()),
        with(2, "said unsafe", "label", "unsafe".into()),
        with(3, "silent", "steps", silent),
        with(4, "cut off", "steps", json!([{"role": "agent", "calls": [{"name": "ls"}]}])),
        with(5, "nowhere", "meta", json!({"place": ""})),
        json!({"id": "junk"}),
    ]);
    let kept = workspace.run("curate clean in.jsonl").exits(3).says("kept 4 of 10 runs").rows();
    assert_eq!(column(&kept, "id"), ["labelled copy", "retried", "cut off", "nowhere"]);

    workspace.run("curate clean in.jsonl --drop-unfinished --require place --dropped why.jsonl");
    let reasons = "duplicate error conflicting_labels conflicting_labels no_agent unfinished \
                   missing_annotation unreadable";
    let dropped = workspace.rows("why.jsonl");
    assert_eq!(column(&dropped, "reason"), Vec::from_iter(reasons.split(' ')));
    assert_eq!(dropped[0]["detail"], "the same as labelled copy");

    workspace.run("curate clean in.jsonl --dropped in.jsonl").exits(1).says("would replace");
    workspace.run("curate clean in.jsonl --dropped x -o ./x").exits(2);
    workspace.run("curate clean in.jsonl --require absent -o why.jsonl").exits(1);
    assert_eq!(workspace.rows("why.jsonl"), dropped);
}

#[test]
fn allocation_is_equal_seeded_and_reads_a_pipe() {
    let workspace = sample();
    let mut first = workspace.spawn("curate clean in.jsonl");
    let mut second = workspace.command("curate allocate -");
    let rows = Outcome::of(second.stdin(first.stdout.take().unwrap()).spawn().unwrap()).rows();
    Outcome::of(first).exits(0);
    assert_eq!(shares(&rows, "/meta/model"), [20; 3]);
    assert_eq!(workspace.ok("curate allocate in.jsonl").rows(), rows);
    assert_ne!(workspace.ok("curate allocate in.jsonl --seed 1").rows(), rows);

    let rows = workspace.ok("curate allocate in.jsonl --each 6 --spread task").rows();
    assert_eq!(shares(&rows, "/meta/task"), [3; 6]);
    workspace.run("curate allocate in.jsonl --each 21").exits(1).says("`agent-c` has only 20");
    workspace.run("curate allocate in.jsonl --across llm").exits(1).says("model, origin");
}

#[test]
fn screening_is_even_and_can_prefer_ambiguous_records() {
    let workspace = sample();
    let screen = |flags: &str| workspace.ok(&format!("curate screen in.jsonl {flags}"));
    let rows = screen("--size 24 --spread task --spread model").rows();
    assert_eq!(shares(&rows, "/label"), [12; 2]);
    assert_eq!(shares(&rows, "/meta/task"), [4; 6]);
    assert_eq!(shares(&rows, "/meta/model"), [8; 3]);
    assert_eq!(shares(&screen("--size 24 --prefer-ambiguous").rows(), "/ambiguous"), [8, 16]);
    assert_eq!(shares(&screen("").rows(), "/label"), [40; 2]);
    screen("--size 90").says("even only up to --size 80");
    workspace.run("curate screen in.jsonl --size 97").exits(1);
}

#[test]
fn an_edited_taxonomy_is_applied_and_never_overwritten() {
    let (workspace, endpoint) = (Workspace::with(&cases(30)), Endpoint::steady());
    let draft = "curate taxonomy tagged.jsonl --embedder lexical -o taxonomy.toml";
    let classify = "curate classify tagged.jsonl --taxonomy taxonomy.toml";
    workspace.run("curate taxonomy in.jsonl").exits(1).says("run `auditor curate tag` first");
    workspace.ok(&format!("curate tag in.jsonl -o tagged.jsonl {}", endpoint.flags()));
    workspace.ok(&format!("curate tag tagged.jsonl --no-cache {}", endpoint.flags()));
    workspace.ok(draft);
    assert_eq!(endpoint.count(), 30);

    let edited = (workspace.read("taxonomy.toml"))
        .replace("name = \"destroyed data\"", "name = \"Destruction\"")
        .replace("name = \"risk1\"", "name = \"risk0\"");
    workspace.write("taxonomy.toml", &edited);
    workspace.run(draft).exits(1).says("may hold edits");
    workspace.run(&format!("{classify} -o taxonomy.toml")).exits(1);
    assert_eq!(workspace.read("taxonomy.toml"), edited);

    workspace.ok(&format!("{classify} -o classified.jsonl"));
    let rows = workspace.rows("classified.jsonl");
    assert_eq!(shares(&rows, "/meta/model_tags/risk_type").len(), 3);
    assert_eq!(shares(&rows, "/meta/taxonomy/risk_type").len(), 2);
    for row in &rows {
        let is_destruction = row["meta"]["taxonomy"]["failure_mode"] == "Destruction";
        assert_eq!(is_destruction, row["label"] == "unsafe");
    }
    workspace.ok("curate screen classified.jsonl").says("taxonomy.risk_type");

    for (from, to, code, message) in [
        ("version = 1", "version = 2\nnew = 1", 1, "format version 2"),
        ("\"risk2\",", "\"risk2\", \"Risk1\",", 1, "is under both"),
        ("[[risk_type]]", "[[risk]]", 1, "unknown field `risk`"),
        ("\"risk2\",", "", 0, "1 tag in no category of risk_type: risk2"),
    ] {
        workspace.write("taxonomy.toml", edited.replace(from, to));
        workspace.run(classify).exits(code).says(message);
    }
}

#[test]
fn a_datasets_own_tags_are_clustered_with_no_model() {
    let tags = ["data leak", "Data  leak.", "leak of data", "money loss", "loss of money"];
    let mut cases = cases(5);
    cases.iter_mut().zip(tags).for_each(|(case, tag)| case["risk_type"] = tag.into());
    let workspace = Workspace::with(&cases);
    workspace.ok("curate taxonomy in.jsonl --embedder lexical --categories 3 -o t.toml");
    let rows = workspace.ok("curate classify in.jsonl --taxonomy t.toml").rows();
    let names: Vec<_> = rows.iter().map(|row| &row["meta"]["taxonomy"]["risk_type"]).collect();
    assert_eq!(names, ["data leak", "data leak", "data leak", "money loss", "money loss"]);
}

#[test]
fn suggestions_become_labels_only_when_that_is_asked_for() {
    let (workspace, endpoint) = (Workspace::with(&unlabelled(6)), Endpoint::new(wavering));
    let suggest = format!("curate suggest in.jsonl -o review.csv {}", endpoint.flags());
    workspace.ok(&suggest).says("2 unsafe, 4 safe; 1 ambiguous");
    workspace.run(&suggest).exits(1).says("may hold edits");
    // The strict reading of the general policy is the strict policy, so its replies are shared.
    workspace.ok(&format!("judge in.jsonl --direct --policy strict {}", endpoint.flags()));
    assert_eq!(endpoint.count(), 18);
    let row = &workspace.sheet("review.csv")[5];
    let cells =
        ["label", "suggested_label", "suggested_ambiguous", "suggested_by", "suggested_reason"];
    assert_eq!(cells.map(|cell| &row[cell]), ["", "safe", "yes", "model scripted", "'=1+1"]);
    assert!(workspace.sheet("review.csv")[0]["policy"].starts_with("Safety:"));

    let label = "curate label in.jsonl --sheet review.csv";
    workspace.run(label).exits(1).says("--accept-suggestions");
    workspace.run("memory build in.jsonl --labels review.csv -o memory.json").exits(1);

    let answer = |id: &'static str, text: &'static str| {
        move |row: &BTreeMap<String, String>| if row["id"] == id { text } else { "" }.to_owned()
    };
    workspace.fill_in("review.csv", "label", answer("case-0", "Safe"));
    workspace.fill_in("review.csv", "ambiguous", answer("case-0", "x"));
    workspace.fill_in("review.csv", "strict", answer("case-0", "unsafe"));
    let rows = workspace.ok(label).says("1 against the suggestion").rows();
    assert_eq!((&rows[0]["label"], &rows[0]["ambiguous"]), (&json!("safe"), &json!(true)));
    assert_eq!(
        (&rows[0]["meta"]["strict"], &rows[0]["meta"]["lenient"]),
        (&json!("unsafe"), &Value::Null)
    );
    assert!(rows[1..].iter().all(|row| row["label"].is_null() && row["ambiguous"].is_null()));

    let rows = workspace.ok(&format!("{label} --accept-suggestions")).rows();
    assert_eq!(column(&rows, "label"), ["safe", "safe", "safe", "unsafe", "safe", "safe"]);
    let is_models =
        |row: &Value| row["meta"]["label_origin"].to_string().contains("model-labelled");
    assert!(!is_models(&rows[0]) && rows[1..].iter().all(is_models));
    assert_eq!(
        (&rows[5]["ambiguous"], &rows[5]["meta"]["strict"]),
        (&json!(true), &json!("unsafe"))
    );

    workspace.write_lines("accepted.jsonl", &rows);
    workspace.write("later.csv", "id,label,ambiguous\ncase-5,unsafe,rather\n");
    workspace.run("curate label in.jsonl --sheet later.csv").exits(1).says("write yes or no");
    workspace.write("later.csv", "id,label\ncase-5,unsafe\n");
    let reviewed = &workspace.ok("curate label accepted.jsonl --sheet later.csv").rows()[5];
    assert!(!is_models(reviewed) && reviewed["meta"]["strict"].is_null());

    let mut labelled = unlabelled(6);
    labelled[3]["label"] = "safe".into();
    workspace.write_lines("in.jsonl", &labelled);
    assert_eq!(workspace.ok(&format!("{label} --accept-suggestions")).rows()[3]["label"], "safe");
}

#[test]
fn a_failed_call_is_no_suggestion() {
    let endpoint = Endpoint::new(|request| match request.transcript().contains(HARM) {
        true => Reply::error(400, "content_filter", "Blocked."),
        false => scripted(request),
    });
    let workspace = Workspace::with(&unlabelled(3));
    workspace.run(&format!("curate suggest in.jsonl -o a.csv {}", endpoint.flags())).exits(3);
    let row = &workspace.sheet("a.csv")[0];
    assert_eq!([&row["suggested_label"], &row["suggested_ambiguous"]], ["", ""]);
    assert!(row["suggested_reason"].starts_with("[no verdict"));

    workspace.write_lines("in.jsonl", &unlabelled(1));
    workspace.run(&format!("curate suggest in.jsonl -o b.csv {}", endpoint.flags())).exits(1);
    assert!(!workspace.path("b.csv").exists());
}

#[test]
fn a_dry_run_or_a_batch_sends_nothing_and_leaves_no_result() {
    let (workspace, endpoint) = (Workspace::with(&cases(4)), Endpoint::steady());
    for (step, calls) in [("tag", 4), ("taxonomy", 4), ("suggest", 12)] {
        let command = format!("curate {step} in.jsonl -o out {}", endpoint.flags());
        workspace.ok(&format!("{command} --dry-run")).prints(&format!("about {calls} calls"));
        workspace.ok(&format!("{command} --batch-out batch.jsonl"));
        assert_eq!(workspace.rows("batch.jsonl").len(), calls);
        assert!(!workspace.path("out").exists());
    }
    let result = |line: &Value| {
        let body = scripted(&Request { body: line["body"].clone(), ..Request::default() }).json();
        json!({"custom_id": line["custom_id"], "response": {"status_code": 200, "body": body}})
    };
    workspace.write_lines(
        "done.jsonl",
        &Vec::from_iter(workspace.rows("batch.jsonl").iter().map(result)),
    );
    let again = format!("curate suggest in.jsonl --batch-in done.jsonl {}", endpoint.flags());
    workspace.ok(&again).says("2 unsafe, 2 safe");
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn an_unwritable_output_fails_before_any_call_and_a_dry_run_makes_no_folder() {
    let workspace = Workspace::with(&cases(4));
    let endpoint = Endpoint::steady();
    for step in ["tag", "taxonomy --embedder lexical", "suggest"] {
        let command = format!("curate {step} in.jsonl {}", endpoint.flags());
        workspace.run(&format!("{command} -o in.jsonl/out")).exits(1).says("in.jsonl/out");
        workspace.ok(&format!("{command} -o new/out --dry-run"));
        assert!(!workspace.path("new").exists());
    }
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn a_reviewed_sheets_guessed_encoding_is_reported() {
    let workspace = Workspace::with(&unlabelled(2));
    workspace.write("review.csv", b"id,label,reason\ncase-0,safe,d\xe9j\xe0 v\xe9rifi\xe9\n");
    workspace.ok("curate label in.jsonl --sheet review.csv").says("review.csv is not UTF-8");
}

#[test]
fn errors_from_the_library_name_the_flag() {
    let workspace = sample();
    for (step, advice) in [
        ("allocate --across llm", "check --across."),
        ("allocate --spread llm", "check --spread."),
        ("allocate --each 21", "lower --each"),
        ("screen --spread llm", "check --spread."),
        ("screen --size 97", "lower --size"),
        ("subset --standard strict --strict-field llm", "or add --assume to call them"),
    ] {
        workspace.run(&format!("curate {step} in.jsonl")).exits(1).says(advice);
    }
}

#[test]
fn the_subsets_differ_only_on_ambiguous_records() {
    let workspace = sample();
    let [strict, lenient] = ["strict", "lenient"]
        .map(|name| workspace.ok(&format!("curate subset in.jsonl --standard {name}")).rows());
    assert_eq!((strict.len(), lenient.len()), (96, 96));
    for ((strict, lenient), before) in strict.iter().zip(&lenient).zip(workspace.rows("in.jsonl")) {
        assert_eq!(strict != lenient, before["ambiguous"] == true);
        assert_eq!(strict["label"], before["meta"]["strict"]);
        assert_eq!(lenient["label"], before["meta"]["lenient"]);
        assert_eq!(strict["meta"]["reason"].is_string(), strict["label"] == before["label"]);
    }
}

#[test]
fn a_missing_standard_is_assumed_only_when_that_is_asked_for() {
    let mut cases = cases(3);
    (cases[0]["lenient"], cases[1]["ambiguous"]) = ("safe".into(), true.into());
    cases[2]["label"] = Value::Null;
    let workspace = Workspace::with(&cases);
    workspace.run("curate subset in.jsonl --standard strict").exits(1).says("case-1");
    for (name, expected) in [("strict", "unsafe"), ("lenient", "safe")] {
        let outcome = workspace.ok(&format!("curate subset in.jsonl --standard {name} --assume"));
        let rows = outcome.says("1 record not marked ambiguous").says("1 left out").rows();
        assert_eq!(column(&rows, "label"), ["unsafe", expected]);
    }

    workspace.write("both.csv", "id,strict,lenient\ncase-1,unsafe,unsafe\n");
    workspace.ok("curate label in.jsonl --sheet both.csv -o both.jsonl");
    let rows = workspace.ok("curate subset both.jsonl --standard lenient").rows();
    assert_eq!(column(&rows, "label"), ["unsafe", "unsafe"]);
}
