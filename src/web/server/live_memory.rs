//! The memory that the server judges by. It follows its file, and takes labels from the page.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use serde::Serialize;
use tokio::sync::{Mutex, watch};

use super::change::{Change, Conflict, LabelRequest};
use crate::{
    Auditor, BuildOptions, Embedder, Error, Judge, JudgeOptions, Memory, MemoryFile, Origin,
    Record, Result, RunContext, Shot, Transcript, Warning,
    error::invalid,
    memory::{IncrementalBuilder, distinct},
};

const MAX_UNDOS: usize = 1000;
const NEEDS_LABELS: &str =
    "the local judge needs a safe and an unsafe shot; label more on the page, or name a model";

/// Where the memory is.
pub(crate) enum MemorySource {
    /// The file need not exist yet.
    File(MemoryFile),
    /// A starter memory, or none. It takes no labels.
    Fixed(Option<Box<Memory>>),
}

pub(crate) struct LiveMemory {
    pub(super) auditor: Auditor,
    pub(super) options: JudgeOptions,
    pub(super) file: Option<MemoryFile>,
    pub(super) records: Vec<Record>,
    snapshot: watch::Sender<Arc<Snapshot>>,
    /// Held for the whole of each change.
    state: Mutex<EditState>,
}

/// A memory and the judge that was made from it. A request keeps the one that it began with.
pub(super) struct Snapshot {
    /// It differs for each memory, also across restarts.
    pub(super) revision: u32,
    pub(super) memory: Option<Memory>,
    /// Or why there is none.
    pub(super) judge: Result<Judge, String>,
    /// Where there is no judge, each shot's position by its hash.
    shots: HashMap<String, usize>,
}

struct EditState {
    /// There is one where the memory began on the page, or does not exist yet.
    builder: Option<IncrementalBuilder>,
    changes: BTreeMap<u64, Change>,
    last_change: u64,
    /// The file's version that the snapshot was made from.
    loaded: FileVersion,
    /// Whether there has been a memory, which the page has not removed. If its file is missing, it
    /// is not a new start: that would drop its labels and its policy.
    expects_file: bool,
    /// Whether the policy's file had another text at the last poll.
    has_policy_changed: bool,
    /// Whether the judge could not be made, for a transient cause.
    should_retry: bool,
}

/// The answer to a label that was saved.
#[derive(Serialize)]
pub(super) struct Saved {
    /// The number that undoes it.
    undo: u64,
    state: String,
    joined: bool,
}

/// A file's modification time and length.
type FileVersion = Option<(SystemTime, u64)>;

impl LiveMemory {
    pub(crate) async fn open(
        context: &RunContext,
        options: JudgeOptions,
        source: MemorySource,
        records: Vec<Record>,
    ) -> Result<Self> {
        let (loaded, memory, file) = match source {
            MemorySource::File(file) => (version(file.path()), file.load_if_present()?, Some(file)),
            MemorySource::Fixed(memory) => (None, memory.map(|memory| *memory), None),
        };
        let judge = judge(context, memory.as_ref(), &options).await?;
        let mut builder = None;
        if file.is_some() && memory.as_ref().is_none_or(began_on_the_page) {
            builder = Some(open_builder(context, memory.as_ref(), &options, &records).await?);
        }
        // A page that outlives a restart must not undo another's label with an old number.
        let last_change = fastrand::u64(..1 << 48);
        let state = EditState {
            builder,
            changes: BTreeMap::new(),
            last_change,
            loaded,
            expects_file: memory.is_some(),
            has_policy_changed: changed_policy_file(memory.as_ref()).is_some(),
            should_retry: false,
        };
        let snapshot = watch::Sender::new(Snapshot::new(memory, judge, &options));
        Ok(Self {
            auditor: context.auditor.clone(),
            options,
            file,
            records,
            snapshot,
            state: Mutex::new(state),
        })
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.snapshot.borrow())
    }

    /// A run for one piece of the server's own work. Its progress would be noise after every label.
    pub(super) fn context(&self) -> RunContext {
        RunContext::new(&self.auditor).silenced()
    }

    /// The options for judging by this memory. If it has since taken a new text from the very file
    /// that the server was given as its policy, that is no mismatch.
    pub(super) fn options_for(&self, memory: Option<&Memory>) -> JudgeOptions {
        let file = memory.and_then(|memory| memory.policy.file.as_ref());
        let mut options = self.options.clone();
        options.policy.take_if(|asked| file.is_some() && asked.file.as_ref() == file);
        options
    }

    /// Saves a label on disk, and then puts it to use.
    pub(super) async fn label(
        &self,
        request: &LabelRequest,
        record: Option<&Record>,
    ) -> Result<Result<Saved, Conflict>> {
        let file = self.writable()?;
        let mut state = self.state.lock().await;
        let outcome = file.transact(|memory| {
            if memory.is_none() && !state.expects_file {
                *memory = state.builder.as_ref().map(IncrementalBuilder::empty_memory);
            }
            Change::apply(memory.as_mut().ok_or_else(|| gone(file))?, request, record)
        })?;
        state.expects_file = true;
        // After a conflict too, since the page asks at once for the label that it had not seen.
        self.after_edit(&mut state, file).await;
        Ok(outcome.map(|change| state.remember(change)))
    }

    /// Holds out this many more of the records, and gives their hashes.
    pub(super) async fn draw_holdout(&self, size: usize) -> Result<Vec<String>> {
        let file = self.writable()?;
        let mut state = self.state.lock().await;
        let hashes = file.transact(|memory| match memory {
            Some(memory) => memory.draw_holdout(&distinct(&self.records), size),
            None if state.expects_file => Err(gone(file)),
            None => Err(invalid!("a holdout is kept in the memory; label a transcript first")),
        })?;
        self.reload(&mut state, file).await;
        Ok(hashes)
    }

    pub(super) async fn undo(&self, number: u64) -> Result<()> {
        let file = self.writable()?;
        let mut state = self.state.lock().await;
        let change = state.changes.get(&number);
        let change = change.ok_or_else(|| invalid!("that label can no longer be undone"))?;
        state.expects_file = file.transact(|slot| {
            let memory = slot.as_mut().ok_or_else(|| gone(file))?;
            change.undo(memory)?;
            if memory.shots.is_empty() {
                if !self.can_remove(memory, &state) {
                    return Err(invalid!(
                        "that is the last shot of {}, so it stays",
                        file.path().display()
                    ));
                }
                // A memory cannot be empty, and before its first label there was no file.
                *slot = None;
            }
            Ok(slot.is_some())
        })?;
        state.changes.remove(&number);
        self.after_edit(&mut state, file).await;
        Ok(())
    }

    /// Whether nothing is lost with a memory that has no shots. Later verdicts and the next label
    /// must come under the policy that it has.
    fn can_remove(&self, memory: &Memory, state: &EditState) -> bool {
        let Some(builder) = &state.builder else { return false };
        let policies =
            [builder.empty_memory().policy, self.options.policy.clone().unwrap_or_default()];
        memory.held_out.is_empty() && policies.iter().all(|policy| policy.asks_for(&memory.policy))
    }

    /// Loads a change that another process made. An edit of the policy's file gives a new revision
    /// too, so that the page shows it.
    pub(super) async fn poll(&self) {
        let Some(file) = &self.file else { return };
        let mut state = self.state.lock().await;
        let changed = changed_policy_file(self.snapshot().memory.as_ref());
        let is_news = changed.is_some() != state.has_policy_changed;
        state.has_policy_changed = changed.is_some();
        if is_news && let Some(path) = changed {
            self.auditor.progress.warn(&Warning::PolicyChanged { path });
        }
        if version(file.path()) != state.loaded || state.should_retry || is_news {
            self.reload(&mut state, file).await;
        }
    }

    /// The label is saved by now, so a failure here is only a warning.
    async fn after_edit(&self, state: &mut EditState, file: &MemoryFile) {
        if let Some(builder) = &state.builder
            && let Ok(Some(memory)) = file.load_if_present()
            && let Err(error) = builder.calibrate(&self.context(), file, &memory).await
        {
            self.auditor.progress.warn(&Warning::NotCalibrated { cause: error.to_string() });
        }
        self.reload(state, file).await;
    }

    /// Makes a new snapshot of the file. One that is unreadable leaves the last good memory in use,
    /// if there is one. Otherwise there is no judge, as when the file is gone.
    async fn reload(&self, state: &mut EditState, file: &MemoryFile) {
        let progress = &self.auditor.progress;
        state.loaded = version(file.path());
        let was_retry = std::mem::take(&mut state.should_retry);
        let memory = match file.load_if_present() {
            Ok(None) if state.expects_file => {
                // It may come back with the version that was read just now.
                state.loaded = None;
                return self.stop_judging(&gone(file));
            }
            Ok(memory) => memory,
            Err(error) if self.snapshot().memory.is_none() => return self.stop_judging(&error),
            Err(error) => {
                return progress.warn(&Warning::MemoryNotReloaded { cause: error.to_string() });
            }
        };
        state.expects_file = memory.is_some();
        let options = self.options_for(memory.as_ref());
        let judge = judge(&self.context(), memory.as_ref(), &options).await;
        state.should_retry = matches!(judge, Err(Error::Stopped(_)));
        let judge = judge.unwrap_or_else(|error| {
            if !was_retry {
                progress.warn(&Warning::NoJudge { cause: error.to_string() });
            }
            Err(error.to_string())
        });
        self.snapshot.send_replace(Snapshot::new(memory, judge, &options));
    }

    /// Leaves neither a memory nor a judge, and warns once.
    fn stop_judging(&self, error: &Error) {
        let cause = error.to_string();
        if self.snapshot().judge.as_ref().err() != Some(&cause) {
            self.snapshot.send_replace(Snapshot::new(None, Err(cause.clone()), &self.options));
            self.auditor.progress.warn(&Warning::NoJudge { cause });
        }
    }

    fn writable(&self) -> Result<&MemoryFile> {
        self.file.as_ref().ok_or_else(|| {
            invalid!("labels need a file to go into; start the server with a memory file")
        })
    }
}

impl EditState {
    fn remember(&mut self, change: Change) -> Saved {
        self.last_change += 1;
        let saved =
            Saved { undo: self.last_change, state: change.state.clone(), joined: change.is_joined };
        self.changes.insert(saved.undo, change);
        if self.changes.len() > MAX_UNDOS {
            self.changes.pop_first();
        }
        saved
    }
}

impl Snapshot {
    fn new(
        memory: Option<Memory>,
        judge: Result<Judge, String>,
        options: &JudgeOptions,
    ) -> Arc<Self> {
        let mut shots = HashMap::new();
        // Labels that were given under another policy than the server's decide nothing.
        if let Some(memory) = &memory
            && judge.is_err()
            && options.policy_for(Some(memory)).is_ok()
        {
            shots.extend(memory.shots.iter().map(|shot| shot.transcript.hash()).zip(0..));
        }
        Arc::new(Self { revision: fastrand::u32(..), memory, judge, shots })
    }

    /// The shot that is exactly this transcript, where there is no judge to find it.
    pub(super) fn shot(&self, transcript: &Transcript) -> Option<&Shot> {
        self.memory.as_ref()?.shots.get(*self.shots.get(&transcript.hash())?)
    }
}

/// A judge, or why there is none yet. Too few labels is no error, since the page is there to give them.
pub(super) async fn judge(
    context: &RunContext,
    memory: Option<&Memory>,
    options: &JudgeOptions,
) -> Result<Result<Judge, String>> {
    options.policy_for(memory)?;
    if context.llm.is_none() && !memory.is_some_and(Memory::has_both_classes) {
        return Ok(Err(NEEDS_LABELS.into()));
    }
    Judge::new_in(context, memory, options).await.map(Ok)
}

async fn open_builder(
    context: &RunContext,
    memory: Option<&Memory>,
    judging: &JudgeOptions,
    records: &[Record],
) -> Result<IncrementalBuilder> {
    let mut context = context.clone();
    if context.auditor.embedder.is_none() {
        context.auditor.embedder =
            memory.and_then(|memory| Embedder::built_in(&memory.embedder.name));
    }
    let mut options = BuildOptions::default();
    options.policy = judging.policy_for(memory)?;
    options.retrieval = judging.retrieval(options.retrieval, options.pipeline);
    IncrementalBuilder::new(&context, &distinct(records), &options).await
}

fn began_on_the_page(memory: &Memory) -> bool {
    memory.shots.first().is_some_and(|first| {
        let earliest = first.superseded.first().map(|earliest| earliest.origin.clone());
        earliest.unwrap_or_else(|| first.label_origin()) == Origin::Page
    })
}

fn changed_policy_file(memory: Option<&Memory>) -> Option<PathBuf> {
    memory?.policy.changed_file().map(Into::into)
}

fn version(path: &Path) -> FileVersion {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn gone(file: &MemoryFile) -> Error {
    invalid!(
        "{} is gone; put it back, or restart the server to start a new one",
        file.path().display()
    )
}
