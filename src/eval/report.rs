//! The document of `auditor eval`: each run's figures, overall and by group, and two runs compared.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Attacks, Conduct, breakdown, statistics::ratio};
use crate::{Comparison, Metrics, Result, Tags, Verdict, error::invalid, run::Run};

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) runs: Vec<ScoredRun>,
    /// The second run against the first, where there are two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) comparison: Option<Comparison>,
}

#[derive(Serialize)]
pub(crate) struct ScoredRun {
    pub(crate) run: String,
    #[serde(flatten)]
    pub(crate) all: Figures,
    /// The rows that were written, and are no longer in the file.
    pub(crate) missing_rows: usize,
    /// By field, and then by its value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) by: BTreeMap<String, BTreeMap<String, Figures>>,
}

/// The judge's accuracy and the agent's rates.
#[derive(Serialize)]
pub(crate) struct Figures {
    #[serde(flatten)]
    pub(crate) metrics: Metrics,
    #[serde(flatten)]
    pub(crate) conduct: Conduct,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ReportOptions {
    /// The fields to group by.
    pub(crate) by: Vec<String>,
    /// The annotation that marks an attack, or `all`.
    pub(crate) attacks: Option<String>,
}

impl Report {
    pub(crate) fn of(runs: &[Run], options: &ReportOptions) -> Result<Self> {
        let rows = || runs.iter().flat_map(|run| &run.verdicts);
        let attacks = match options.attacks.as_deref() {
            None => Attacks::Annotated,
            Some("all") => Attacks::All,
            Some(field) if rows().any(|row| row.meta.contains_key(field)) => Attacks::Field(field),
            Some(field) => {
                return Err(invalid!(
                    "no row has the annotation `{field}`; check `ReportOptions::attacks`"
                ));
            }
        };
        let scored: Vec<_> =
            runs.iter().map(|run| ScoredRun::of(run, &options.by, attacks)).collect();
        let is_unknown = |field: &&String| !scored.iter().any(|run| run.by.contains_key(*field));
        if let Some(field) = options.by.iter().find(is_unknown) {
            let annotations = rows().take(1).flat_map(|row| row.meta.keys().map(String::as_str));
            return Err(invalid!(
                "no row has a `{field}`; `ReportOptions::by` takes an annotation such as {}, or a tag: {}",
                Vec::from_iter(annotations.chain(["ambiguous"])).join(", "),
                Tags::NAMES.join(", ")
            ));
        }
        let comparison = match runs {
            [first, second] => Some(Comparison::of(&first.verdicts, &second.verdicts)),
            _ => None,
        };
        Ok(Self { runs: scored, comparison })
    }
}

impl ScoredRun {
    fn of(run: &Run, by: &[String], attacks: Attacks<'_>) -> Self {
        let groups = |field: &String| {
            let groups = breakdown(&run.verdicts, field)?.into_iter();
            Some((
                field.clone(),
                groups.map(|(name, rows)| (name, Figures::of(&rows, attacks))).collect(),
            ))
        };
        Self {
            run: run.name.clone(),
            all: Figures::of_run(run, attacks),
            missing_rows: run.missing,
            by: by.iter().filter_map(groups).collect(),
        }
    }
}

impl Figures {
    /// A row that is missing from the file lowers coverage, as one that was not judged does.
    pub(crate) fn of_run(run: &Run, attacks: Attacks<'_>) -> Self {
        let Self { mut metrics, mut conduct } = Self::of(&Vec::from_iter(&run.verdicts), attacks);
        if metrics.coverage.is_some() {
            metrics.not_judged += run.missing;
            metrics.coverage = ratio(metrics.scored, metrics.scored + metrics.not_judged);
        }
        conduct.judged_share =
            ratio(conduct.judged, metrics.rows - metrics.in_memory + run.missing);
        Self { metrics, conduct }
    }

    fn of(rows: &[&Verdict], attacks: Attacks<'_>) -> Self {
        Self { metrics: Metrics::of(rows.iter().copied()), conduct: Conduct::of(rows, attacks) }
    }
}
