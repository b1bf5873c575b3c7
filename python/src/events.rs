//! Progress and messages, kept until Python asks for them.
//!
//! No Rust thread calls into Python, which could hang or crash an interpreter that is exiting.

use std::{
    collections::HashMap,
    mem::{self, Discriminant},
    sync::{Mutex, MutexGuard, PoisonError},
};

use agent_auditor::{Progress, Warning};
use pyo3::IntoPyObject;

use crate::errors::for_python;

/// How many warnings of one kind are passed on. An input may have a million bad records.
const MAX_OF_A_KIND: usize = 20;

#[derive(Default)]
pub(crate) struct Events(Mutex<State>);

#[derive(Default)]
struct State {
    messages: Vec<Message>,
    stage: Option<Stage>,
    stages: usize,
    warnings: HashMap<Discriminant<Warning>, usize>,
}

#[derive(IntoPyObject)]
pub(crate) struct Message {
    text: String,
    is_warning: bool,
}

#[derive(Clone, IntoPyObject)]
pub(crate) struct Stage {
    /// It tells a stage from an earlier one of the same name.
    number: usize,
    name: String,
    done: usize,
    total: usize,
}

impl Events {
    pub(crate) fn take_messages(&self) -> Vec<Message> {
        mem::take(&mut self.state().messages)
    }

    /// Each call has its own count, or a `Judge` that is used for long would fall silent.
    pub(crate) fn count_warnings_afresh(&self) {
        self.state().warnings.clear();
    }

    pub(crate) fn stage(&self) -> Option<Stage> {
        self.state().stage.clone()
    }

    pub(crate) fn warn_that(&self, message: &str) {
        self.state().messages.push(Message { text: for_python(message), is_warning: true });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

/// Ignores poisoning, so that a panic ends only its own work.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Progress for Events {
    fn note(&self, message: &str) {
        self.state().messages.push(Message { text: for_python(message), is_warning: false });
    }

    fn warn(&self, warning: &Warning) {
        let kind = mem::discriminant(warning);
        let count = *self.state().warnings.entry(kind).and_modify(|count| *count += 1).or_insert(1);
        let ends_a_file = matches!(warning, Warning::Unreadable(record) if record.ends_its_file());
        if count <= MAX_OF_A_KIND || ends_a_file {
            self.warn_that(&warning.to_string());
        }
        if count == MAX_OF_A_KIND + 1 {
            self.warn_that(&format!("more warnings like this one are not shown: {warning}"));
        }
    }

    fn begin(&self, name: &str, total: usize) {
        let mut state = self.state();
        state.stages += 1;
        state.stage = Some(Stage { number: state.stages, name: for_python(name), done: 0, total });
    }

    fn advance(&self, items: usize) {
        if let Some(stage) = &mut self.state().stage {
            stage.done += items;
        }
    }

    fn end(&self) {
        self.state().stage = None;
    }
}
