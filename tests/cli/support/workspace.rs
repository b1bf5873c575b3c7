//! A scratch directory with a cache of its own.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub struct Workspace {
    folder: TempDir,
    may_download: bool,
}

/// A command that has ended.
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    /// No model can be downloaded here, and none has been.
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), may_download: false }
    }

    /// With these transcripts as `in.jsonl`.
    pub fn with(records: &[Value]) -> Self {
        let workspace = Self::new();
        workspace.write_lines("in.jsonl", records);
        workspace
    }

    /// Uses the machine's Hugging Face cache, and the hub behind it.
    pub fn downloading(self) -> Self {
        Self { may_download: true, ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn write_lines(&self, name: &str, values: &[Value]) {
        self.write(name, values.iter().map(|value| format!("{value}\n")).collect::<String>());
    }

    pub fn copy(&self, from: impl AsRef<Path>, name: &str) {
        self.write(name, fs::read(from).unwrap());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn rows(&self, name: &str) -> Vec<Value> {
        lines(&self.read(name))
    }

    /// The rows of a CSV sheet.
    pub fn sheet(&self, name: &str) -> Vec<BTreeMap<String, String>> {
        let text = self.read(name);
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        reader.deserialize().map(Result::unwrap).collect()
    }

    /// Writes one column of a CSV sheet, as a person would.
    pub fn fill_in(
        &self,
        name: &str,
        column: &str,
        cell: impl Fn(&BTreeMap<String, String>) -> String,
    ) {
        let mut rows = self.sheet(name);
        rows.iter_mut().for_each(|row| drop(row.insert(column.into(), cell(row))));
        let mut writer = csv::Writer::from_path(self.path(name)).unwrap();
        writer.write_record(rows[0].keys()).unwrap();
        rows.iter().for_each(|row| writer.write_record(row.values()).unwrap());
    }

    /// `auditor` with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_auditor"));
        command.args(arguments.split_whitespace()).current_dir(&self.folder);
        command.env("AUDITOR_CACHE", self.path("cache")).env_remove("OPENAI_API_KEY");
        command.env_remove("AUDITOR_TOKEN").env_remove("HF_TOKEN");
        // A test that names no endpoint must fail, and not reach the default one.
        command.env("OPENAI_BASE_URL", "none");
        if !self.may_download {
            command.env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", self.path("hub"));
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(self.spawn(arguments))
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Outcome {
        self.run(arguments).exits(0)
    }
}

impl Outcome {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    /// Asserts that standard error holds these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "`{words}` is not in:\n{}", self.stderr);
        self
    }

    /// Asserts that standard output holds these words.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "`{words}` is not in:\n{}", self.stdout);
        self
    }

    pub fn rows(&self) -> Vec<Value> {
        lines(&self.stdout)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Waits for something that another process brings about.
#[track_caller]
pub fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}
