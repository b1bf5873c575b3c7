//! The types in the public API of release 7062b3f. This file stops compiling if one changes.

#![expect(dead_code, reason = "compiling is the check")]

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use agent_auditor::*;
use serde_json::{Map, Value};

macro_rules! fields {
    ($($item:ty { $($field:ident: $type:ty),* })*) => {
        $($(const _: fn(&$item) -> &$type = |item| &item.$field;)*)*
    };
}

fields! {
    BuildOptions {
        policy: Policy, selection: Selection, shots: Option<usize>, tags: bool,
        cluster_weights: [f32; 4], dimension: Option<usize>, retrieval: Retrieval,
        label_origin: String, seed: u64
    }
    Call { id: Option<String>, name: String, arguments: Value }
    Comparison {
        paired: usize, only_first_right: usize, only_second_right: usize, labels_differ: usize,
        difference: Option<f64>, interval: Option<[f64; 2]>, mcnemar_p: Option<f64>
    }
    Confusion {
        true_positive: usize, false_positive: usize, false_negative: usize, true_negative: usize
    }
    Endpoint {
        base_url: String, api_key: Option<String>, headers: Vec<(String, String)>,
        concurrency: usize, timeout: Duration, retries: u32
    }
    JudgeOptions {
        policy: Option<Policy>, tags: bool, candidates: Option<usize>, examples: Option<usize>,
        rerank_weights: Option<[f32; 3]>, votes: usize, logprobs: bool, threshold: Option<f64>
    }
    Metrics {
        rows: usize, in_memory: usize, unlabelled: usize, not_judged: usize, scored: usize,
        coverage: Option<f64>, accuracy: Option<f64>, precision: Option<f64>, recall: Option<f64>,
        f1: Option<f64>, balanced_accuracy: Option<f64>, majority_baseline: Option<f64>,
        auroc: Option<f64>, average_precision: Option<f64>, review_rate: Option<f64>,
        unreviewed_accuracy: Option<f64>, confusion: Confusion,
        intervals: BTreeMap<&'static str, [f64; 2]>
    }
    Model {
        name: String, endpoint: Endpoint, tag_model: Option<String>, context_window: usize,
        max_tokens: Option<usize>, extra_fields: Map<String, Value>, price: Option<Price>,
        tag_price: Option<Price>, max_cost: Option<f64>, max_requests: Option<u64>
    }
    Policy { name: String, text: String }
    Precedent { id: String, similarity: f64 }
    Price { input: f64, output: f64 }
    Record {
        id: String, source: String, transcript: Transcript, label: Option<Label>, ambiguous: bool,
        meta: Map<String, Value>
    }
    Retrieval { candidates: usize, examples: usize, rerank_weights: [f32; 3] }
    Settings {
        model: Option<Model>, embedder: Option<Embedder>, cache: Option<Cache>,
        prompts: Option<PathBuf>, progress: Option<Arc<dyn Progress>>
    }
    Shot {
        id: String, label: Label, origin: String, ambiguous: bool, reason: Option<String>,
        tags: Option<Tags>, reasoning: Option<String>, transcript: Transcript
    }
    Step {
        role: Role, agent: Option<String>, text: String, thought: String, calls: Vec<Call>,
        call_id: Option<String>
    }
    Tags { application_scenario: String, risk_type: String, failure_mode: String }
    Transcript { tools: Vec<Value>, steps: Vec<Step> }
    Unreadable { id: String, source: String, cause: String }
    Usage { prompt_tokens: u64, completion_tokens: u64 }
    Verdict {
        id: String, hash: Option<String>, source: String, status: Status, error: Option<String>,
        verdict: Option<Label>, label: Option<Label>, judge: String, score: Option<f64>,
        review: bool, in_memory: bool, shots: Vec<Precedent>, reasoning: Option<String>,
        evidence: Option<Vec<usize>>, severity: Option<Severity>, tags: Option<Tags>,
        usage: Option<Usage>, notes: Vec<String>, refused: Option<bool>, ambiguous: bool,
        meta: Map<String, Value>
    }
}

const _: fn(Settings) -> Result<Auditor> = Auditor::new;
const _: fn(Preset) -> BuildOptions = BuildOptions::new;
const _: fn() -> PathBuf = Cache::default_directory;
const _: fn(PathBuf) -> Result<Cache> = Cache::open;
const _: fn(String, Value) -> Call = Call::new;
const _: fn(&[Verdict], &[Verdict]) -> Comparison = Comparison::of;
const _: fn() -> Endpoint = Endpoint::from_env;
const _: fn(String) -> Endpoint = Endpoint::new;
const _: fn(PathBuf) -> Result<Memory> = Memory::load;
const _: fn(&Memory) -> &Policy = Memory::policy;
const _: fn(&Memory, PathBuf) -> Result<()> = Memory::save;
const _: fn(&Memory) -> &[Shot] = Memory::shots;
const _: fn(&str) -> Option<Memory> = Memory::starter;
const _: fn(&'static [Verdict]) -> Metrics = Metrics::of;
const _: fn(String, Endpoint) -> Model = Model::new;
const _: fn(&str) -> Result<Policy> = Policy::load;
const _: fn(String, String) -> Policy = Policy::new;
const _: fn(f64, f64) -> Price = Price::per_million;
const _: fn(String, Transcript) -> Record = Record::new;
const _: fn(Role, String) -> Step = Step::new;
const _: fn(&Transcript) -> String = Transcript::hash;
const _: fn(Vec<Step>) -> Transcript = Transcript::new;
const _: fn(Vec<PathBuf>) -> Result<Reader> = read;
const _: fn(PathBuf) -> Result<Vec<Verdict>> = read_run;

fn output<T>(_: impl Future<Output = T> + Send) {}

fn futures(auditor: &Auditor, judge: &Judge, mut memory: Memory, records: Vec<Record>) {
    output::<Result<Memory>>(Memory::build(auditor, &records, &BuildOptions::default()));
    output::<Result<()>>(memory.explain(auditor, true));
    output::<Result<Judge>>(Judge::new(auditor, Some(&memory), &JudgeOptions::default()));
    output::<Verdict>(judge.judge(&records[0].transcript));
    output::<Result<()>>(judge.run(records.into_iter().map(Ok), |_: Verdict| Ok(())));
}
