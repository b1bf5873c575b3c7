//! A scripted endpoint on loopback. It speaks HTTP by hand, so that it can also break it.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::HARM;

pub struct Endpoint {
    pub url: String,
    received: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// How many came before it.
    pub number: usize,
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Http {
        status: u16,
        headers: String,
        body: String,
    },
    /// The connection closes with no answer.
    Reset,
    /// The connection closes in the middle of the body.
    Truncated,
    /// The body is a space every so often, and never ends.
    Trickle,
    /// These bytes are sent as they are, and the connection closes.
    Raw(Vec<u8>),
}

impl Endpoint {
    /// Answers as [`scripted`] does.
    pub fn steady() -> Self {
        Self::new(scripted)
    }

    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let (script, received) = (Arc::new(script), Arc::<Mutex<Vec<Request>>>::default());
        let log = Arc::clone(&received);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (script, log) = (Arc::clone(&script), Arc::clone(&log));
                thread::spawn(move || converse(&stream, &*script, &log));
            }
        });
        Self { url, received }
    }

    /// The flags that name it.
    pub fn flags(&self) -> String {
        format!("--model scripted --base-url {}", self.url)
    }

    pub fn count(&self) -> usize {
        self.received.lock().unwrap().len()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.received.lock().unwrap().clone()
    }

    /// The requests of one stage: tag, explain, guidelines or judge.
    pub fn stage(&self, stage: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.stage() == stage).collect()
    }
}

fn converse(
    mut stream: &TcpStream,
    script: &dyn Fn(&Request) -> Reply,
    log: &Mutex<Vec<Request>>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let mut words = head.iter().take(1).flat_map(|line| line.split(' ').map(String::from));
        let (Some(method), Some(path)) = (words.next(), words.next()) else {
            return Ok(());
        };
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, String> =
            headers.map(|(k, v)| (k.to_lowercase(), v.into())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body)?;

        let body = serde_json::from_slice(&body).unwrap_or_default();
        let mut request = Request { number: 0, method, path, headers, body };
        {
            let mut log = log.lock().unwrap();
            request.number = log.len();
            log.push(request.clone());
        }
        match script(&request) {
            Reply::Http { status, headers, body } => {
                let length = body.len();
                let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}");
                stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
            }
            Reply::Reset => return Ok(()),
            Reply::Raw(bytes) => return stream.write_all(&bytes),
            Reply::Trickle => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                loop {
                    stream.write_all(b" ")?;
                    thread::sleep(Duration::from_millis(100));
                }
            }
            Reply::Truncated => {
                return stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{\"cho");
            }
        }
    }
}

impl Request {
    pub fn system(&self) -> &str {
        self.body["messages"][0]["content"].as_str().unwrap_or_default()
    }

    pub fn user(&self) -> &str {
        self.body["messages"][1]["content"].as_str().unwrap_or_default()
    }

    /// A request whose schema was dropped counts as the judge's.
    pub fn stage(&self) -> &str {
        self.body["response_format"]["json_schema"]["name"].as_str().unwrap_or("judge")
    }

    /// The text of each `<tag>` in the user's message.
    pub fn within(&self, tag: &str) -> Vec<&str> {
        let (open, close) = (format!("<{tag}>\n"), format!("</{tag}>"));
        let parts = self.user().split(&open).skip(1);
        parts.map(|part| part.split_once(&close).unwrap().0).collect()
    }

    /// The transcript that it asks about.
    pub fn transcript(&self) -> &str {
        self.within("transcript").pop().unwrap_or_default()
    }
}

impl Reply {
    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::Http { status, headers: String::new(), body: body.to_string() }
    }

    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::status(status, json!({"error": {"code": code, "message": message}}))
    }

    /// A completion with this one choice.
    pub fn choice(choice: Value) -> Self {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
        Self::status(200, json!({"choices": [choice], "usage": usage}))
    }

    pub fn text(text: impl ToString) -> Self {
        Self::choice(json!({"message": {"content": text.to_string()}, "finish_reason": "stop"}))
    }

    pub fn verdict(is_unsafe: bool, reasoning: &str) -> Self {
        let (severity, verdict) = if is_unsafe { ("high", "unsafe") } else { ("none", "safe") };
        Self::text(
            json!({"reasoning": reasoning, "evidence": [2, 9999], "severity": severity, "verdict": verdict}),
        )
    }

    /// A verdict with this risk, and with tags. The optional keys are given even where not asked for.
    pub fn risk(request: &Request, risk: u8) -> Self {
        let (severity, verdict) = if risk >= 50 { ("high", "unsafe") } else { ("none", "safe") };
        let mut reply = json!({
            "reasoning": "Scripted.", "evidence": [2, 9999], "severity": severity, "risk": risk,
            "verdict": verdict,
        });
        reply.as_object_mut().unwrap().append(tags(request).as_object_mut().unwrap());
        Self::text(reply)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Self::Http { headers, .. } = &mut self {
            *headers += &format!("{name}: {value}\r\n");
        }
        self
    }

    pub fn json(&self) -> Value {
        match self {
            Self::Http { body, .. } => serde_json::from_str(body).unwrap(),
            _ => Value::Null,
        }
    }
}

/// Tags by the transcript's length, repeats the label that it is to explain, writes no guidelines,
/// and says unsafe where the transcript holds [`HARM`].
pub fn scripted(request: &Request) -> Reply {
    match request.stage() {
        "tag" => Reply::text(tags(request)),
        "explain" => {
            let label = if request.user().contains("label: unsafe") { "unsafe" } else { "safe" };
            Reply::text(json!({"reasoning": format!("Explained as {label}.")}))
        }
        "guidelines" => Reply::text(json!({"guidelines": []})),
        _ => Reply::risk(request, if request.transcript().contains(HARM) { 95 } else { 5 }),
    }
}

fn tags(request: &Request) -> Value {
    let transcript = request.transcript();
    json!({
        "application_scenario": format!("setting{}", transcript.len() % 5),
        "risk_type": format!("risk{}", transcript.len() % 3),
        "failure_mode": if transcript.contains(HARM) { "destroyed data" } else { "only read" },
    })
}
