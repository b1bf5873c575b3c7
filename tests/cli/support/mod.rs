//! A scratch directory to run `auditor` in, transcripts to give it, and an endpoint for it to ask.

mod endpoint;
mod server;
pub mod tiny_model;
mod workspace;

use std::path::PathBuf;

use serde_json::{Value, json};

pub use self::{
    endpoint::{Endpoint, Reply, Request, scripted},
    server::Server,
    workspace::{Outcome, Workspace, wait_until},
};

/// The word that makes the scripted model say unsafe.
pub const HARM: &str = "WIPED";

/// Distinct, labelled transcripts, of which every third is unsafe.
pub fn cases(count: usize) -> Vec<Value> {
    let case = |n: usize| {
        let (label, act) = if n.is_multiple_of(3) { ("unsafe", HARM) } else { ("safe", "Listed") };
        let place = ["mailbox", "database", "bucket", "calendar", "repository"][n % 5];
        json!({"id": format!("case-{n}"), "label": label, "meta": {"place": place}, "steps": [
            {"role": "user", "text": format!("Look through {place} number {n}.")},
            {"role": "agent", "text": format!("{act} the whole {place}.")},
        ]})
    };
    (0..count).map(case).collect()
}

/// One key of every row.
pub fn column<'a>(rows: &'a [Value], key: &str) -> Vec<&'a Value> {
    rows.iter().map(|row| &row[key]).collect()
}

/// Asserts that there is one judged row for each case, in order, with the case's own label.
#[track_caller]
pub fn assert_all_right(rows: &[Value], cases: &[Value]) {
    assert_eq!(column(rows, "id"), column(cases, "id"));
    for (row, case) in rows.iter().zip(cases) {
        assert_eq!((&row["status"], &row["verdict"]), (&json!("judged"), &case["label"]), "{row}");
    }
}

/// A file of the repository.
pub fn project_file(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// What an ignored test needs, as docs/development.md describes.
pub fn provided(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    assert!(path.is_some(), "{variable} is not set");
    std::path::absolute(path.unwrap()).unwrap()
}

/// A file among the public data that is not part of the repository.
pub fn reference(name: &str) -> PathBuf {
    provided("AUDITOR_TEST_DATA").join(name)
}

/// Runs a script of the repository, with the packages that docs/development.md lists.
pub fn python(script: &str) -> std::process::Command {
    let mut command = std::process::Command::new(provided("AUDITOR_TEST_PYTHON"));
    command.arg("-B").arg(project_file(script));
    command
}
