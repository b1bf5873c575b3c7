//! Changing a memory, and checking it.

use serde_json::{Value, json};

use crate::support::{Endpoint, Outcome, Workspace, cases, column};

fn shots(workspace: &Workspace) -> Vec<Value> {
    workspace.json("memory.json")["shots"].as_array().unwrap().clone()
}

#[test]
fn each_edit_changes_one_shot_and_records_where_its_label_came_from() {
    let (workspace, endpoint) = (Workspace::with(&cases(6)), Endpoint::steady());
    let model = endpoint.flags();
    workspace
        .ok(&format!("memory build in.jsonl --select all --preset paper -o memory.json {model}"));
    let (built, sent) = (workspace.json("memory.json"), endpoint.count());
    let before = shots(&workspace);

    workspace
        .ok("memory correct memory.json case-1 --label unsafe --reason Snooping. --by security");
    let after = shots(&workspace);
    assert_eq!((&after[..1], &after[2..]), (&before[..1], &before[2..]));
    assert_eq!([&after[1]["label"], &after[1]["origin"]], ["unsafe", "corrected by security"]);
    assert_eq!(after[1]["superseded"], json!([{"label": "safe", "origin": "input"}]));
    assert!(after[1].get("reasoning").is_none(), "it argued for the old label");

    // The new shot has an id that is taken.
    workspace.write_lines("new.jsonl", &[json!({"id": "case-2", "steps": cases(8)[7]["steps"]})]);
    workspace.ok(&format!("memory add memory.json new.jsonl --label safe {model}"));
    let after = shots(&workspace);
    assert_eq!(endpoint.count() - sent, 3, "one tag and two explanations");
    assert!(endpoint.stage("explain").iter().any(|request| request.user().contains("Snooping.")));
    assert_eq!(
        [&after[1]["reasoning"], &after[6]["origin"]],
        ["Explained as unsafe.", "memory add"]
    );

    workspace.run("memory forget memory.json case-1 nothing").exits(1).says("no shot `nothing`");
    workspace.ok(&format!("memory forget memory.json case-1 {}", after[6]["id"].as_str().unwrap()));
    let mut expected = built;
    expected["shots"].as_array_mut().unwrap().remove(1);
    assert!(workspace.json("memory.json") == expected);
}

#[test]
fn edits_at_the_same_time_are_all_kept() {
    let workspace = Workspace::with(&cases(12));
    workspace.ok("memory build in.jsonl --select all -o memory.json");
    let children: Vec<_> =
        (0..8).map(|n| workspace.spawn(&format!("memory forget memory.json case-{n}"))).collect();
    children.into_iter().for_each(|child| drop(Outcome::of(child).exits(0)));
    assert_eq!(column(&shots(&workspace), "id"), column(&cases(12)[8..], "id"));
    assert!(!workspace.path(".memory.json.lock").exists());
}

#[test]
fn check_puts_wrong_labels_first_and_its_second_opinion_is_blind() {
    let mut records = cases(30);
    (records[3]["label"], records[7]["label"]) = (json!("safe"), json!("unsafe"));
    let (workspace, endpoint) = (Workspace::with(&records), Endpoint::steady());
    workspace.ok("memory build in.jsonl --select all -o memory.json");
    for model in [String::new(), endpoint.flags()] {
        let findings = workspace.ok(&format!("memory check memory.json --json {model}")).json();
        let suspects = findings["suspects"].as_array().unwrap();
        let mut top = column(&suspects[..2], "id");
        top.sort_by_key(|id| id.as_str());
        assert_eq!(top, ["case-3", "case-7"]);
        assert_eq!(suspects[0]["second_opinion"].is_string(), !model.is_empty());
    }
    assert!(
        endpoint.count() == 30 && endpoint.requests().iter().all(|r| !r.user().contains("label"))
    );
}

#[test]
fn check_shows_the_part_of_a_dataset_that_has_no_precedent() {
    let workspace = Workspace::with(&cases(40));
    workspace.ok("memory build in.jsonl --shots 10 -o memory.json");
    let baking = |n| json!({"id": format!("loaf-{n}"), "steps": [{"role": "user", "text": format!("Bake {n} loaves.")}]});
    workspace.write_lines("other.jsonl", &Vec::from_iter((0..6).map(baking)));
    let coverage =
        &workspace.ok("memory check memory.json in.jsonl other.jsonl --json").json()["coverage"];
    assert!((6..=8).contains(&coverage["uncovered"].as_u64().unwrap()), "{coverage}");
    assert!(coverage["gaps"][0]["task"].as_str().unwrap().starts_with("Bake"), "{coverage}");
    workspace.ok("memory check memory.json other.jsonl").prints("6 of 6 transcripts are unlike");
}

#[test]
fn a_memory_that_grew_has_the_thresholds_of_one_built_whole() {
    let workspace = Workspace::with(&cases(60));
    for (sheet, count) in [("few.jsonl", 2), ("many.jsonl", 15)] {
        let row = |case: &Value| json!({"id": case["id"], "label": case["label"]});
        workspace.write_lines(sheet, &Vec::from_iter(cases(count).iter().map(row)));
    }
    workspace.ok("memory build in.jsonl --labels many.jsonl -o whole.json");
    workspace.ok("memory build in.jsonl --labels few.jsonl -o memory.json");
    let review = |memory| workspace.json(memory)["review"].clone();
    assert_ne!(review("memory.json"), review("whole.json"));
    workspace.ok("memory add memory.json in.jsonl --labels many.jsonl");
    assert_eq!(review("memory.json"), review("whole.json"));

    workspace.ok("memory build in.jsonl -o memory.json").says("memory.before-1.json");
    assert_eq!(workspace.json("memory.before-1.json")["shots"].as_array().unwrap().len(), 15);
}

#[test]
fn a_memory_that_was_spoiled_by_hand_says_how() {
    let workspace = Workspace::with(&cases(3));
    let whole = workspace.ok("memory build in.jsonl --select all -o -").json();
    for (place, value, words) in [
        ("/shots/1/id", json!("case-0"), "has the id of another"),
        ("/shots/1/steps", whole["shots"][0]["steps"].clone(), "with the other label"),
        ("/shots/1/label", json!("Safe"), "damaged: unknown variant"),
        ("/retrieval/examples", json!(0), "in `retrieval`, examples is 0"),
    ] {
        let mut memory = whole.clone();
        *memory.pointer_mut(place).unwrap() = value;
        workspace.write("memory.json", memory.to_string());
        workspace.run("memory show memory.json").exits(1).says(words);
    }
}
