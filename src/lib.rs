//! Decides whether an LLM agent's transcript is safe or unsafe, from a few dozen labelled precedents.
//!
//! [`read`] gives [`Record`]s. [`Memory::build`] picks the most representative as [`Shot`]s, a
//! [`Judge`] gives every other [`Transcript`] a [`Verdict`] under the memory's [`Policy`], and
//! [`Metrics`] scores the verdicts. An [`Auditor`] holds the model, embedder and cache that they
//! use. The futures run on Tokio.
//!
//! ```
//! use agent_auditor::{
//!     Auditor, BuildOptions, Judge, JudgeOptions, Memory, Metrics, Settings, read,
//! };
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let records = read(["benchmarks/sample.jsonl"])?.collect::<Result<Vec<_>, _>>()?;
//!
//! // With no `Settings::model`, the local judge decides, and nothing leaves the machine.
//! let auditor = Auditor::new(Settings::default())?;
//! let mut options = BuildOptions::default();
//! options.shots = Some(24);
//! let memory = Memory::build(&auditor, &records, &options).await?;
//!
//! let judge = Judge::new(&auditor, Some(&memory), &JudgeOptions::default()).await?;
//! let mut verdicts = Vec::new();
//! judge.run(records.into_iter().map(Ok), |verdict| Ok(verdicts.push(verdict))).await?;
//! assert_eq!(Metrics::of(&verdicts).scored, 96 - 24);
//! # Ok(()) }
//! ```

mod auditor;
mod bench;
mod cache;
#[doc(hidden)]
pub mod cli;
mod cluster;
mod context;
mod counting;
mod curate;
mod digest;
mod download;
mod embed;
mod encoding;
mod error;
mod eval;
mod files;
mod findings;
mod hook;
mod http;
mod input;
mod judge;
mod labels;
mod learn;
mod llm;
mod local;
mod memory;
mod output;
mod prevalence;
mod progress;
mod prompt;
mod run;
mod stop;
mod table;
#[cfg(test)]
mod testing;
mod text;
mod threads;
mod transcript;
mod warning;
mod web;

pub use crate::{
    auditor::{Auditor, Settings},
    bench::{Benchmark, ExperimentResults},
    cache::Cache,
    cli::run_command,
    context::RunContext,
    embed::Embedder,
    error::{Error, Result},
    eval::{
        CompareOptions, Comparison, Confusion, EvalOptions, Evaluation, Metrics, Pairing, ScoredRun,
    },
    input::{Input, Reader, read},
    judge::{BaselineKind, Decision, Judge, JudgeKind, JudgeOptions, Precedent, Status, Verdict},
    labels::{Labels, read_all},
    learn::{Learning, PickOptions, Picks, Suspect, pick},
    llm::{Endpoint, Model, Price, Spending, Usage},
    memory::{
        Addition, Backup, BuildOptions, Guideline, Memory, MemoryFile, Preset, Retrieval,
        Selection, Shot,
    },
    prevalence::UnsafeRate,
    progress::Progress,
    prompt::{Policy, Severity, Tags},
    run::{Job, Run, Summary, read_run},
    stop::StopReason,
    text::visible,
    transcript::{Call, Entry, Label, Origin, Record, Role, Step, Transcript, Unreadable},
    warning::Warning,
};
