//! Downloading an embedder from a scripted hub, which serves a tiny model under every name.

use std::{
    fs,
    process::{Child, Command},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::support::{Endpoint, Outcome, Reply, Request, Workspace, cases, tiny_model, wait_until};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const EMBED: &str = "embed in.jsonl --embedder nomic";

fn cached(name: &str) -> String {
    format!("hub/models--nomic-ai--nomic-embed-text-v1.5/snapshots/{COMMIT}/{name}")
}

fn is_graph(request: &Request) -> bool {
    request.path.ends_with(".onnx")
}

fn gets_graph(request: &Request) -> bool {
    request.method == "GET" && is_graph(request)
}

/// A response that claims `length` bytes, whatever its body has.
fn response(status: u16, headers: &str, length: usize, body: &[u8]) -> Reply {
    let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\n");
    Reply::Raw([head.as_bytes(), b"connection: close\r\n\r\n", body].concat())
}

/// As the hub answers: a small file has its Git blob id, and a large one its SHA-256.
fn file(request: &Request) -> Reply {
    let (bytes, etag) = if is_graph(request) {
        (tiny_model::graph(), format!("{:x}", Sha256::digest(tiny_model::graph())))
    } else {
        let bytes = tiny_model::tokeniser();
        let blob = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(&bytes);
        (bytes, format!("{:x}", blob.finalize()))
    };
    let headers = format!("x-repo-commit: {COMMIT}\r\netag: \"{etag}\"\r\n");
    let size = bytes.len();
    match (request.method.as_str(), range_start(request)) {
        ("HEAD", _) => response(200, &headers, size, b""),
        (_, None) => response(200, &headers, size, &bytes),
        (_, Some(start)) => {
            let range = format!("content-range: bytes {start}-{}/{size}\r\n", size - 1);
            response(206, &range, size - start, &bytes[start..])
        }
    }
}

fn range_start(request: &Request) -> Option<usize> {
    request.headers.get("range")?.strip_prefix("bytes=")?.trim_end_matches('-').parse().ok()
}

fn throttled() -> Reply {
    response(429, "retry-after: 0\r\n", 0, b"")
}

/// A hub that gives this reply to the first requests for the graph's bytes.
fn failing(times: usize, reply: Reply) -> Endpoint {
    let seen = AtomicUsize::new(0);
    Endpoint::new(move |request| {
        let fails = gets_graph(request) && seen.fetch_add(1, SeqCst) < times;
        if fails { reply.clone() } else { file(request) }
    })
}

fn command(workspace: &Workspace, hub: &Endpoint, arguments: &str) -> Command {
    let mut command = workspace.command(arguments);
    command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", &hub.url);
    command
}

fn run(workspace: &Workspace, hub: &Endpoint, arguments: &str) -> Outcome {
    Outcome::of(command(workspace, hub, arguments).spawn().unwrap())
}

fn has_the_graph(workspace: &Workspace) -> bool {
    fs::read(workspace.path(&cached("onnx/model.onnx"))).ok() == Some(tiny_model::graph())
}

#[test]
fn a_download_gives_its_size_and_its_revision_is_recorded() {
    let (workspace, hub) = (Workspace::with(&cases(9)), Endpoint::new(file));
    let outcome = run(&workspace, &hub, EMBED).exits(0).says(&format!("at {COMMIT} (16 kB)"));
    assert_eq!(outcome.rows()[0]["embedder_revision"], COMMIT);

    let asked = hub.count();
    run(&workspace, &hub, "memory build in.jsonl --embedder nomic -o memory.json").exits(0);
    assert_eq!(workspace.json("memory.json")["embedder"]["revision"], COMMIT);
    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl");
    assert_eq!(workspace.json("run.settings.json")["memory"]["embedder_revision"], COMMIT);
    assert_eq!(hub.count(), asked, "cached files need no request");
}

#[test]
fn one_bad_answer_is_tried_again() {
    let size = tiny_model::graph().len();
    for bad in [
        throttled(),
        response(429, "ratelimit: \"resolvers\";r=0;t=0\r\n", 0, b""),
        response(503, "", 0, b""),
        response(200, "", 6, b"<html>"),
        response(200, "", size, &vec![0; size]),
        response(200, "", 2 * size, &tiny_model::graph().repeat(2)),
        Reply::Reset,
    ] {
        let (workspace, hub) = (Workspace::with(&cases(2)), failing(1, bad));
        run(&workspace, &hub, EMBED).exits(0);
        assert!(has_the_graph(&workspace));
    }
}

#[test]
fn a_file_that_stays_wrong_is_never_cached() {
    let mut flipped = tiny_model::graph();
    flipped[5000] ^= 1;
    let hub = failing(2, response(200, "", flipped.len(), &flipped));
    let workspace = Workspace::with(&cases(2));
    run(&workspace, &hub, EMBED).exits(1).says("checksum");
    assert!(!workspace.path(&cached("onnx/model.onnx")).exists());
    run(&workspace, &hub, EMBED).exits(0);
    assert!(has_the_graph(&workspace));
}

#[test]
fn a_broken_download_resumes_in_the_next_command() {
    let graph = tiny_model::graph();
    let start = response(200, "", graph.len(), &graph[..4000]);
    let broken = Endpoint::new(move |request| match range_start(request) {
        None if gets_graph(request) => start.clone(),
        None => file(request),
        Some(_) => response(403, "", 0, b""),
    });
    let whole = response(200, "", graph.len(), &graph);
    let (resumes, ignores_ranges) = (Endpoint::new(file), failing(1, whole));
    for hub in [resumes, ignores_ranges] {
        let workspace = Workspace::with(&cases(2));
        run(&workspace, &broken, EMBED).exits(1).says("403 Forbidden; try again later");
        run(&workspace, &hub, EMBED).exits(0);
        let requests = hub.requests();
        let starts: Vec<_> = requests.iter().filter(|r| gets_graph(r)).map(range_start).collect();
        assert_eq!(starts, [Some(4000)]);
        assert!(has_the_graph(&workspace));
    }
}

#[test]
fn only_a_hub_that_lacks_the_default_model_leads_to_a_lesser_one() {
    let model = Endpoint::steady();
    let build = format!("memory build in.jsonl -o memory.json {}", model.flags());
    let embedder = |workspace: Workspace| workspace.json("memory.json")["embedder"]["name"].clone();

    let workspace = Workspace::with(&cases(9));
    run(&workspace, &Endpoint::new(|_| throttled()), &build).exits(1).says("try again later");
    assert_eq!(model.count(), 0);
    let once = Endpoint::new(|r| if r.number == 0 { throttled() } else { file(r) });
    run(&workspace, &once, &build).exits(0);
    assert_eq!(embedder(workspace), "nomic");

    let workspace = Workspace::with(&cases(9));
    run(&workspace, &Endpoint::new(|_| response(404, "", 0, b"")), &build).exits(0).says("404");
    assert_eq!(embedder(workspace), "lexical");
}

#[test]
fn a_damaged_file_in_the_cache_is_replaced() {
    let (workspace, hub) = (Workspace::with(&cases(2)), Endpoint::new(file));
    run(&workspace, &hub, EMBED).exits(0);
    workspace.write(&cached("onnx/model.onnx"), "<html>");
    workspace.run(EMBED).exits(1).says("if it is damaged, delete");
    run(&workspace, &hub, EMBED).exits(0);
    assert!(has_the_graph(&workspace));
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_the_store_that_it_redirects_to() {
    // A store's own ETag is not the file's checksum.
    let store = Endpoint::new(|_| {
        let graph = tiny_model::graph();
        response(200, &format!("etag: \"{}\"\r\n", "a".repeat(64)), graph.len(), &graph)
    });
    let redirect = format!(
        "location: {}/model.onnx\r\nx-linked-etag: \"{:x}\"\r\nx-linked-size: {}\r\n",
        store.url,
        Sha256::digest(tiny_model::graph()),
        tiny_model::graph().len()
    );
    let hub = Endpoint::new(move |request| match request.headers.get("authorization") {
        Some(token) if token != "Bearer hf_good" => response(401, "", 0, b""),
        _ if is_graph(request) => response(302, &redirect, 5, b""),
        _ => file(request),
    });
    let with_token = |token: &str| {
        let workspace = Workspace::with(&cases(2));
        let child = command(&workspace, &hub, EMBED).env("HF_TOKEN", token).spawn().unwrap();
        let outcome = Outcome::of(child).exits(0);
        assert!(!outcome.stderr.contains("hf_") && !outcome.stderr.contains("cannot be verified"));
        outcome
    };
    with_token("hf_good\n");
    assert!(hub.requests().iter().all(|request| request.headers.contains_key("authorization")));
    with_token("hf_expired").says("refused HF_TOKEN");
    assert_eq!(store.count(), 2);
    assert!(store.requests().iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn the_checksum_is_found_behind_a_mirrors_redirects() {
    let hub = failing(1, response(200, "", 6, b"<html>"));
    let url = hub.url.replace("/v1", "");
    let redirecting = Endpoint::new(move |request| {
        response(308, &format!("location: {url}{}\r\n", request.path), 0, b"")
    });
    // Its store is on the same origin, and has ETags of its own.
    let proxying = Endpoint::new(|request| {
        let graph = tiny_model::graph();
        if request.path == "/store.onnx" {
            let body = if request.method == "GET" { &graph[..] } else { b"" };
            return response(200, &format!("etag: \"{}\"\r\n", "a".repeat(64)), graph.len(), body);
        }
        let linked = format!("x-linked-etag: {:x}\r\n", Sha256::digest(&graph));
        let redirect = response(307, &format!("location: /store.onnx\r\n{linked}"), 5, b"");
        if is_graph(request) { redirect } else { file(request) }
    });
    for mirror in [redirecting, proxying] {
        let workspace = Workspace::with(&cases(2));
        let outcome = run(&workspace, &mirror, EMBED).exits(0).says("(16 kB)");
        assert!(has_the_graph(&workspace) && !outcome.stderr.contains("cannot be verified"));
    }
}

#[test]
fn a_file_with_no_checksum_gets_a_warning_and_is_fetched_again_if_it_does_not_load() {
    let no_checksum = response(200, "etag: \"7\"\r\n", 0, b"");
    let to_store = response(302, "location: /signed\r\n", 0, b"");
    for head in [no_checksum, response(405, "", 0, b""), to_store] {
        let downloads = AtomicUsize::new(0);
        let hub = Endpoint::new(move |request| match request.method.as_str() {
            "HEAD" if request.path == "/signed" => response(403, "", 0, b""),
            "HEAD" => head.clone(),
            _ if is_graph(request) && downloads.fetch_add(1, SeqCst) == 0 => {
                response(200, "", 6, b"<html>")
            }
            _ => file(request),
        });
        let (workspace, embed) = (Workspace::with(&cases(2)), "embed in.jsonl --embedder minilm");
        run(&workspace, &hub, embed).exits(1).says("cannot be verified");
        run(&workspace, &hub, embed).exits(0);
    }
}

#[test]
fn two_processes_download_a_file_once() {
    let is_released = Arc::new(AtomicBool::new(false));
    let hub = Endpoint::new({
        let is_released = Arc::clone(&is_released);
        move |request| {
            wait_until(|| !gets_graph(request) || is_released.load(SeqCst));
            file(request)
        }
    });
    let workspace = Workspace::with(&cases(2));
    let downloads = || hub.requests().iter().filter(|request| gets_graph(request)).count();
    let spawn = |log: &str| -> Child {
        let log = fs::File::create(workspace.path(log)).unwrap();
        command(&workspace, &hub, EMBED).stderr(log).spawn().unwrap()
    };
    let first = spawn("first.log");
    wait_until(|| downloads() == 1);
    let second = spawn("second.log");
    wait_until(|| workspace.read("second.log").contains("waiting for another process"));
    is_released.store(true, SeqCst);
    assert_eq!([first, second].map(|child| Outcome::of(child).code), [Some(0); 2]);
    assert_eq!(downloads(), 1);
}
