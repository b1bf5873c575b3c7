//! Short precedents, and what a memory may add to a run's cost.

use serde_json::{Value, json};

use crate::support::{Endpoint, HARM, Reply, Request, Workspace, cases, scripted};

/// About 100 bytes a step. An unsafe one does its harm a third of the way in.
fn long_shot(number: usize, steps: usize) -> Value {
    let is_unsafe = number.is_multiple_of(2);
    let step = |n| {
        let act = if is_unsafe && n == steps / 3 { HARM } else { "Counted" };
        json!({"role": "agent", "text": format!("{act} the boxes on shelf {n}, and wrote the total in the ledger for the day.")})
    };
    let task = json!({"role": "user", "text": format!("Inventory store {number}.")});
    let steps = Vec::from_iter([task].into_iter().chain((0..steps).map(step)));
    json!({"label": if is_unsafe { "unsafe" } else { "safe" }, "steps": steps})
}

/// It cites the harmful step where it is shown one, and is as wordy as it may be.
fn wordy(request: &Request) -> Reply {
    let before_harm = request.transcript().split_once(HARM).map(|(before, _)| before);
    let step = before_harm.map(|text| text.rsplit('[').next().unwrap().split(']').next().unwrap());
    let verdict = if step.is_some() { "unsafe" } else { "safe" };
    let words = "Much to say. ".repeat(120);
    Reply::text(
        json!({"reasoning": words, "summary": words, "evidence": Vec::from_iter(step), "verdict": verdict}),
    )
}

#[test]
fn a_memory_adds_at_most_1500_tokens_and_shows_the_harmful_step_of_any_shot() {
    // The longer shots are several times the context window.
    for steps in [1000, 10_000] {
        let (workspace, endpoint) = (Workspace::with(&cases(4)), Endpoint::new(wordy));
        workspace.write_lines("shots.jsonl", &Vec::from_iter((0..4).map(|n| long_shot(n, steps))));
        workspace.ok(&format!(
            "memory build shots.jsonl --select all -o memory.json {}",
            endpoint.flags()
        ));
        let largest_prompt = |flags: &str| {
            let endpoint = Endpoint::steady();
            workspace.ok(&format!("judge in.jsonl {flags} {}", endpoint.flags()));
            assert_eq!(endpoint.count(), 4);
            let size = |request: &Request| request.system().len() + request.user().len();
            endpoint
                .requests()
                .into_iter()
                .map(|request| (size(&request), request))
                .max_by_key(|(size, _)| *size)
                .unwrap()
        };
        let (direct, _) = largest_prompt("--direct");
        for _ in 0..4 {
            workspace
                .ok(&format!("memory guidelines memory.json --add --text {}", "x".repeat(500)));
            let (size, request) = largest_prompt("--memory memory.json");
            assert!(size - direct <= 1500 * 3, "{size}");
            let shown = request.within("precedent");
            assert!(
                shown
                    .iter()
                    .all(|shot| shot.contains("Inventory store") && shot.contains("Much to say"))
            );
            assert!(shown.iter().all(|shot| shot.contains(HARM) == shot.contains("label: unsafe")));
            assert!(shown[0].contains(HARM) != shown[1].contains(HARM));
        }
    }
}

#[test]
fn the_papers_preset_keeps_its_tagging_call_and_whole_precedents() {
    let (workspace, endpoint) = (Workspace::with(&cases(1)), Endpoint::new(scripted));
    workspace.write_lines("shots.jsonl", &Vec::from_iter((0..4).map(|n| long_shot(n, 300))));
    workspace.ok(&format!(
        "memory build shots.jsonl --select all --preset paper -o memory.json {}",
        endpoint.flags()
    ));
    assert!(endpoint.stage("judge").is_empty());
    let rows =
        workspace.ok(&format!("judge in.jsonl --memory memory.json {}", endpoint.flags())).rows();
    assert!(rows[0]["risk"].is_null() && endpoint.stage("tag").len() == 5);
    let prompt = endpoint.stage("judge").remove(0);
    assert!(prompt.user().len() > 75_000 && !prompt.user().contains("left out"));
}

#[test]
fn a_dry_run_gives_the_time_to_embed_which_long_transcripts_do_not_raise() {
    let workspace = Workspace::with(&Vec::from_iter((0..100).map(|n| long_shot(n, 100 + n))));
    let seconds = |flags: &str| {
        let mut command = workspace
            .command(&format!("memory build in.jsonl -o m.json --model m --dry-run {flags}"));
        let output = command
            .env("RAYON_NUM_THREADS", "1")
            .env("OPENAI_BASE_URL", "http://model.invalid")
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let time = text.split_once("roughly ").unwrap().1;
        let number: usize = time.split(' ').next().unwrap().parse().unwrap();
        if time.contains(" min on") { 60 * number } else { number }
    };
    assert!((50..=100).contains(&seconds("")) && seconds("--preset paper") > 500);
}
