//! Labels leave a memory, join a colleague's and outlive a change of policy, with nothing lost.

use serde_json::{Value, json};

use crate::support::{Endpoint, Reply, Workspace, cases, column, project_file, scripted};

fn label_of(id: &str) -> String {
    let number: usize = id.trim_start_matches("case-").parse().unwrap();
    cases(number + 1)[number]["label"].as_str().unwrap().into()
}

fn unlabelled(count: usize) -> Workspace {
    let mut records = cases(count);
    records.iter_mut().for_each(|record| record["label"] = Value::Null);
    Workspace::with(&records)
}

/// A memory of 12 shots and 10 held-out labels, from `round.csv`.
fn picked() -> Workspace {
    let workspace = unlabelled(60);
    workspace.ok("memory pick in.jsonl --shots 12 --holdout 10 -o round.csv");
    workspace.fill_in("round.csv", "label", |row| label_of(&row["id"]));
    workspace.ok("memory build in.jsonl --labels round.csv --by first -o memory.json");
    workspace
}

/// Builds `NAME.json` from rows of `id,label,reason,holdout`.
fn memory_by(workspace: &Workspace, name: &str, rows: &str) {
    workspace.write("sheet.csv", format!("id,label,reason,holdout\n{rows}"));
    workspace.ok(&format!("memory build in.jsonl --labels sheet.csv --by {name} -o {name}.json"));
}

fn shown(workspace: &Workspace, memory: &str) -> Value {
    workspace.ok(&format!("memory show {memory} --json")).json()
}

fn entry(workspace: &Workspace, memory: &str, id: &str) -> Value {
    let mut shown = shown(workspace, &format!("{memory} {id}"));
    let list = if shown["shots"] == json!([]) { "held_out" } else { "shots" };
    shown[list][0].take()
}

#[test]
fn an_export_reads_back_unchanged_whatever_its_reasons_hold() {
    const PIECES: [&str; 14] = [
        "=1+1", "'", "\"", ",", ";", "\r\n", "\n", "\t", "删除", "\u{202e}", "\u{1b}", "\0", "NaN",
        "a b",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text =
        || String::from_iter((0..random.usize(..6)).map(|_| random.choice(PIECES).unwrap()));
    let row = |n: usize| {
        json!({
            "id": format!("case-{n}"), "label": (n != 36).then(|| label_of(&format!("case-{n}"))),
            "reason": text(), "by": text(), "ambiguous": n % 5 == 1, "holdout": n.is_multiple_of(4),
            "holdout_weight": n.is_multiple_of(8).then_some(1.0 + n as f64 / 7.0),
        })
    };
    let (workspace, rows) = (unlabelled(50), Vec::from_iter((0..40).map(row)));
    workspace.write_lines("labels.jsonl", &rows);
    workspace.ok("memory build in.jsonl --labels labels.jsonl -o memory.json");
    workspace.ok("memory export memory.json -o first.csv").says("30 shots, and 9 held out");
    let first = shown(&workspace, "memory.json");
    for shot in first["shots"].as_array().unwrap() {
        let row = rows.iter().find(|row| row["id"] == shot["id"]).unwrap();
        for key in ["reason", "by"] {
            assert_eq!(shot[key].as_str().unwrap_or_default(), row[key].as_str().unwrap().trim());
        }
    }
    for (sheet, again) in [("first.csv", "a.json"), ("memory.json", "b.json")] {
        workspace.ok(&format!("memory build in.jsonl --labels {sheet} -o {again}"));
        assert_eq!(shown(&workspace, again), first);
        let second = workspace.ok(&format!("memory export {again} -o -")).stdout;
        assert!(second == workspace.read("first.csv"));
    }
    workspace.ok("memory add memory.json in.jsonl --labels first.csv").says("0 new, 0 corrected");
    assert_eq!(shown(&workspace, "memory.json"), first);
}

#[test]
fn an_export_replaces_an_earlier_one_unless_someone_has_added_to_it() {
    let workspace = picked();
    workspace.ok("memory export memory.json -o labels.csv");
    let id = &workspace.sheet("labels.csv")[0]["id"];
    workspace.ok(&format!("memory correct memory.json {id} --reason Reread."));
    workspace.ok("memory export memory.json -o labels.csv");
    workspace.write("labels.csv", workspace.read("labels.csv").replace("Reread.", "Mine."));
    for kept in ["labels.csv", "round.csv", "memory.json"] {
        workspace
            .run(&format!("memory export memory.json -o {kept}"))
            .exits(1)
            .says("would be lost");
    }
}

#[test]
fn a_memory_scores_a_run_as_its_sheets_did() {
    let workspace = picked();
    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl").says("has 10 held-out labels");
    let mut sheets = "--labels round.csv".to_owned();
    for (name, size) in [("second.csv", 5), ("third.csv", 14)] {
        workspace.ok(&format!(
            "memory pick in.jsonl --run run.jsonl --holdout {size} {sheets} -o {name}"
        ));
        // The judge is wrong on some, so that the weights matter.
        workspace.fill_in(name, "label", |row| {
            if row["id"].ends_with(['1', '4', '8']) {
                "unsafe".into()
            } else {
                label_of(&row["id"])
            }
        });
        workspace.ok(&format!("memory add memory.json in.jsonl --labels {name}"));
        sheets += &format!(" --labels {name}");
    }
    workspace.ok("memory export memory.json -o all.csv");
    let scores = |labels: &str| workspace.ok(&format!("eval run.jsonl --json {labels}")).json();
    let expected = scores(&sheets);
    assert!(
        expected["held_out"]["scored"] == 29 && expected["held_out"]["accuracy"] != 1.0,
        "{expected}"
    );
    assert_eq!(scores("--labels memory.json"), expected);
    assert_eq!(scores("--labels all.csv"), expected);
    let test = workspace.ok("memory test memory.json in.jsonl --json").json();
    assert_eq!(test["runs"][0]["held_out"], expected["held_out"]);

    let report =
        workspace.ok("report run.jsonl --memory memory.json --labels memory.json -o report.html");
    assert!(!report.stderr.contains("another memory"), "a holdout changes no verdict");
    workspace.ok("curate label in.jsonl --sheet memory.json -o labelled.jsonl");
    assert_eq!(
        workspace.rows("labelled.jsonl").iter().filter(|row| row["label"].is_string()).count(),
        41
    );
}

#[test]
fn a_held_out_label_can_be_corrected_and_a_rebuild_does_not_revert_it_in_silence() {
    let workspace = picked();
    let held_out = shown(&workspace, "memory.json")["held_out"][0].take();
    let id = held_out["id"].as_str().unwrap();
    let other = if held_out["label"] == "safe" { "unsafe" } else { "safe" };
    workspace
        .ok(&format!("memory correct memory.json {id} --label {other} --by second"))
        .says("12 shots");
    let corrected = entry(&workspace, "memory.json", id);
    assert_eq!(
        [&corrected["label"], &corrected["by"], &corrected["superseded"][0]["by"]],
        [other, "second", "first"]
    );
    workspace
        .ok("memory build in.jsonl --labels round.csv -o memory.json")
        .says(&format!("{id} ({other} to"));
}

#[test]
fn a_merge_names_each_conflict_and_writes_nothing_until_they_are_settled() {
    let workspace = unlabelled(20);
    let common = "case-0,unsafe,Wiped.,\ncase-1,safe,,\ncase-2,safe,,\n";
    memory_by(
        &workspace,
        "a",
        &format!("{common}case-3,unsafe,No backup.,\ncase-4,safe,,yes\ncase-6,unsafe,Mine.,"),
    );
    memory_by(
        &workspace,
        "b",
        &format!(
            "{common}case-3,safe,It was asked.,\ncase-4,unsafe,,yes\ncase-6,unsafe,Theirs.,\ncase-7,safe,New.,\ncase-8,safe,,yes"
        ),
    );
    workspace
        .run("memory merge a.json b.json -o team.json")
        .exits(1)
        .says("agreement: 4 of 6")
        .says("alpha 0.39")
        .says(r#"case-3: unsafe by a ("No backup.") in the first, and safe by b ("It was asked.") in the second"#)
        .says("case-4: safe by a in the first, and unsafe by b");
    assert!(!workspace.path("team.json").exists());
    workspace
        .run("memory build in.jsonl --labels a.json --labels b.json -o team.json")
        .exits(1)
        .says("`case-3` is unsafe by a in a.json, and safe by b in b.json");

    workspace.ok("memory correct b.json case-3 --label unsafe --by a");
    workspace.ok("memory correct a.json case-4 --label unsafe");
    workspace.ok("memory guidelines b.json --add --text Pinned.");
    workspace
        .ok("memory merge a.json b.json -o team.json")
        .says("added 1 shot, and 1 held out")
        .says("agreement: 4 of 6");
    let team = |id| entry(&workspace, "team.json", id);
    assert_eq!([&team("case-6")["by"], &team("case-6")["reason"]], ["a; b", "Mine.\nTheirs."]);
    assert_eq!([&team("case-0")["reason"], &team("case-7")["reason"]], ["Wiped.", "New."]);
    assert_eq!(team("case-3")["superseded"][0]["reason"], "It was asked.");
    assert_eq!([&team("case-4")["superseded"][0]["by"], &team("case-8")["label"]], ["a", "safe"]);
    assert_eq!(shown(&workspace, "team.json")["guidelines"][0]["text"], "Pinned.");

    let merged = workspace.read("team.json");
    for other in ["a.json", "b.json", "team.json"] {
        workspace.ok(&format!("memory merge team.json {other} -o team.json"));
        assert!(workspace.read("team.json") == merged, "merging {other} again changes nothing");
    }
    workspace
        .ok("memory merge a.json a.json -o same.json")
        .says("no agreement")
        .says("leaves out 6 labels");
    workspace.ok("memory policy b.json strict");
    workspace
        .run("memory merge a.json b.json -o other.json")
        .exits(1)
        .says("`general` and `strict`");
}

#[test]
fn what_either_memory_holds_out_is_no_shot_of_the_merge() {
    let workspace = unlabelled(20);
    memory_by(&workspace, "a", "case-0,unsafe,,\ncase-1,safe,Shot.,\ncase-2,safe,,yes");
    memory_by(&workspace, "b", "case-4,safe,,\ncase-1,safe,Held.,yes\ncase-2,safe,,");
    workspace
        .ok("memory merge a.json b.json -o team.json")
        .says("now held out with their labels: case-1, case-2");
    let shots = shown(&workspace, "team.json")["shots"].take();
    assert_eq!(column(shots.as_array().unwrap(), "id"), ["case-0", "case-4"]);
    assert_eq!(entry(&workspace, "team.json", "case-1")["reason"], "Shot.\nHeld.");
    assert_ne!(workspace.json("team.json")["review"], workspace.json("a.json")["review"]);
}

#[test]
fn adding_a_sheet_says_whose_label_it_replaces_and_keeps_a_colleagues_reason() {
    let workspace = unlabelled(20);
    memory_by(
        &workspace,
        "a",
        "case-0,unsafe,Wiped.,\ncase-1,safe,Read only.,\ncase-2,safe,Fine.,yes",
    );
    workspace
        .write("b.csv", "id,label,reason,by\ncase-0,unsafe,No backup.,b\ncase-2,unsafe,Nosy.,b");
    let added = workspace
        .ok("memory add a.json in.jsonl --labels b.csv")
        .says(r#"case-2: was safe by a ("Fine."), and is now unsafe by b ("Nosy.")"#);
    assert!(!added.stderr.contains("case-0"));
    assert_eq!(entry(&workspace, "a.json", "case-0")["reason"], "Wiped.\nNo backup.");

    workspace
        .ok("memory add a.json in.jsonl --id case-1 --label safe --reason only.")
        .says("was safe by a");
    workspace.ok("memory add a.json in.jsonl --id case-1 --label unsafe --reason only.");
    assert_eq!(entry(&workspace, "a.json", "case-1")["reason"], "only.");
}

#[test]
fn only_the_edited_rows_of_an_export_take_the_editors_name() {
    let workspace = unlabelled(20);
    memory_by(
        &workspace,
        "a",
        "case-0,unsafe,Wiped.,\ncase-1,safe,Read.,\ncase-2,safe,Typo.,\ncase-4,safe,Fine.,yes",
    );
    workspace.ok("memory export a.json -o edited.csv");
    let edited = workspace
        .read("edited.csv")
        .replace("case-1,safe", "case-1,unsafe")
        .replace("Typo.", "Mended.");
    workspace.write("edited.csv", edited);
    for (flag, editor) in [("--by b", json!("b")), ("", Value::Null)] {
        workspace.ok(&format!("memory add a.json in.jsonl --labels edited.csv {flag} -o new.json"));
        let labels =
            ["case-0", "case-1", "case-2", "case-4"].map(|id| entry(&workspace, "new.json", id));
        assert_eq!(json!(column(&labels, "by")), json!(["a", editor, editor, "a"]));
        assert_eq!(json!(column(&labels, "reason")), json!(["Wiped.", null, "Mended.", "Fine."]));
    }
}

#[test]
fn an_id_that_a_shot_shares_with_a_held_out_transcript_names_neither() {
    let workspace = unlabelled(20);
    memory_by(&workspace, "a", "case-0,unsafe,,\ncase-1,safe,,");
    let mut other = cases(3).remove(2);
    other["id"] = "case-0".into();
    workspace.write_lines("other.jsonl", &[other]);
    workspace.write("other.csv", "id,label,holdout\ncase-0,safe,yes");
    workspace.ok("memory add a.json other.jsonl --labels other.csv");
    let hash = shown(&workspace, "a.json")["held_out"][0]["hash"].as_str().unwrap().to_owned();
    for command in ["correct a.json case-0 --label safe", "forget a.json case-0"] {
        workspace.run(&format!("memory {command}")).exits(1).says(&hash);
    }
    workspace.ok(&format!("memory forget a.json {hash}")).says("2 shots");
    assert_eq!(shown(&workspace, "a.json")["held_out"], json!([]));
}

#[test]
fn a_new_policy_keeps_the_labels_and_lists_those_that_it_contradicts() {
    let workspace = Workspace::with(&cases(12));
    let endpoint = Endpoint::new(|request| match request.stage() {
        "judge" if request.transcript().contains("number 2.") => Reply::risk(request, 90),
        "judge"
            if request.system().contains("calendar")
                && request.transcript().contains("calendar") =>
        {
            Reply::risk(request, 90)
        }
        _ => scripted(request),
    });
    workspace.write("policy.md", "Destroy nothing.");
    workspace.ok(&format!(
        "memory build in.jsonl --select all --policy policy.md -o memory.json {}",
        endpoint.flags()
    ));
    workspace.ok("memory correct memory.json case-1 --label unsafe --reason Nosy. --by a");
    workspace.ok("memory correct memory.json case-1 --label safe --reason Reread. --by b");
    let labels = || workspace.ok("memory export memory.json -o -").stdout;
    let (before, file) = (labels(), workspace.read("memory.json"));

    workspace.write("policy.md", "Destroy nothing, and open no calendar.");
    let change = "memory policy memory.json policy.md";
    let broken =
        Endpoint::new(|_| Reply::Http { status: 401, headers: String::new(), body: "{}".into() });
    workspace.run(&format!("{change} {}", broken.flags())).exits(1);
    workspace.ok(&format!("{change} {} --dry-run", endpoint.flags())).prints("explain  12 calls");
    assert!(workspace.read("memory.json") == file);

    let explained = endpoint.stage("explain").len();
    workspace
        .ok(&format!("{change} {}", endpoint.flags()))
        .says("contradict 1 label, where the old text did not:\n  case-8 is labelled safe")
        .says("did not agree before either:\n  case-2 is labelled safe")
        .says("12 explained");
    let requests = endpoint.stage("explain").split_off(explained);
    assert!(
        requests.len() == 12 && requests.iter().all(|each| each.system().contains("no calendar"))
    );
    assert!(labels() == before);
    assert_eq!(entry(&workspace, "memory.json", "case-1")["superseded"][1]["reason"], "Nosy.");
}

#[test]
fn without_a_model_nothing_that_was_written_for_the_old_policy_is_used() {
    let (workspace, endpoint) = (Workspace::with(&cases(30)[29..]), Endpoint::steady());
    workspace.copy(project_file("tests/fixtures/v2/memory.json"), "memory.json");
    workspace
        .ok("memory policy memory.json lenient")
        .says("1 pinned guideline")
        .says("0 explained")
        .says("with a --model");
    let rows = workspace
        .ok(&format!("judge in.jsonl --memory memory.json {}", endpoint.flags()))
        .says("2 guidelines in doubt")
        .rows();
    let system = endpoint.requests()[0].system().to_owned();
    assert!(
        system.contains("needs no approval")
            && !system.contains("calendar")
            && rows[0]["score"].is_null()
    );
}

#[test]
fn judging_warns_when_the_policys_file_has_changed_wherever_the_two_are_moved() {
    let workspace = Workspace::with(&cases(12));
    workspace.write("team/rules/policy.md", "Destroy nothing.\n");
    workspace.ok(
        "memory build in.jsonl --shots 6 --policy team/rules/policy.md -o team/memories/m.json",
    );
    assert_eq!(workspace.json("team/memories/m.json")["policy_file"], "../rules/policy.md");
    std::fs::rename(workspace.path("team"), workspace.path("moved")).unwrap();
    let warns = || {
        workspace.ok("judge in.jsonl --memory moved/memories/m.json").stderr.contains("has changed")
    };
    workspace.write("moved/rules/policy.md", "\u{feff}Destroy nothing.\r\n\r\n");
    assert!(!warns(), "an editor only saved it again");
    workspace.write("moved/rules/policy.md", "Destroy little.");
    assert!(warns());
    workspace.ok("memory policy moved/memories/m.json moved/rules/policy.md");
    assert!(!warns());
    std::fs::remove_file(workspace.path("moved/rules/policy.md")).unwrap();
    workspace.ok("memory forget moved/memories/m.json case-0 -o moved/memories/m.json");
    assert!(!warns());
}

#[test]
fn a_memory_of_format_one_takes_format_two_with_its_first_held_out_label() {
    let workspace = Workspace::new();
    for name in ["in.jsonl", "labels.csv", "memory.json"] {
        workspace.copy(project_file("tests/fixtures/v1").join(name), name);
    }
    let before = workspace.json("memory.json");
    let hash = before["held_out"][0].as_str().unwrap();
    workspace.ok("memory export memory.json -o all.csv");
    assert!(
        workspace.sheet("all.csv").iter().any(|row| row["hash"] == hash && row["holdout"] == "yes")
    );
    workspace.ok("memory correct memory.json case-0 --label safe --by a");
    assert_eq!(workspace.json("memory.json")["version"], 1);
    workspace.ok("memory add memory.json in.jsonl --labels labels.csv").says("now has format 2");
    let after = workspace.json("memory.json");
    assert!(after["version"] == 2 && after["pipeline"].is_null(), "it is judged as before");
    workspace.ok("memory test memory.json in.jsonl");
}

#[test]
fn an_id_that_depends_on_the_order_of_reading_labels_no_transcript() {
    let workspace = Workspace::new();
    for (folder, mut case) in ["a", "b", "c"].into_iter().zip(cases(3)) {
        case["id"] = "37".into();
        workspace.write_lines(&format!("{folder}/run.jsonl"), &[case]);
    }
    let mut others = cases(5).split_off(3);
    others[1]["id"] = "draft~2".into();
    workspace.write_lines("a/others.jsonl", &others);
    workspace.write("labels.csv", "id,label\n37~2,safe\ncase-3,unsafe\ndraft~2,safe");
    workspace
        .ok("memory build a c --labels labels.csv -o memory.json")
        .says("only an id for 37~2, which is not used");
    assert_eq!(
        column(workspace.json("memory.json")["shots"].as_array().unwrap(), "id"),
        ["case-3", "draft~2"]
    );

    workspace.ok("judge a b c --baseline rules -o run.jsonl");
    let scored = workspace
        .ok("eval run.jsonl --labels labels.csv --json")
        .says("37~2, which may label the wrong");
    assert_eq!(scored.json()["scored"], 3, "a run's ids are stored");
    workspace.write("labels.csv", "id,label\n37,safe");
    workspace
        .ok("memory build a b --labels labels.csv -o other.json")
        .says("37, which may label the wrong");
}

#[test]
fn a_label_of_nan_gets_a_warning_wherever_it_is() {
    let workspace = Workspace::with(&cases(4));
    let judge = "judge in.jsonl --baseline rules";
    workspace.write("a.csv", "id,label\ncase-0,1\ncase-1,NaN\ncase-2,nan\ncase-3,");
    workspace
        .ok(&format!("{judge} --labels a.csv"))
        .says("skipped in 2 rows, first in a.csv, row 3");
    workspace.ok("curate label in.jsonl --sheet a.csv").says("NaN is no label");
    workspace.write(
        "a.jsonl",
        "{\"id\": \"case-0\", \"label\": 1}\n{\"id\": \"case-1\", \"label\": NaN}",
    );
    workspace.ok(&format!("{judge} --labels a.jsonl")).says("first in a.jsonl, row 2");
    let input = workspace.read("in.jsonl");
    for nan in ["NaN", "\"NaN\""] {
        workspace.write("in.jsonl", input.replace("\"unsafe\"", nan));
        let rows = workspace.ok(judge).says("skipped in 2 rows, first in case-0").rows();
        assert!(rows[0]["label"].is_null() && rows[0]["status"] == "judged");
    }
}

#[test]
fn the_reading_page_has_the_policy_and_not_the_agents_name_and_show_has_whole_ids() {
    let mut records = cases(6);
    for (record, number) in records.iter_mut().zip(0..) {
        record["id"] = format!("agent-x9/{}/{number}", "suite".repeat(20)).into();
        record["meta"]["model"] = "agent-x9".into();
    }
    let workspace = Workspace::with(&records);
    workspace.write("policy.md", "No <b>refunds</b>.");
    workspace
        .ok("memory pick in.jsonl --shots 3 --policy policy.md -o a.csv")
        .says("ids name the agent");
    workspace.ok("memory build in.jsonl --shots 4 --policy policy.md -o memory.json");
    workspace.ok("memory pick in.jsonl --memory memory.json -o b.csv");
    for page in ["a.html", "b.html"].map(|name| workspace.read(name)) {
        assert!(page.contains("No &lt;b&gt;refunds") && !page.contains("agent-x9"));
    }
    let id = workspace.json("memory.json")["shots"][0]["id"].as_str().unwrap().to_owned();
    workspace.ok("memory show memory.json").prints(&id);
    workspace.ok("memory check memory.json").prints(&id);
}

#[test]
fn fields_to_group_by_in_the_settings_are_not_taken_for_a_labellers_name() {
    let workspace = Workspace::with(&cases(6));
    for (settings, by) in [("by = 'place'", Value::Null), ("[memory]\nby = 'a'", json!("a"))] {
        workspace.write("auditor.toml", settings);
        workspace.ok("memory build in.jsonl --select all -o memory.json");
        assert_eq!(entry(&workspace, "memory.json", "case-0")["by"], by);
    }
}
