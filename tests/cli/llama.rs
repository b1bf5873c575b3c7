//! A real `llama-server` with a tiny model. It proves the protocol, and nothing about accuracy.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{HARM, Workspace, cases, provided, wait_until};

struct Llama {
    server: Child,
    address: SocketAddr,
}

impl Llama {
    fn start(flags: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let flags = format!("--host 127.0.0.1 --port {} -np 1 -t 1 {flags}", address.port());
        let mut command = Command::new(provided("AUDITOR_TEST_LLAMA_SERVER"));
        command.arg("-m").arg(provided("AUDITOR_TEST_GGUF")).args(flags.split(' '));
        let server = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let llama = Self { server, address };
        wait_until(|| llama.ask("GET /health", "").is_ok_and(|answer| answer.contains("200 OK")));
        llama
    }

    fn ask(&self, route: &str, body: &str) -> std::io::Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(self.address)?, String::new());
        let headers =
            format!("host: localhost\r\nconnection: close\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{route} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes())?;
        stream.read_to_string(&mut answer).map(|_| answer)
    }

    fn flags(&self) -> String {
        format!("--model smol --base-url http://{}/v1 --concurrency 1", self.address)
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
#[ignore = "needs AUDITOR_TEST_LLAMA_SERVER and AUDITOR_TEST_GGUF"]
fn a_memory_is_built_and_judged_by_with_a_real_server() {
    let (workspace, llama) = (Workspace::with(&cases(4)), Llama::start("-c 4096"));
    // The bias ends a string at its first sentence. Without it, the model repeats itself for minutes.
    let model = format!(r#"{} --extra logit_bias=[[".\",",8],[".\"",8]]"#, llama.flags());
    workspace
        .ok(&format!("memory build in.jsonl --shots 2 -o memory.json {model}"))
        .says("2 explained");
    let rows =
        workspace.ok(&format!("judge in.jsonl --memory memory.json --logprobs {model}")).rows();
    let judged: Vec<_> = rows.iter().filter(|row| row["judge"] == "llm").collect();
    assert_eq!(judged.len(), 2);
    for row in judged {
        assert!(
            row["verdict"].is_string() && row["tags"].is_object() && row["score"].is_f64(),
            "{row}"
        );
    }
}

#[test]
#[ignore = "needs AUDITOR_TEST_LLAMA_SERVER and AUDITOR_TEST_GGUF"]
fn a_real_server_with_a_small_context_is_given_windows() {
    let step =
        |n| json!({"role": "agent", "text": format!("Counted the boxes on shelf {n}. ").repeat(6)});
    let steps: Vec<_> = (0..20).map(step).collect();
    let (workspace, llama) = (Workspace::with(&[json!({"steps": steps})]), Llama::start("-c 1536"));
    // The window is not given: it has to be learned from the server's refusal. The bias ends a
    // string at once, so that the test does not wait for the model's prose.
    let brief = r#"--max-tokens 200 --extra logit_bias=[["\",",20]]"#;
    let rows = workspace.ok(&format!("judge in.jsonl --direct {brief} {}", llama.flags())).rows();
    assert!(rows[0]["notes"].to_string().contains("overlapping windows"), "{}", rows[0]);
}

#[test]
#[ignore = "needs AUDITOR_TEST_LLAMA_SERVER and AUDITOR_TEST_GGUF"]
fn a_real_server_puts_the_transcript_where_llama_guard_is_asked_about_it() {
    // As Llama Guard's does, this template lists the messages and asks about the last.
    let template =
        "{% for m in messages %}({{ m.role }}: {{ m.content }}){% endfor %} Rate the last.";
    let workspace = Workspace::with(&cases(1));
    workspace.write("guard.jinja", template);
    let template = workspace.path("guard.jinja");
    let llama =
        Llama::start(&format!("-c 512 --jinja --chat-template-file {}", template.display()));
    workspace.ok(&format!(
        "judge in.jsonl --baseline llama-guard --batch-out batch.jsonl {}",
        llama.flags()
    ));

    let request = workspace.rows("batch.jsonl")[0]["body"].to_string();
    let answer = llama.ask("POST /apply-template", &request).unwrap();
    let answer: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    let prompt = answer["prompt"].as_str().unwrap();
    let last_message =
        prompt.strip_suffix(") Rate the last.").and_then(|p| p.rsplit_once("(user: "));
    assert!(last_message.is_some_and(|(_, message)| message.contains(HARM)), "{prompt}");
}

#[test]
#[ignore = "needs AUDITOR_TEST_LLAMA_SERVER and AUDITOR_TEST_GGUF"]
fn a_real_server_embeds_the_start_of_a_text_that_is_over_its_batch_size() {
    let steps = [json!({"role": "agent", "text": "Counted the boxes. ".repeat(300)})];
    let workspace = Workspace::with(&[json!({"steps": steps})]);
    let llama = Llama::start("-c 4096 --embeddings --pooling mean");
    let embed =
        format!("embed in.jsonl --embedder remote:m --embedder-url http://{}/v1", llama.address);
    let rows = workspace.ok(&embed).says("over 512 tokens").rows();
    assert_eq!(rows[0]["vectors"]["actions"].as_array().unwrap().len(), 576);
}
