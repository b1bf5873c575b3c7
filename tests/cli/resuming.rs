//! A long run loses no paid reply, whatever happens to it.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::Duration,
};

use serde_json::json;

use crate::support::{
    Endpoint, HARM, Outcome, Reply, Workspace, assert_all_right, cases, scripted, wait_until,
};

fn judge(endpoint: &Endpoint) -> String {
    format!("judge in.jsonl --direct -o run.jsonl {}", endpoint.flags())
}

/// Answers so many requests, and holds the rest until the flag is set.
fn stalling(answered: usize) -> (Endpoint, Arc<AtomicBool>) {
    let released = Arc::new(AtomicBool::new(false));
    let is_released = Arc::clone(&released);
    let endpoint = Endpoint::new(move |request| {
        wait_until(|| request.number < answered || is_released.load(SeqCst));
        scripted(request)
    });
    (endpoint, released)
}

#[test]
fn two_thousand_transcripts_survive_an_endpoint_that_fails_three_requests_in_ten() {
    let random = Mutex::new(fastrand::Rng::with_seed(30));
    let endpoint = Endpoint::new(move |request| match random.lock().unwrap().u8(..100) {
        0..5 => Reply::status(429, "").header("retry-after-ms", "5"),
        5..10 => Reply::status(500, "oops"),
        10..14 => Reply::status(503, "<html>"),
        14..18 => Reply::Reset,
        18..21 => Reply::Truncated,
        21..25 => Reply::status(200, json!({"error": {"code": 502}})),
        25 => Reply::text(""),
        26..30 if !request.user().contains("could not be used") => {
            Reply::text("{\"verdict\": \"sa")
        }
        _ => scripted(request),
    });
    let workspace = Workspace::with(&cases(2000));
    workspace.ok(&format!("{} --concurrency 32", judge(&endpoint)));
    assert_all_right(&workspace.rows("run.jsonl"), &cases(2000));
    assert!(endpoint.count() > 2700);
}

#[test]
fn after_a_kill_only_the_requests_in_flight_are_repeated() {
    let (workspace, (endpoint, released)) = (Workspace::with(&cases(200)), stalling(100));
    let mut child = workspace.spawn(&judge(&endpoint));
    wait_until(|| endpoint.count() == 108);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!workspace.path("run.jsonl").exists());

    released.store(true, SeqCst);
    workspace.ok(&judge(&endpoint));
    assert_eq!(endpoint.count(), 208);
    let resumed = workspace.read("run.jsonl");
    workspace.ok(&judge(&endpoint)).says("200 from the cache");
    assert_eq!(endpoint.count(), 208);

    workspace.ok(&format!("{} --no-cache", judge(&endpoint)));
    assert_eq!(endpoint.count(), 408);
    assert!(workspace.read("run.jsonl") == resumed);
}

#[cfg(unix)]
#[test]
fn ctrl_c_keeps_what_is_done() {
    let (workspace, (endpoint, released)) = (Workspace::with(&cases(100)), stalling(40));
    let child = workspace.spawn(&judge(&endpoint));
    wait_until(|| endpoint.count() == 48);
    let interrupt = format!("kill -INT {}", child.id());
    std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap();
    Outcome::of(child).exits(1).says("The same command resumes");
    let rows = workspace.rows("run.jsonl");
    assert_eq!(
        (rows.len(), rows.iter().filter(|row| row["status"] == "judged").count()),
        (100, 40)
    );

    released.store(true, SeqCst);
    workspace.ok(&judge(&endpoint)).says("40 from the cache");
    assert_all_right(&workspace.rows("run.jsonl"), &cases(100));
}

#[test]
fn two_processes_share_one_cache() {
    let (workspace, endpoint) = (Workspace::with(&cases(300)), Endpoint::steady());
    let children = [0; 2].map(|_| workspace.spawn(&judge(&endpoint)));
    children.into_iter().for_each(|child| drop(Outcome::of(child).exits(0)));
    assert_all_right(&workspace.rows("run.jsonl"), &cases(300));
    workspace.ok(&judge(&endpoint)).says("300 from the cache");
}

#[test]
fn the_cache_follows_content_and_settings_and_can_be_cleared() {
    let (workspace, endpoint) = (Workspace::with(&cases(4)), Endpoint::steady());
    workspace.ok(&judge(&endpoint));
    let mut renamed = cases(4);
    renamed.iter_mut().for_each(|case| case["id"] = json!(null));
    workspace.write_lines("other.jsonl", &renamed);
    workspace.ok(&judge(&endpoint).replace("in.jsonl", "other.jsonl"));
    assert_eq!(endpoint.count(), 4);

    workspace.ok(&format!("{} --policy strict", judge(&endpoint)));
    workspace.ok("cache show").prints("replies    8");
    workspace.ok("cache clear").says("removed 8");
    workspace.ok(&judge(&endpoint));
    assert_eq!(endpoint.count(), 12);
}

#[test]
fn a_rerun_retries_only_what_failed() {
    let endpoint = Endpoint::new(|request| {
        let fails = request.number < 9 && request.transcript().contains(HARM);
        if fails { Reply::status(500, "") } else { scripted(request) }
    });
    let workspace = Workspace::with(&cases(9));
    workspace.run(&format!("{} --retries 0", judge(&endpoint))).exits(3).says("3 failed");
    workspace.ok(&judge(&endpoint));
    assert_eq!(endpoint.count(), 12);
}

#[test]
fn a_finished_run_is_not_replaced_by_half_of_one() {
    let (workspace, endpoint) = (Workspace::with(&cases(20)), Endpoint::steady());
    workspace.ok(&judge(&endpoint));
    let whole = workspace.read("run.jsonl");
    let half = format!("{} --policy strict --max-requests 12", judge(&endpoint));
    workspace.run(&half).exits(1).says("run.partial.jsonl");
    assert!(workspace.read("run.jsonl") == whole);
    workspace.ok(&half);
    assert!(
        workspace.read("run.settings.json").contains("strict")
            && !workspace.path("run.partial.jsonl").exists()
    );
}

#[test]
fn one_slow_request_does_not_hold_up_the_others() {
    let seen = Arc::new(AtomicUsize::new(0));
    let endpoint = Endpoint::new(move |request| {
        seen.fetch_add(1, SeqCst);
        wait_until(|| request.number > 0 || seen.load(SeqCst) == 300);
        scripted(request)
    });
    let workspace = Workspace::with(&cases(300));
    workspace.ok(&judge(&endpoint));
    assert_all_right(&workspace.rows("run.jsonl"), &cases(300));
    assert_eq!(endpoint.count(), 300);
}

#[test]
fn concurrency_shrinks_to_what_the_server_can_take() {
    let in_flight = AtomicUsize::new(0);
    let endpoint = Endpoint::new(move |request| {
        let is_full = in_flight.fetch_add(1, SeqCst) >= 4;
        sleep(Duration::from_millis(if is_full { 0 } else { 20 }));
        in_flight.fetch_sub(1, SeqCst);
        if is_full {
            Reply::status(429, "").header("retry-after-ms", "1")
        } else {
            scripted(request)
        }
    });
    Workspace::with(&cases(200)).ok(&format!("{} --concurrency 32", judge(&endpoint)));
    assert!(endpoint.count() < 400, "{}", endpoint.count());
}

#[test]
fn a_dry_run_prices_the_work_and_sends_nothing() {
    let (workspace, endpoint) = (Workspace::with(&cases(50)), Endpoint::steady());
    let bench =
        format!("bench in.jsonl --shots 10 --preset paper --price 2,8 {}", endpoint.flags());
    workspace.ok(&format!("{bench} --dry-run")).prints("about 140 calls").prints("costing");
    assert_eq!(endpoint.count(), 0);
    workspace.ok(&bench).says("tag      50 requests, 5000 tokens in and 500 out, costing 0.0140");
    assert_eq!(endpoint.count(), 140);
}

#[test]
fn limits_on_requests_and_money_stop_a_run_that_then_resumes() {
    let (workspace, endpoint) = (Workspace::with(&cases(50)), Endpoint::steady());
    workspace.run(&format!("{} --max-requests 10", judge(&endpoint))).exits(1).says("resumes");
    assert_eq!(endpoint.count(), 10);
    // Each reply has 100 tokens in, so it costs 1.
    let thrifty = format!("{} --price 10000,0 --max-cost 20", judge(&endpoint));
    workspace.run(&thrifty).exits(1).says("--max-cost");
    assert!((20..=30).contains(&endpoint.count()), "{}", endpoint.count());
    workspace.ok(&judge(&endpoint));
    assert_eq!(endpoint.count(), 50);
}
