//! The labelled records that an experiment runs on.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use serde_json::json;

use super::{
    benchmark::{Benchmark, STANDARDS, Source},
    spec::Spec,
    tamper,
};
use crate::{Record, Result, RunContext, Warning, error::invalid};

pub(super) struct Data {
    pub(super) name: String,
    /// The published set that this is, whole and with its own labels. The paper is quoted only then.
    pub(super) published: Option<&'static str>,
    /// The same records under each label column that an arm names. `None` is their own labels.
    pub(super) records: BTreeMap<Option<String>, Vec<Record>>,
    pub(super) other: OtherDataset,
}

/// The dataset that out-of-distribution arms build their memory from.
pub(super) enum OtherDataset {
    NotNeeded,
    Loaded {
        name: String,
        records: Vec<Record>,
        /// Whether it is the default, as published.
        is_published_default: bool,
    },
    /// The default, of this name, could not be loaded.
    Unavailable(&'static str),
}

impl Data {
    pub(super) async fn load(
        context: &RunContext,
        benchmark: &Benchmark,
        spec: &Spec,
        source: &Source,
    ) -> Result<Self> {
        let mut all: Vec<_> = source.entries.iter().flatten().cloned().collect();
        let columns = spec.label_columns();
        let mut is_as_published = benchmark.labels.is_default()
            && benchmark.standards.is_none()
            && benchmark.limit.is_none_or(|limit| limit >= all.len());
        if let Some(sibling) = source.dataset.and_then(|dataset| dataset.other_standard())
            && columns.iter().any(Option::is_some)
        {
            let theirs = benchmark.load(context, &sibling.name.into()).await?;
            is_as_published &= theirs.published().is_some();
            add_standards(&mut all, theirs.entries.iter().flatten(), sibling.policy);
        }
        let mut records = BTreeMap::new();
        for column in columns {
            let mut renamed = STANDARDS.iter().zip(benchmark.standards.iter().flatten());
            let renamed = renamed.find(|(standard, _)| Some(**standard) == column);
            let mut labelled = all.clone();
            match renamed.map(|(_, own)| own.as_str()).or(column) {
                None => benchmark.labels.apply(&mut labelled, context.progress())?,
                Some(name) => benchmark.labels.with_column(name).apply(&mut labelled, context.progress()).map_err(|error| {
                    invalid!("{error}\nThis experiment needs the labels `{name}`: an annotation, or a column of `Labels::sheets`. `Benchmark::standards` names others.")
                })?,
            }
            records.insert(column.map(str::to_owned), labelled);
        }
        let mut other = OtherDataset::NotNeeded;
        if spec.needs_other_dataset() {
            other = OtherDataset::load(context, benchmark, source).await?;
        }
        if let OtherDataset::Loaded { is_published_default, .. } = other {
            is_as_published &= is_published_default;
        }
        let published = if is_as_published { source.published() } else { None };
        let mut data = Self { name: source.name.clone(), published, records, other };
        data.keep_labelled(benchmark.limit, benchmark.build.seed);
        if data.len() == 0 {
            return Err(invalid!("no transcript has a label; give some with `Labels::sheets`"));
        }
        Ok(data)
    }

    /// Keeps the records that have a label in every column, and of those a seeded sample.
    /// A record on which the columns differ is ambiguous.
    fn keep_labelled(&mut self, limit: Option<usize>, seed: u64) {
        let is_labelled =
            |&at: &usize| self.records.values().all(|records| records[at].label.is_some());
        let labelled: Vec<_> = (0..self.len()).filter(is_labelled).collect();
        let kept = tamper::sample(labelled.len(), limit.unwrap_or(usize::MAX), seed);
        let differs = |at: usize| {
            HashSet::<_>::from_iter(self.records.values().map(|records| records[at].label)).len()
                > 1
        };
        let kept: Vec<_> =
            kept.into_iter().map(|at| (labelled[at], differs(labelled[at]))).collect();
        for records in self.records.values_mut() {
            let record = |&(at, differs): &(usize, bool)| Record {
                ambiguous: differs || records[at].ambiguous,
                ..records[at].clone()
            };
            *records = kept.iter().map(record).collect();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.records.values().next().map_or(0, Vec::len)
    }
}

impl OtherDataset {
    /// A dataset that the user named must be there. The default's absence only skips its arms.
    async fn load(context: &RunContext, benchmark: &Benchmark, source: &Source) -> Result<Self> {
        let is_rjudge = source.dataset.is_some_and(|dataset| dataset.name == "rjudge");
        let default = if is_rjudge { "assebench-security" } else { "rjudge" };
        let named = benchmark.other.as_deref();
        match benchmark.load(context, &named.unwrap_or(Path::new(default)).into()).await {
            Ok(other) => {
                let is_published_default = other.published() == Some(default);
                let labelled =
                    other.entries.into_iter().flatten().filter(|record| record.label.is_some());
                Ok(Self::Loaded {
                    name: other.name,
                    records: labelled.collect(),
                    is_published_default,
                })
            }
            Err(error) if named.is_some() => Err(error),
            Err(error) => {
                context.warn(Warning::DatasetUnavailable { cause: error.to_string() });
                Ok(Self::Unavailable(default))
            }
        }
    }
}

/// ASSEBench keeps each standard's labels in a file of its own. This makes annotations of both.
fn add_standards<'a>(
    records: &mut [Record],
    theirs: impl Iterator<Item = &'a Record>,
    their_standard: &str,
) {
    let theirs: HashMap<_, _> =
        theirs.map(|record| (record.transcript.hash(), record.label)).collect();
    for record in records {
        for standard in STANDARDS {
            let their_label = || theirs.get(&record.transcript.hash()).copied().flatten();
            let label = if standard == their_standard { their_label() } else { record.label };
            record.meta.insert(standard.into(), json!(label));
        }
    }
}
