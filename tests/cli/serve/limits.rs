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
use crate::support::{Endpoint, Server, Workspace, scripted, wait_until};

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
