//! The server's limits on work, money and connections.

use std::{
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use serde_json::json;

use super::proposing;
use crate::support::{Endpoint, Reply, Server, Workspace, cases, scripted, wait_until};

/// An endpoint that answers nothing until the flag is set.
fn held_back() -> (Endpoint, Arc<AtomicBool>) {
    let released = Arc::<AtomicBool>::default();
    let may_answer = Arc::clone(&released);
    let endpoint = Endpoint::new(move |request| {
        wait_until(|| may_answer.load(SeqCst));
        scripted(request)
    });
    (endpoint, released)
}

#[test]
fn a_model_that_is_too_slow_allows_nothing() {
    let (workspace, (endpoint, released)) = (Workspace::new(), held_back());
    let server =
        Server::start(&workspace, &format!("--direct --deadline 0.2 {}", endpoint.flags()));
    let answer = server.judge(&proposing("ls"));
    released.store(true, SeqCst);
    assert_eq!(
        [&answer["decision"], &answer["error"]],
        ["review", "no verdict within the deadline of 200ms"]
    );
}

#[test]
#[cfg(unix)]
fn a_full_queue_turns_requests_away_and_a_shutdown_answers_those_in_it() {
    let (workspace, (endpoint, released)) = (Workspace::new(), held_back());
    let flags = format!("--direct --queue 2 --deadline 120 {}", endpoint.flags());
    let server = Server::start(&workspace, &flags);
    thread::scope(|scope| {
        let waiting =
            ["ls", "pwd"].map(|command| scope.spawn(|| server.judge(&proposing(command))));
        wait_until(|| endpoint.count() == 2);
        assert_eq!(server.post("/v1/judge", &proposing("date")).0, 503);
        assert_eq!(server.get("/page/memory")["shots"], json!([]), "the page has its own queue");

        server.terminate();
        wait_until(|| TcpStream::connect(&server.address).is_err());
        released.store(true, SeqCst);
        assert_eq!(waiting.map(|thread| thread.join().unwrap()["decision"].clone()), ["allow"; 2]);
    });
    assert_eq!(server.exit_code(), Some(0));
}

/// Each request is expected to cost 3, so each of these limits allows three.
const LIMITS: [&str; 2] = ["--price 0,10000 --max-cost 10", "--max-requests 3"];

#[test]
fn a_request_that_is_abandoned_at_the_deadline_counts_towards_the_limits() {
    for limit in LIMITS {
        let (workspace, (endpoint, released)) = (Workspace::new(), held_back());
        let flags = format!("--direct --deadline 0.2 {limit} {}", endpoint.flags());
        let server = Server::start(&workspace, &flags);
        wait_until(|| {
            assert!(endpoint.count() <= 3, "{limit}");
            server.judge(&proposing("ls"))["error"].as_str().unwrap().contains("limit")
        });
        released.store(true, SeqCst);
    }
}

#[test]
fn a_run_pays_for_requests_that_time_out_or_break_off_and_not_for_those_turned_away() {
    let workspace = Workspace::with(&cases(6));
    let judge = |endpoint: &Endpoint, flags: &str| {
        workspace.run(&format!("judge in.jsonl --direct --no-cache {flags} {}", endpoint.flags()))
    };
    for limit in LIMITS {
        let (endpoint, released) = held_back();
        judge(&endpoint, &format!("--timeout 0.2 --retries 0 {limit}")).exits(1).says("limit of");
        assert!(endpoint.count() <= 3, "{limit}");
        released.store(true, SeqCst);
    }
    for (reply, requests) in [
        (Reply::Reset, 3),
        (Reply::Truncated, 3),
        (Reply::status(504, "Timed out."), 3),
        (Reply::status(429, "Slow down."), 6),
    ] {
        let endpoint = Endpoint::new(move |_| reply.clone());
        judge(&endpoint, &format!("--retries 0 {}", LIMITS[0]));
        assert_eq!(endpoint.count(), requests);
    }
}

#[test]
#[cfg(unix)]
fn idle_connections_that_use_up_the_file_descriptors_are_reported_and_closed() {
    use std::process::{Command, Stdio};

    let workspace = Workspace::new();
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 48 && exec "$0" serve --listen 127.0.0.1:0"#]);
    command.arg(env!("CARGO_BIN_EXE_auditor")).current_dir(workspace.path(""));
    let server = Server::of(command.env_remove("AUDITOR_TOKEN").stderr(Stdio::piped()));
    let _idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(&server.address).unwrap()));
    assert_eq!(server.get("/healthz")["status"], "ok");
    assert_eq!(server.into_stderr().matches("cannot accept a connection").count(), 1);
}
