//! The memory that the server judges by: on disk, changing, and never half changed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use tokio::sync::{Mutex, watch};

use super::undo::{Change, ORIGIN};
use crate::{
    Auditor, BuildOptions, Embedder, Error, Judge, JudgeOptions, Label, Memory, Progress, Record,
    Result,
    error::invalid,
    files::Lock,
    memory::{IncrementalBuilder, distinct},
};

const MOST_UNDOS: usize = 1000;
const NEEDS_LABELS: &str =
    "the local judge needs a safe and an unsafe shot; label more on the page, or name a --model";

/// Where the memory is.
pub(crate) enum MemorySource {
    /// The file need not exist yet.
    File(PathBuf),
    /// A starter memory, or none. It takes no labels.
    Fixed(Option<Box<Memory>>),
}

pub(crate) struct LiveMemory {
    pub(super) auditor: Auditor,
    pub(super) options: JudgeOptions,
    pub(super) path: Option<PathBuf>,
    pub(super) records: Vec<Record>,
    /// For what the operator should hear. The auditor's own would speak after every label.
    terminal: Arc<dyn Progress>,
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
}

struct EditState {
    /// There is one where the memory began on the page, or is yet to.
    builder: Option<IncrementalBuilder>,
    changes: BTreeMap<u64, Change>,
    last_change: u64,
    /// The file as it was when the snapshot was made from it.
    seen: Stamp,
    /// Whether the judge could not be made for a cause that may pass.
    should_retry: bool,
}

type Stamp = Option<(SystemTime, u64)>;

impl LiveMemory {
    pub(crate) async fn open(
        mut auditor: Auditor,
        options: JudgeOptions,
        source: MemorySource,
        records: Vec<Record>,
    ) -> Result<Self> {
        let (seen, memory, path) = match source {
            MemorySource::File(path) => (stamp(&path), load(&path)?, Some(path)),
            MemorySource::Fixed(memory) => (None, memory.map(|memory| *memory), None),
        };
        let judge = judge(&auditor, memory.as_ref(), &options).await?;
        let mut builder = None;
        if path.is_some() && memory.as_ref().is_none_or(began_on_the_page) {
            builder = Some(open_builder(&auditor, memory.as_ref(), &options, &records).await?);
        }
        let terminal = std::mem::replace(&mut auditor.progress, Arc::new(()));
        auditor.stop.waive();
        let snapshot = Snapshot { revision: fastrand::u32(..), memory, judge };
        // A page that outlives a restart must not undo another's label with an old number.
        let last_change = fastrand::u64(..1 << 48);
        let state =
            EditState { builder, changes: BTreeMap::new(), last_change, seen, should_retry: false };
        let (snapshot, state) = (watch::Sender::new(Arc::new(snapshot)), Mutex::new(state));
        Ok(Self { auditor, options, path, records, terminal, snapshot, state })
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.snapshot.borrow())
    }

    /// Makes the record a shot, on disk and then in use. Gives the number that undoes it.
    pub(super) async fn label(&self, record: &Record, label: Label) -> Result<u64> {
        let (path, mut state) = (self.file()?, self.state.lock().await);
        let _lock = Lock::on(path);
        let memory =
            load(path)?.or_else(|| state.builder.as_ref().map(IncrementalBuilder::empty_memory));
        let mut memory = memory.ok_or_else(|| gone(path))?;
        let change = Change::make(&mut memory, record, label)?;
        self.commit(&mut state, path, memory).await?;
        state.last_change += 1;
        let number = state.last_change;
        state.changes.insert(number, change);
        if state.changes.len() > MOST_UNDOS {
            state.changes.pop_first();
        }
        Ok(number)
    }

    pub(super) async fn undo(&self, number: u64) -> Result<()> {
        let (path, mut state) = (self.file()?, self.state.lock().await);
        let _lock = Lock::on(path);
        let mut memory = load(path)?.ok_or_else(|| gone(path))?;
        let change = state.changes.get(&number);
        change.ok_or_else(|| invalid!("that label can no longer be undone"))?.undo(&mut memory)?;
        if memory.shots.is_empty() && state.builder.is_none() {
            return Err(invalid!("that is the last shot of {}, so it stays", path.display()));
        }
        self.commit(&mut state, path, memory).await?;
        state.changes.remove(&number);
        Ok(())
    }

    /// Takes up a change that another process made. A file that is unreadable changes nothing.
    pub(super) async fn catch_up(&self) {
        let Some(path) = &self.path else { return };
        let mut state = self.state.lock().await;
        let now = stamp(path);
        if now == state.seen && !state.should_retry {
            return;
        }
        state.seen = now;
        match load(path) {
            Ok(memory) => self.install(&mut state, memory).await,
            Err(error) => {
                state.should_retry = false;
                self.terminal.note(&format!("warning: {error}; judging by the last good memory"));
            }
        }
    }

    async fn commit(&self, state: &mut EditState, path: &Path, mut memory: Memory) -> Result<()> {
        if memory.shots.is_empty() {
            // A memory cannot be empty, and before its first label there was no file.
            fs::remove_file(path).map_err(Error::writing(path))?;
        } else {
            if let Some(builder) = &state.builder {
                builder.calibrate(&self.auditor, &mut memory).await?;
            }
            memory.save(path)?;
        }
        state.seen = stamp(path);
        self.install(state, Some(memory).filter(|memory| !memory.shots.is_empty())).await;
        Ok(())
    }

    async fn install(&self, state: &mut EditState, memory: Option<Memory>) {
        let judge = judge(&self.auditor, memory.as_ref(), &self.options).await;
        if let Some(error) = judge.as_ref().err().filter(|_| !state.should_retry) {
            self.terminal.note(&format!("warning: nothing can be judged: {error}"));
        }
        state.should_retry = matches!(judge, Err(Error::Stopped(_)));
        let judge = judge.unwrap_or_else(|error| Err(error.to_string()));
        self.snapshot.send_replace(Arc::new(Snapshot {
            revision: fastrand::u32(..),
            memory,
            judge,
        }));
    }

    fn file(&self) -> Result<&Path> {
        let no_file = || invalid!("labels need a file to go into; serve with --memory FILE");
        self.path.as_deref().ok_or_else(no_file)
    }
}

/// A want of labels is no error, since the page is there to give them.
pub(super) async fn judge(
    auditor: &Auditor,
    memory: Option<&Memory>,
    options: &JudgeOptions,
) -> Result<Result<Judge, String>> {
    options.policy_for(memory)?;
    let lacks = |label| memory.into_iter().flat_map(Memory::own_shots).all(|s| s.label != label);
    if auditor.llm.is_none() && (lacks(Label::Safe) || lacks(Label::Unsafe)) {
        return Ok(Err(NEEDS_LABELS.into()));
    }
    Judge::new(auditor, memory, options).await.map(Ok)
}

async fn open_builder(
    auditor: &Auditor,
    memory: Option<&Memory>,
    judging: &JudgeOptions,
    records: &[Record],
) -> Result<IncrementalBuilder> {
    let mut auditor = auditor.clone();
    let in_use = || Embedder::built_in(&memory?.embedder.name);
    auditor.embedder = auditor.embedder.or_else(in_use);
    let mut options = BuildOptions::default();
    options.policy = judging.policy_for(memory)?;
    options.retrieval = judging.retrieval(options.retrieval);
    IncrementalBuilder::new(&auditor, &distinct(records), &options).await
}

fn began_on_the_page(memory: &Memory) -> bool {
    memory.shots.first().is_some_and(|first| {
        first.superseded.first().map_or(&first.origin, |earliest| &earliest.origin) == ORIGIN
    })
}

fn load(path: &Path) -> Result<Option<Memory>> {
    path.try_exists().map_err(Error::reading(path))?.then(|| Memory::load(path)).transpose()
}

fn stamp(path: &Path) -> Stamp {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn gone(path: &Path) -> Error {
    invalid!("{} is gone; put it back, or restart the server to begin anew", path.display())
}
