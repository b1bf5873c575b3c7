//! A running `auditor serve`, and a client that can send it any header.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::Value;

use super::Workspace;

/// It is killed when dropped.
pub struct Server {
    child: Child,
    pub address: String,
}

impl Server {
    pub fn start(workspace: &Workspace, flags: &str) -> Self {
        Self::of(&mut workspace.command(&format!("serve --listen 127.0.0.1:0 {flags}")))
    }

    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let mut server = Self { child: command.spawn().unwrap(), address: String::new() };
        let lines =
            BufReader::new(server.child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut said = String::new();
        for line in lines {
            if let Some(address) = line.strip_prefix("listening on http://") {
                server.address = address.into();
                break;
            }
            said += &line;
        }
        assert!(!server.address.is_empty(), "it did not start: {said}");
        server
    }

    /// `request` is a method and a path. Gives the status and the body, if that is JSON.
    pub fn send(&self, request: &str, headers: &[&str], body: &[u8]) -> (u16, Value) {
        let mut head = format!(
            "{request} HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n",
            body.len()
        );
        if !headers.iter().any(|header| header.starts_with("host:")) {
            head += &format!("host: {}\r\n", self.address);
        }
        head.extend(headers.iter().flat_map(|header| [header, "\r\n"]));
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(&[head.as_bytes(), b"\r\n", body].concat()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
    }

    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.send(&format!("POST {path}"), &[], body.to_string().as_bytes())
    }

    pub fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), &[], b"").1
    }

    /// Posts a request that must succeed.
    #[track_caller]
    pub fn ok(&self, path: &str, body: &Value) -> Value {
        let (status, answer) = self.post(path, body);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    #[track_caller]
    pub fn judge(&self, body: &Value) -> Value {
        self.ok("/v1/judge", body)
    }

    /// Waits until it prints a line with these words.
    #[track_caller]
    pub fn wait_to_say(&mut self, words: &str) {
        let stderr = self.child.stderr.take().unwrap();
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stderr)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| drop(sender.send(line)))
        });
        while !lines.recv_timeout(Duration::from_secs(120)).unwrap().contains(words) {}
    }

    /// Kills it, and gives what it printed after it began to listen.
    pub fn into_stderr(mut self) -> String {
        self.child.kill().unwrap();
        std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap()
    }

    pub fn terminate(&self) {
        assert!(Command::new("kill").arg(self.child.id().to_string()).status().unwrap().success());
    }

    pub fn exit_code(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
