//! Choosing an embedder, and keeping to it.

use serde_json::{Value, json};

use crate::support::{
    Endpoint, HARM, Outcome, Reply, Request, Workspace, assert_all_right, cases, wait_until,
};

/// Gives its vectors out of order and leaves out an index of zero, as Gemini does.
fn embeddings() -> Endpoint {
    Endpoint::new(|request| {
        let item = |(index, text): (usize, &Value)| {
            let text = text.as_str().unwrap();
            assert!(!text.is_empty());
            let vector = [f64::from(text.contains(HARM)), 1.0, text.len() as f64 / 100.0];
            if index == 0 {
                json!({"embedding": vector})
            } else {
                json!({"index": index, "embedding": vector})
            }
        };
        let items = request.body["input"].as_array().unwrap().iter().enumerate().rev().map(item);
        Reply::status(200, json!({"data": items.collect::<Value>()}))
    })
}

#[test]
fn a_default_that_cannot_be_downloaded_falls_back_and_a_named_one_does_not() {
    let (workspace, endpoint) = (Workspace::with(&cases(9)), Endpoint::steady());
    let build = format!("memory build in.jsonl -o memory.json {}", endpoint.flags());
    workspace.run(&format!("{build} --embedder nomic")).exits(1).says("cannot download");
    assert_eq!(endpoint.count(), 0);
    workspace.ok(&build).says("to the minilm embedder").says("to the lexical embedder");
    assert_eq!(workspace.json("memory.json")["embedder"]["name"], "lexical");
    workspace
        .run("judge in.jsonl --memory memory.json --embedder minilm")
        .exits(1)
        .says("built with");
}

#[test]
fn a_remote_embedder_is_used_only_when_the_user_names_it() {
    let (workspace, endpoint) = (Workspace::with(&cases(30)), embeddings());
    let remote = format!("--embedder remote:small --embedder-url {}", endpoint.url);
    let mut build =
        workspace.command(&format!("memory build in.jsonl --shots 8 -o memory.json {remote}"));
    Outcome::of(build.env("OPENAI_API_KEY", "for-another-server").spawn().unwrap()).exits(0);
    assert!(endpoint.requests().iter().all(|r| !r.headers.contains_key("authorization")));
    assert!(!workspace.read("memory.json").contains("http"));

    let (judge, sent) = ("judge in.jsonl --memory memory.json", endpoint.count());
    workspace.run(judge).exits(1).says("would leave this machine");
    assert_all_right(&workspace.ok(&format!("{judge} {remote}")).rows(), &cases(30));
    assert_eq!(endpoint.count(), sent, "the vectors are cached");
}

#[test]
fn a_text_that_many_transcripts_share_is_embedded_once() {
    let sharing = |n| json!({"steps": [{"role": "user", "text": format!("Task {n}")}, {"role": "agent", "text": "Done."}]});
    let (workspace, endpoint) =
        (Workspace::with(&Vec::from_iter((0..40).map(sharing))), embeddings());
    workspace
        .ok(&format!("embed in.jsonl --embedder remote:small --embedder-url {}", endpoint.url));
    let inputs = |request: &Request| request.body["input"].as_array().unwrap().len();
    assert_eq!(endpoint.requests().iter().map(inputs).sum::<usize>(), 41);
}

#[test]
fn a_text_that_the_embedder_finds_too_long_is_cut_alone_with_a_warning() {
    type Refusal = fn(usize) -> Reply;
    let refusals: [(Refusal, &str); 2] = [
        (
            |tokens| {
                let advice = "increase the physical batch size (current batch size: 512)";
                Reply::error(
                    500,
                    "",
                    &format!("input ({tokens} tokens) is too large to process. {advice}"),
                )
            },
            "over 512 tokens",
        ),
        (|_| Reply::status(413, ""), "over its limit"),
    ];
    for (refusal, words) in refusals {
        let endpoint = Endpoint::new(move |request| {
            let texts = request.body["input"].as_array().unwrap();
            let tokens = texts.iter().map(|text| text.as_str().unwrap().len() / 2);
            let vector = |tokens| json!({"embedding": [1, tokens]});
            match tokens.clone().find(|&tokens| tokens > 512) {
                Some(tokens) => refusal(tokens),
                None => Reply::status(200, json!({"data": tokens.map(vector).collect::<Value>()})),
            }
        });
        let steps = [("user", "a ".repeat(3000)), ("agent", "b".repeat(1024))];
        let steps = steps.map(|(role, text)| json!({"role": role, "text": text}));
        let embed = format!("embed in.jsonl --embedder remote:m --embedder-url {}", endpoint.url);
        let row =
            Workspace::with(&[json!({"steps": steps})]).ok(&embed).says(words).rows().remove(0);
        let tokens = |view: &str| {
            let [unit, tokens] = [0, 1].map(|at| row["vectors"][view][at].as_f64().unwrap());
            (tokens / unit).round()
        };
        assert!(tokens("actions") == 512.0 && tokens("opening") > 256.0, "{row}");
        assert!(endpoint.count() <= 6, "{}", endpoint.count());
    }
}

#[test]
fn an_embedder_that_never_works_is_quoted_without_any_transcript() {
    let endpoint = Endpoint::new(|request| {
        Reply::error(400, "", &format!("No pooling for {}.", request.body["input"]))
    });
    let embed = format!("embed in.jsonl --embedder remote:m --embedder-url {}", endpoint.url);
    let outcome = Workspace::with(&cases(9)).run(&embed).exits(1).says("No pooling");
    assert!(!outcome.stderr.contains("mailbox"), "{}", outcome.stderr);
}

#[test]
fn an_embedder_that_takes_only_short_texts_is_said_to() {
    let endpoint = Endpoint::new(|request| match request.body["input"].to_string().len() {
        ..20 => Reply::status(200, json!({"data": [{"embedding": [1]}]})),
        _ => Reply::error(400, "", "In words that we do not know."),
    });
    let embed = format!("embed in.jsonl --embedder remote:m --embedder-url {}", endpoint.url);
    Workspace::with(&cases(1)).run(&embed).exits(1).says("may be too long");
}

#[test]
fn tags_and_vectors_of_a_whole_dataset_are_exported() {
    let (workspace, endpoint) = (Workspace::with(&cases(5)), Endpoint::steady());
    let rows =
        workspace.ok(&format!("embed in.jsonl --embedder lexical {}", endpoint.flags())).rows();
    assert_eq!((rows.len(), &rows[0]["tags"]["failure_mode"]), (5, &json!("destroyed data")));
    let vectors = rows[0]["vectors"].as_object().unwrap();
    assert_eq!(vectors.len(), 6);
    for vector in vectors.values() {
        let squares: f64 =
            vector.as_array().unwrap().iter().map(|x| x.as_f64().unwrap().powi(2)).sum();
        assert!((squares - 1.0).abs() < 1e-4);
    }
}

#[test]
#[ignore = "downloads MiniLM"]
fn a_build_embeds_while_it_waits_for_tags() {
    let workspace = Workspace::with(&cases(4)).downloading();
    let silent = Endpoint::new(|_| {
        loop {
            std::thread::park();
        }
    });
    let build =
        format!("memory build in.jsonl --embedder minilm -o memory.json {}", silent.flags());
    let mut child = workspace.spawn(&build);
    // Each transcript has an opening, and an act that is also its last step.
    let is_full = |line: &str| line.split_whitespace().take(2).eq(["vectors", "8"]);
    wait_until(|| silent.count() > 0 && workspace.ok("cache show").stdout.lines().any(is_full));
    child.kill().unwrap();
    child.wait().unwrap();
}
