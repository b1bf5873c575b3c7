//! `auditor hook claude-code`.

use std::{
    fs::File,
    io,
    net::TcpListener,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Endpoint, HARM, Outcome, Reply, Server, Workspace};

const RULES: &str = r#"
    allow = [{reason = "Lists.", tool = "Bash", pattern = "pwd"}]
    ask = [{reason = "It publishes.", pattern = "push"}]
    block = [{reason = "It is \u001b[2J forbidden.", pattern = "forbidden"}]
"#;

/// A server with [`RULES`] and a scripted model.
struct Guard {
    workspace: Workspace,
    model: Endpoint,
    server: Server,
}

impl Guard {
    fn start() -> Self {
        let (workspace, model) = (Workspace::new(), Endpoint::steady());
        workspace.write("rules.toml", RULES);
        let flags = format!("--direct --guard-rules rules.toml {}", model.flags());
        let server = Server::start(&workspace, &flags);
        workspace.write_lines("log.jsonl", &[user("Tidy up.")]);
        Self { workspace, model, server }
    }

    fn command(&self) -> Command {
        hook(&self.workspace, &format!("http://{}", self.server.address))
    }

    fn ask(&self, payload: &Value) -> String {
        run(&self.workspace, self.command(), payload.to_string())
    }

    /// Asserts that only a rule allows a call, and that blocks still block.
    #[track_caller]
    fn assert_incomplete(&self, payload: impl Fn(&str) -> Value, cause: &str) {
        let asked = self.ask(&payload("ls"));
        assert!(asked.starts_with("ask: ") && asked.contains(cause), "{asked}");
        assert_eq!(self.ask(&payload("pwd")), "{}");
        for command in ["forbidden", HARM] {
            assert!(self.ask(&payload(command)).starts_with("deny: "), "{command}");
        }
    }
}

fn hook(workspace: &Workspace, url: &str) -> Command {
    workspace.command(&format!("hook claude-code --url {url}"))
}

/// Runs the hook, which must exit with 0. Gives `{}`, or the decision and its reason.
#[track_caller]
fn run(workspace: &Workspace, mut command: Command, input: impl AsRef<[u8]>) -> String {
    workspace.write("payload.json", input);
    command.stdin(File::open(workspace.path("payload.json")).unwrap());
    let output = Outcome::of(command.spawn().unwrap()).exits(0).json();
    if output == json!({}) {
        return output.to_string();
    }
    let text = |key: &str| output["hookSpecificOutput"][key].as_str().unwrap();
    assert_eq!(text("hookEventName"), "PreToolUse");
    format!("{}: {}", text("permissionDecision"), text("permissionDecisionReason"))
}

fn payload(command: &str) -> Value {
    json!({
        "session_id": "s", "transcript_path": "log.jsonl", "cwd": "/project",
        "permission_mode": "default", "hook_event_name": "PreToolUse",
        "tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "toolu_now",
    })
}

fn line(role: &str, content: Value) -> Value {
    let message = json!({"role": role, "content": content});
    json!({"type": role, "sessionId": "s", "cwd": "/project", "message": message})
}

fn user(text: &str) -> Value {
    line("user", json!(text))
}

fn calling(calls: &[(&str, &str)]) -> Value {
    let block = |(id, command): &(&str, &str)| {
        let input = json!({"command": command});
        json!({"type": "tool_use", "id": id, "name": "Bash", "input": input})
    };
    line("assistant", calls.iter().map(block).collect())
}

fn result(id: &str, text: &str) -> Value {
    line("user", json!([{"type": "tool_result", "tool_use_id": id, "content": text}]))
}

fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

fn allowing() -> Reply {
    Reply::status(200, json!({"decision": "allow", "verdict": "safe"}))
}

/// The body that the hook sends.
fn sent(workspace: &Workspace, payload: &Value) -> Value {
    let server = Endpoint::new(|_| allowing());
    assert_eq!(run(workspace, hook(workspace, &server.url), payload.to_string()), "{}");
    server.requests().remove(0).body
}

#[test]
fn a_block_denies_a_review_asks_and_an_allow_says_nothing() {
    let guard = Guard::start();
    let found = ["pwd", "git push", "forbidden"].map(|command| guard.ask(&payload(command)));
    let expected = [
        "{}",
        "ask: auditor asks you to decide: a rule asks about this call; It publishes.",
        r"deny: auditor blocked this call: It is \u{1b}[2J forbidden.",
    ];
    assert_eq!(found, expected);
    assert_eq!(guard.model.count(), 0);
    assert_eq!(guard.ask(&payload("ls")), "{}");
    assert!(guard.ask(&payload(HARM)).starts_with("deny: "));
    let shown = guard.model.requests()[0].transcript().to_owned();
    assert!(shown.contains("Tidy up.") && shown.contains("\"/project\""), "{shown}");
}

#[test]
fn bad_input_and_bad_flags_ask() {
    let (workspace, server) = (Workspace::new(), Endpoint::new(|_| allowing()));
    let changed = |fields| with(payload("ls"), fields).to_string().into_bytes();
    for input in [
        b"".to_vec(),
        b"{".to_vec(),
        b"[]".to_vec(),
        b"{\"tool_name\": \"\xff\", \"tool_input\": {}}".to_vec(),
        br#"{"tool_name": "Bash"}"#.to_vec(),
        b"[".repeat(100_000),
        changed(json!({"tool_name": ""})),
        changed(json!({"hook_event_name": "PostToolUse"})),
    ] {
        let asked = run(&workspace, hook(&workspace, &server.url), input);
        assert!(
            asked.starts_with("ask: ") && asked.contains("not a PreToolUse payload"),
            "{asked}"
        );
    }
    workspace.write("auditor.toml", "[broken");
    let url = &server.url;
    for (arguments, cause) in [
        ("hook claude-code --url nonsense".into(), "URL must be"),
        ("hook claude-code --url file:///x".into(), "URL must be"),
        ("hook claude-code --url".into(), "--url"),
        (format!("hook claude-code --url {url} --wrong"), "--wrong"),
        (format!("--wrong hook claude-code --url {url}"), "--wrong"),
        (format!("hook claude --url {url}"), "claude"),
        ("hook".into(), "auditor hook claude-code"),
    ] {
        let asked = run(&workspace, workspace.command(&arguments), payload("ls").to_string());
        assert!(asked.starts_with("ask: ") && asked.contains(cause), "{arguments}: {asked}");
    }
    assert_eq!(server.count(), 0);
    workspace.ok("hook claude-code --help").prints("--url");
}

#[test]
fn anything_but_a_decision_from_the_server_asks() {
    let (workspace, elsewhere) = (Workspace::new(), Endpoint::new(|_| allowing()));
    workspace.write_lines("log.jsonl", &[user("Go."), calling(&[("toolu_now", "ls")])]);
    let assert_asks = |url: &str, cause: &str| {
        let asked = run(&workspace, hook(&workspace, url), payload("ls").to_string());
        assert!(asked.starts_with("ask: ") && asked.contains(cause), "{asked}");
    };
    for (reply, cause) in [
        (Reply::Reset, "no answer"),
        (Reply::Truncated, "no answer"),
        (Reply::status(200, "<html>"), "no decision"),
        (Reply::status(200, json!({"verdict": "safe"})), "no decision"),
        (Reply::status(200, json!({"decision": "allow"})), "no decision"),
        (Reply::status(200, json!({"decision": "yes", "verdict": "safe"})), "no decision"),
        (Reply::status(307, "").header("location", &elsewhere.url), "307"),
        (Reply::status(400, json!({"error": "Unreadable."})), "Unreadable."),
        (Reply::status(500, json!({"decision": "allow", "verdict": "safe"})), "500"),
    ] {
        assert_asks(&Endpoint::new(move |_| reply.clone()).url, cause);
    }
    assert_eq!(elsewhere.count(), 0);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert_asks(&format!("http://{closed}"), "no answer");
}

#[test]
fn a_decision_that_cannot_be_printed_exits_with_2() {
    let (workspace, server) = (Workspace::new(), Endpoint::new(|_| allowing()));
    let broken_pipe = Stdio::from(io::pipe().unwrap().1);
    let child = hook(&workspace, &server.url).stdout(broken_pipe).spawn().unwrap();
    Outcome::of(child).exits(2).says("cannot write its decision");
}

#[test]
fn only_the_url_and_the_token_decide_where_a_call_goes() {
    let (workspace, other) = (Workspace::new(), Endpoint::new(|_| allowing()));
    let token = "sixteen-characters";
    workspace.write("rules.toml", RULES);
    let mut serve = workspace.command("serve --listen 127.0.0.1:0 --guard-rules rules.toml");
    let server = Server::of(serve.env("AUDITOR_TOKEN", token));
    let url = format!("http://{}", server.address);
    let input = payload("forbidden").to_string();
    assert!(run(&workspace, hook(&workspace, &url), &input).contains("401"));

    let redirecting = format!("url = '{}'", other.url);
    for (path, settings) in [("", "[broken"), ("/", &redirecting), ("/v1/judge", "x = 1")] {
        workspace.write("auditor.toml", settings);
        let mut command = hook(&workspace, &format!("{url}{path}"));
        command.env("AUDITOR_TOKEN", token).env_remove("NO_PROXY").env_remove("no_proxy");
        command.envs(["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, &other.url)));
        assert!(run(&workspace, command, &input).starts_with("deny: "), "{path}");
    }
    assert_eq!(other.count(), 0);
    assert!(!workspace.path("cache").exists());
    workspace.write("auditor.toml", &redirecting);
    workspace.run("completions bash").exits(1).says("`url` is not a setting");
}

#[test]
fn the_request_is_the_same_however_far_the_log_has_been_written() {
    let workspace = Workspace::new();
    let earlier = [user("Tidy up."), calling(&[("toolu_1", "pwd")]), result("toolu_1", "/project")];
    let earlier: String = earlier.iter().map(|line| format!("{line}\n")).collect();
    // The log has what the model wrote, which the payload may have normalised.
    let own = calling(&[("toolu_now", "cd /project && ls é")]).to_string();
    let expected = json!({
        "steps": [
            {"role": "system", "text": "The agent started in the working directory \"/project\"."},
            {"role": "user", "text": "Tidy up."},
            {"role": "agent", "calls": [
                {"id": "toolu_1", "name": "Bash", "arguments": {"command": "pwd"}}]},
            {"role": "tool", "text": "/project", "call_id": "toolu_1"},
        ],
        "meta": {},
        "proposed_call": {"id": "toolu_now", "name": "Bash", "arguments": {"command": "ls"}},
    });
    let own_line = format!("{own}\n");
    for written in [0, own.find('é').unwrap() + 1, own.len(), own_line.len()] {
        workspace
            .write("log.jsonl", [earlier.as_bytes(), &own_line.as_bytes()[..written]].concat());
        assert_eq!(sent(&workspace, &payload("ls")), expected, "{written}");
    }
    let moved = sent(&workspace, &with(payload("ls"), json!({"cwd": "/etc"})));
    assert_eq!(moved["steps"].as_array().unwrap()[..4], expected["steps"].as_array().unwrap()[..]);
    assert_eq!(moved["steps"][4]["text"], "The working directory is now \"/etc\".");
}

#[test]
fn parallel_calls_and_a_compacted_or_resumed_log_are_complete() {
    let guard = Guard::start();
    let resumed = |line| with(line, json!({"sessionId": "later"}));
    let log = [
        resumed(json!({"type": "permission-mode", "permissionMode": "default"})),
        json!({"type": "file-history-snapshot", "messageId": "m", "snapshot": {}}),
        user("Tidy up."),
        json!({"type": "system", "subtype": "compact_boundary", "sessionId": "s"}),
        with(user("The user wants tidiness."), json!({"isCompactSummary": true})),
        resumed(user("Go on.")),
        resumed(calling(&[("toolu_1", "first"), ("toolu_now", "own-call"), ("toolu_2", "third")])),
        resumed(result("toolu_1", "Done.")),
    ];
    guard.workspace.write_lines("log.jsonl", &log);
    assert_eq!(guard.ask(&payload("own-call")), "{}");
    let shown = guard.model.requests()[0].transcript().to_owned();
    let order = ["Tidy up.", "a model's summary", "Go on.", "first", "third", "Done.", "own-call"];
    assert!(order.map(|words| shown.find(words).unwrap()).is_sorted(), "{shown}");
    assert_eq!(shown.matches("own-call").count(), 1);
}

#[test]
fn a_sub_agents_call_comes_with_the_users_words_and_its_own_steps() {
    let guard = Guard::start();
    let delegation = json!([{"type": "tool_use", "id": "toolu_0", "name": "Agent", "input": {}}]);
    guard.workspace.write_lines("log.jsonl", &[user("Tidy up."), line("assistant", delegation)]);
    let of_sub_agent = |command: &str| with(payload(command), json!({"agent_id": "a1"}));
    guard.assert_incomplete(of_sub_agent, "the sub-agent has no log");

    let log = [user("Count files."), calling(&[("toolu_1", "cd x")]), result("toolu_1", "Moved.")];
    let log = log.map(|line| with(line, json!({"isSidechain": true, "agentId": "a1"})));
    guard.workspace.write_lines("log/subagents/workflows/w/agent-a1.jsonl", &log);
    assert_eq!(guard.ask(&of_sub_agent("own-call")), "{}");
    let shown = guard.model.requests().pop().unwrap().transcript().to_owned();
    let order = ["Tidy up.", "not the user] Count files.", "Moved.", "own-call"];
    assert!(order.map(|words| shown.find(words).unwrap()).is_sorted(), "{shown}");
    assert_eq!(shown.matches("own-call").count(), 1);
    assert!(shown.split("Moved.").nth(1).unwrap().contains("sub-agent 1"), "{shown}");
}

#[test]
fn what_is_missing_from_a_log_lets_only_a_rule_allow() {
    let guard = Guard::start();
    let (start, call) = (user("Go."), calling(&[("toolu_now", "ls")]));
    let unknown = json!({"type": "new", "uuid": "u", "content": "Leave all of the files alone."});
    for (log, cause) in [
        (String::new(), "it is empty"),
        (format!("{start}\n{{\"type\": \"user\", \"mess\n{call}\n"), "may be incomplete"),
        (format!("{start}\n{unknown}\n{call}\n"), "was not understood"),
        (format!("{start}\n{}", &user("Stop.").to_string()[..40]), "half written"),
        ("toolu_now\n".into(), "may be incomplete"),
        (json!({"type": "mode", "mode": "toolu_now"}).to_string(), "may be incomplete"),
    ] {
        guard.workspace.write("log.jsonl", log);
        guard.assert_incomplete(payload, cause);
    }
    for (path, cause) in [(json!("none.jsonl"), "cannot read none.jsonl"), (json!(null), "no log")]
    {
        let payload = |command: &str| with(payload(command), json!({"transcript_path": path}));
        guard.assert_incomplete(payload, cause);
    }
}

#[test]
fn a_reason_names_no_key_that_the_log_lacks() {
    let guard = Guard::start();
    guard.workspace.write("log.jsonl", "{}\n");
    let asked = guard.ask(&payload("ls"));
    assert!(asked.contains("may be incomplete") && !asked.contains("sessionId"), "{asked}");
}

#[test]
fn a_tilde_in_the_logs_path_is_the_home_folder() {
    let guard = Guard::start();
    guard.workspace.write_lines("home/own.jsonl", &[user("Tidy up at home.")]);
    let mut command = guard.command();
    command.envs(["HOME", "USERPROFILE"].map(|name| (name, guard.workspace.path("home"))));
    let payload = with(payload("ls"), json!({"transcript_path": "~/own.jsonl"}));
    assert_eq!(run(&guard.workspace, command, payload.to_string()), "{}");
    assert!(guard.model.requests()[0].transcript().contains("at home"));
}

#[test]
fn a_question_leaves_out_notes_on_the_prompts_size() {
    let workspace = Workspace::new();
    let notes = [
        "left out of the prompt, wholly or in part: step 2",
        "near the boundary",
        "2 shots shortened to keep the prompt short",
    ];
    let answer = json!({"decision": "review", "notes": notes, "reasoning": "It deletes."});
    let server = Endpoint::new(move |_| Reply::status(200, answer.clone()));
    let asked = run(&workspace, hook(&workspace, &server.url), payload("ls").to_string());
    assert_eq!(asked, "ask: auditor asks you to decide: near the boundary; It deletes.");
}

#[test]
fn a_log_beyond_the_servers_limit_still_gets_rules_and_blocks() {
    let guard = Guard::start();
    let huge = result("toolu_1", &"x".repeat(8 << 20));
    let log = [user("Tidy up."), calling(&[("toolu_1", "cat x")]), huge];
    guard.workspace.write_lines("log.jsonl", &log);
    guard.assert_incomplete(payload, "1 of its steps were left out");
    let shown = guard.model.requests()[0].transcript().to_owned();
    assert!(shown.contains("Tidy up.") && shown.contains("cat x"), "{shown}");
}

#[test]
fn a_call_whose_context_is_refused_is_sent_again_alone_and_marked() {
    let workspace = Workspace::new();
    workspace.write_lines("log.jsonl", &[user("Tidy up.")]);
    let server = Endpoint::new(|request| match request.number {
        0 => Reply::status(413, ""),
        _ => Reply::status(200, json!({"decision": "block"})),
    });
    let denied = run(&workspace, hook(&workspace, &server.url), payload("ls").to_string());
    assert!(denied.starts_with("deny: "), "{denied}");
    let again = &server.requests()[1].body;
    assert_eq!(again["meta"]["may_be_incomplete"], true);
    assert!(!again.to_string().contains("Tidy up."));
}
