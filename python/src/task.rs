//! Running the library's work on another thread, while Python waits without the GIL.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    process,
    sync::{Arc, Condvar, LazyLock, Mutex, PoisonError},
    time::Duration,
};

use agent_auditor::{Auditor, Error, Result, RunContext};
use pyo3::prelude::*;
use serde::Serialize;
use tokio::runtime::{Builder, Runtime};

use crate::{
    errors::{StoppedError, exception, for_python},
    events::{Events, Message, Stage, lock},
};

/// That of a main thread, on which the command does the same work.
const STACK_BYTES: usize = 8 << 20;

/// An [`Auditor`], and where it reports to.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) auditor: Auditor,
    pub(crate) events: Arc<Events>,
}

/// Work that has started. Dropping it aborts the work.
#[pyclass(frozen, module = "agent_auditor._native")]
pub(crate) struct Task {
    context: RunContext,
    events: Arc<Events>,
    outcome: Arc<(Mutex<Option<Result<Output>>>, Condvar)>,
    pub(crate) rows: RowQueue,
}

/// Rows that Python has yet to take, as JSON. It takes them as they come, so that a large run is
/// not held twice.
#[derive(Clone, Default)]
pub(crate) struct RowQueue(Arc<Mutex<Vec<String>>>);

impl RowQueue {
    pub(crate) fn push(&self, row: &impl Serialize) -> Result<()> {
        let row = json(serde_json::to_string(row))?;
        lock(&self.0).push(row);
        Ok(())
    }
}

/// A result, as JSON, and for a report also as the command would print it.
#[pyclass(frozen, get_all, module = "agent_auditor._native")]
pub(crate) struct Output {
    json: String,
    text: String,
}

impl Output {
    pub(crate) fn new(value: &impl Serialize, text: impl ToString) -> Result<Self> {
        Ok(Self { json: json(serde_json::to_string(value))?, text: for_python(&text.to_string()) })
    }
}

pub(crate) fn json<T>(outcome: serde_json::Result<T>) -> Result<T> {
    outcome.map_err(|error| Error::Invalid(error.to_string()))
}

/// Does short work on the caller's thread, without the GIL.
pub(crate) fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    static FIRST_PROCESS: LazyLock<u32> = LazyLock::new(process::id);
    // The child has none of the thread pools' threads, and would wait on them for ever.
    if *FIRST_PROCESS != process::id() {
        return Err(StoppedError::new_err(
            "agent_auditor cannot work in a process that was forked after its first use; \
             start processes with multiprocessing.get_context(\"spawn\")",
        ));
    }
    py.detach(work).map_err(|error| exception(error, None))
}

impl Session {
    /// Starts the work in a run of its own.
    pub(crate) fn start(
        &self,
        work: impl AsyncFnOnce(&RunContext, &Events) -> Result<Output> + Send + 'static,
    ) -> Result<Task> {
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
            Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()
        });
        let runtime =
            RUNTIME.as_ref().map_err(|error| Error::Stopped(format!("cannot start: {error}")))?;
        self.events.count_warnings_afresh();
        let task = Task {
            context: RunContext::new(&self.auditor),
            events: Arc::clone(&self.events),
            outcome: Arc::default(),
            rows: RowQueue::default(),
        };
        let context = task.context.clone();
        let events = Arc::clone(&task.events);
        let shared = Arc::clone(&task.outcome);
        // The library's futures read files, so they must not occupy the runtime's workers.
        runtime.spawn_blocking(move || {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| runtime.block_on(work(&context, &events))));
            let outcome =
                outcome.unwrap_or_else(|_| Err(Error::Stopped("the work crashed".into())));
            let (slot, finished) = &*shared;
            *lock(slot) = Some(outcome);
            finished.notify_all();
        });
        Ok(task)
    }
}

#[pymethods]
impl Task {
    /// Whether the work has ended, after waiting at most this long.
    fn wait(&self, py: Python<'_>, milliseconds: u64) -> bool {
        py.detach(|| {
            let (slot, finished) = &*self.outcome;
            let limit = Duration::from_millis(milliseconds);
            let waited = finished.wait_timeout_while(lock(slot), limit, |slot| slot.is_none());
            waited.unwrap_or_else(PoisonError::into_inner).0.is_some()
        })
    }

    /// Takes the result of work that has ended.
    fn result(&self) -> PyResult<Output> {
        let outcome = lock(&self.outcome.0).take();
        let outcome = outcome.ok_or_else(|| StoppedError::new_err("the work has not ended"))?;
        outcome.map_err(|error| exception(error, self.context.stop_reason()))
    }

    fn cancel(&self) {
        self.context.cancel();
    }

    fn abort(&self) {
        self.context.abort();
    }

    /// A JSON array.
    fn take_rows(&self) -> String {
        let rows = mem::take(&mut *lock(&self.rows.0));
        format!("[{}]", rows.join(","))
    }

    fn take_messages(&self) -> Vec<Message> {
        self.events.take_messages()
    }

    fn stage(&self) -> Option<Stage> {
        self.events.stage()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.abort();
    }
}
