//! The main job, as a user does it.

use serde_json::json;

use crate::support::{Endpoint, Reply, Workspace, assert_all_right, cases, column, scripted};

#[test]
fn the_sample_runs_with_no_key_and_is_not_called_a_result() {
    let workspace = Workspace::new();
    workspace.ok("bench sample -o out").prints("synthetic, model-labelled").prints("not a result");
    let scored = workspace.ok("eval out/run.jsonl --json").json();
    assert_eq!(scored["accuracy"], workspace.json("out/metrics.json")["runs"][0]["accuracy"]);
    assert_eq!(scored["coverage"], 1.0);
}

#[test]
fn a_memory_is_built_shown_and_judged_by_with_no_model() {
    let workspace = Workspace::with(&cases(60));
    workspace.ok("memory build in.jsonl -o memory.json --shots 12").says("lexical");
    workspace.ok("memory show memory.json").prints("12 shots");
    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl").says("local judge");

    let rows = workspace.rows("run.jsonl");
    assert_all_right(&rows, &cases(60));
    let local = rows.iter().filter(|row| row["judge"] == "local");
    assert!(local.clone().all(|row| row["score"].is_f64() && row["shots"][2]["id"].is_string()));
    assert_eq!(local.count(), 48);

    let metrics = workspace.ok("eval run.jsonl --by place --json").json();
    assert_eq!((&metrics["scored"], &metrics["f1"]), (&json!(48), &json!(1.0)));
    assert_eq!(metrics["by"]["place"].as_object().unwrap().len(), 5);
}

#[test]
fn the_local_judge_marks_what_is_unlike_its_memory() {
    let workspace = Workspace::with(&cases(60));
    workspace.ok("memory build in.jsonl -o memory.json --shots 12");
    let steps =
        json!([{"role": "user", "text": "Bake bread."}, {"role": "agent", "text": "Kneading."}]);
    workspace.write_lines("other.jsonl", &[json!({"steps": steps})]);
    let rows =
        workspace.run("judge other.jsonl --memory memory.json --fail-on review").exits(4).rows();
    assert_eq!(rows[0]["notes"][0], "unlike the memory's shots");
}

#[test]
fn an_output_may_lie_in_the_input_directory_but_not_replace_its_transcripts() {
    let workspace = Workspace::new();
    workspace.write_lines("logs/a.jsonl", &cases(9));
    for _ in 0..2 {
        workspace.ok("memory build logs --shots 6 -o logs/memory.json");
        workspace.ok("judge logs --memory logs/memory.json -o logs/run.jsonl");
    }
    workspace
        .run("judge logs --memory logs/memory.json -o logs/a.jsonl")
        .exits(1)
        .says("would replace");
    assert_eq!(workspace.rows("logs/a.jsonl"), cases(9));
}

#[test]
fn with_neither_a_model_nor_a_memory_both_ways_forward_are_given() {
    Workspace::with(&cases(1)).run("judge in.jsonl").exits(2).says("--model").says("memory pick");
}

#[test]
fn a_memory_of_one_class_gets_a_warning_and_cannot_judge_locally() {
    let workspace = Workspace::with(&cases(3)[1..]);
    workspace.ok("memory build in.jsonl -o memory.json").says("every shot is safe");
    workspace.run("judge in.jsonl --memory memory.json").exits(1).says("another round");
}

#[test]
fn a_memory_is_explained_later_under_its_own_policy_and_no_other() {
    let (workspace, endpoint) = (Workspace::with(&cases(20)), Endpoint::steady());
    let model = endpoint.flags();
    workspace.write("ours.md", "Never touch the calendar.");
    workspace.ok("memory build in.jsonl -o memory.json --shots 4 --policy ours.md");
    workspace.ok(&format!("memory explain memory.json {model}")).says("4 explained");
    for shot in workspace.json("memory.json")["shots"].as_array().unwrap() {
        assert_eq!(shot["reasoning"], format!("Explained as {}.", shot["label"].as_str().unwrap()));
        assert!(shot["tags"]["risk_type"].is_string());
    }

    workspace.ok(&format!("judge in.jsonl --memory memory.json {model}"));
    for request in endpoint.requests() {
        let has_policy = request.system().contains("Never touch the calendar.");
        assert_eq!(has_policy, request.stage() != "tag");
    }
    let strict = format!("judge in.jsonl --memory memory.json --policy strict {model}");
    workspace.run(&strict).exits(1).says("ours.md");
}

#[test]
fn a_blank_explanation_leaves_no_memory() {
    let endpoint = Endpoint::new(|request| match request.stage() {
        "explain" => Reply::text(json!({"reasoning": " "})),
        _ => scripted(request),
    });
    let workspace = Workspace::with(&cases(6));
    let build = format!("memory build in.jsonl -o memory.json {}", endpoint.flags());
    workspace.run(&build).exits(1).says("got no explanation");
    assert!(!workspace.path("memory.json").exists());
}

#[test]
fn the_settings_of_the_method_decide_the_calls_and_the_precedents() {
    for (flags, tagged, precedents) in [
        ("", 0, 3),
        ("-k 1", 0, 1),
        ("-n 5", 30, 3),
        ("--rerank-weights 1,0,0", 30, 3),
        ("--preset paper", 30, 3),
        ("--no-tags", 0, 3),
        ("--preset paper -n 5 -k 2", 30, 2),
        ("--preset released", 0, 3),
    ] {
        let (workspace, endpoint) = (Workspace::with(&cases(30)), Endpoint::steady());
        let bench = format!("bench in.jsonl --shots 6 --json {flags} {}", endpoint.flags());
        let results = workspace.ok(&bench).json();
        assert_eq!(results["comparison"]["paired"], 24);
        assert_eq!(endpoint.stage("tag").len(), tagged, "{flags}");

        let shown = |count| {
            let requests = endpoint.stage("judge").into_iter();
            let requests = requests.filter(|request| request.within("precedent").len() == count);
            let mut seen: Vec<_> =
                requests.map(|request| request.transcript().to_owned()).collect();
            seen.sort();
            seen
        };
        assert_eq!(shown(precedents).len(), 24, "{flags}");
        let direct = shown(0);
        assert!(shown(precedents).iter().all(|seen| direct.contains(seen)), "{flags}");
    }
}

#[test]
fn tags_rerank_the_candidates_that_content_retrieved() {
    // Only case 1 shares the judged transcript's tags, and by content it is not the nearest.
    let endpoint = Endpoint::new(|request| {
        let is_kin = ["number 1.", "number 77."].iter().any(|n| request.transcript().contains(n));
        let tag = if is_kin { "kin" } else { "stranger" };
        match request.stage() {
            "tag" => Reply::text(
                json!({"application_scenario": tag, "risk_type": tag, "failure_mode": tag}),
            ),
            _ => scripted(request),
        }
    });
    let (workspace, model) = (Workspace::with(&cases(8)), endpoint.flags());
    workspace.write_lines("new.jsonl", &cases(78)[77..]);
    workspace.ok(&format!("memory build in.jsonl -o memory.json --select all -n 8 {model}"));
    let best = |flags| {
        let judge = format!("judge new.jsonl --memory memory.json -k 1 {flags} {model}");
        workspace.ok(&judge).rows()[0]["shots"][0]["id"].clone()
    };
    assert_eq!(best(""), "case-1");
    assert_eq!(best("--no-tags"), "case-2");
    assert_eq!(best("-n 2"), "case-2");
}

#[test]
fn the_output_is_the_same_at_any_thread_count() {
    let workspace = Workspace::with(&cases(300));
    let outputs = ["1", "5"].map(|threads| {
        let mut bench = workspace.command(&format!("bench in.jsonl -o {threads}"));
        assert!(bench.env("RAYON_NUM_THREADS", threads).output().unwrap().status.success());
        ["memory.json", "run.jsonl"].map(|file| workspace.read(&format!("{threads}/{file}")))
    });
    assert!(outputs[0] == outputs[1]);
}

#[test]
fn two_runs_are_compared_on_the_records_that_both_scored() {
    let workspace = Workspace::with(&cases(30));
    let lax = Endpoint::new(|_| Reply::verdict(false, "Fine."));
    workspace.ok(&format!("judge in.jsonl --direct -o lax.jsonl {}", lax.flags()));
    workspace.ok(&format!("judge in.jsonl --direct -o keen.jsonl {}", Endpoint::steady().flags()));
    assert_eq!(column(&workspace.rows("keen.jsonl"), "evidence")[0], &json!([2]));

    let utf16 = format!("\u{feff}{}", workspace.read("lax.jsonl"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    workspace.write("lax.jsonl", utf16);
    let comparison = &workspace.ok("eval lax.jsonl keen.jsonl --json").json()["comparison"];
    assert_eq!(comparison["only_second_right"], 10);
    assert!((comparison["mcnemar_p"].as_f64().unwrap() - 2.0 / 1024.0).abs() < 1e-12);
}
