//! The document of `auditor eval`: each run's figures, overall and by group, and two runs compared.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Attacks, Conduct, statistics::ratio};
use crate::{
    Comparison, Labels, Metrics, Progress, Result, UnsafeRate, Verdict,
    error::invalid,
    run::{Corrected, Grouping, Run},
};

/// The judge's accuracy and the agent's rates, for some runs. It displays as `auditor eval` prints
/// it, and serialises as that command's JSON for several runs.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// In the order in which they were given.
    pub runs: Vec<ScoredRun>,
    /// The second run's accuracy against the first's, where there are two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
}

/// One run's figures.
#[derive(Debug, Serialize)]
pub struct ScoredRun {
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
#[derive(Debug, Serialize)]
pub(crate) struct Figures {
    #[serde(flatten)]
    pub(crate) metrics: Metrics,
    /// On the held-out labels alone, where there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) held_out: Option<Metrics>,
    /// On the other labels, where there are both. They are no random sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) picked: Option<Metrics>,
    #[serde(flatten)]
    pub(crate) conduct: Conduct,
}

/// What an [`Evaluation`] reports.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EvalOptions {
    /// Annotations, tags or keys of the rows to break the figures down by. A comma crosses fields.
    pub by: Vec<String>,
    /// The annotation that marks an attack, or `all`. The default is any whose name starts with
    /// `attack`.
    pub attacks: Option<String>,
}

impl Evaluation {
    /// Scores the runs against these labels, and corrects their rates by those that are held out.
    ///
    /// # Errors
    ///
    /// A run has no rows, the labels cannot be used, or no row has a field that the options name.
    pub fn new(
        mut runs: Vec<Run>,
        labels: &Labels,
        options: &EvalOptions,
        progress: &dyn Progress,
    ) -> Result<Self> {
        if let Some(empty) = runs.iter().find(|run| run.verdicts.is_empty()) {
            return Err(invalid!("{} has no rows", empty.name));
        }
        Corrected::in_runs(&runs).renew_runs(&mut runs, progress);
        Run::relabel(&mut runs, labels, progress)?;
        for run in &runs {
            explain_missing_accuracy(run, progress);
            run.warn_if_unfamiliar(progress);
        }
        Self::of(&runs, options)
    }

    pub(crate) fn of(runs: &[Run], options: &EvalOptions) -> Result<Self> {
        let rows = || runs.iter().flat_map(|run| &run.verdicts);
        let attacks = match options.attacks.as_deref() {
            None => Attacks::Annotated,
            Some("all") => Attacks::All,
            Some(field) if rows().any(|row| row.meta.contains_key(field)) => Attacks::Field(field),
            Some(field) => {
                return Err(invalid!(
                    "no row has the annotation `{field}`; check `EvalOptions::attacks`"
                ));
            }
        };
        let grouping = |field: &String| Ok((field.clone(), Grouping::new(field, rows())?));
        let by: Vec<_> = options.by.iter().map(grouping).collect::<Result<_>>()?;
        let scored = runs.iter().map(|run| ScoredRun::of(run, &by, attacks)).collect();
        let comparison = match runs {
            [first, second] => Some(Comparison::of(&first.verdicts, &second.verdicts)),
            _ => None,
        };
        Ok(Self { runs: scored, comparison })
    }
}

fn explain_missing_accuracy(Run { name, verdicts, .. }: &Run, progress: &dyn Progress) {
    if verdicts.iter().all(|verdict| verdict.label.is_none()) {
        progress.note(&format!(
            "no row of {name} has a label, so there is no accuracy; give a sheet or a memory with `Labels::sheets`"
        ));
    } else if verdicts.iter().all(|verdict| verdict.label.is_none() || verdict.in_memory) {
        progress.note(&format!(
            "every labelled row of {name} is a shot, so there is no accuracy; label others"
        ));
    }
}

impl ScoredRun {
    /// The judge's accuracy on all of the labels.
    pub fn metrics(&self) -> &Metrics {
        &self.all.metrics
    }

    /// The agent's unsafe rate, unless no row has a verdict or a label.
    pub fn unsafe_rate(&self) -> Option<&UnsafeRate> {
        self.all.conduct.unsafe_rate.as_ref()
    }

    fn of(run: &Run, by: &[(String, Grouping)], attacks: Attacks<'_>) -> Self {
        let groups = |(field, grouping): &(String, Grouping)| {
            let groups = grouping.groups(&run.verdicts).into_iter();
            let figures = groups.map(|(name, rows)| (name, Figures::of(&rows, 0, attacks)));
            (field.clone(), figures.collect())
        };
        Self {
            run: run.name.clone(),
            all: Figures::of_run(run, attacks),
            missing_rows: run.missing,
            by: by.iter().map(groups).collect(),
        }
    }
}

impl Figures {
    pub(crate) fn of_run(run: &Run, attacks: Attacks<'_>) -> Self {
        Self::of(&Vec::from_iter(&run.verdicts), run.missing, attacks)
    }

    /// A row that is missing from the file lowers coverage, as one that was not judged does.
    fn of(rows: &[&Verdict], missing: usize, attacks: Attacks<'_>) -> Self {
        let mut metrics = Metrics::of(rows.iter().copied());
        if metrics.coverage.is_some() {
            metrics.not_judged += missing;
            metrics.coverage = ratio(metrics.scored, metrics.scored + metrics.not_judged);
        }
        let part = |is_held_out: bool| {
            let labelled = rows.iter().copied().filter(|row| row.label.is_some());
            let part = Metrics::of(labelled.filter(|row| row.holdout().is_some() == is_held_out));
            part.coverage.is_some().then_some(part)
        };
        let held_out = part(true);
        let picked = if held_out.is_some() { part(false) } else { None };
        Self { metrics, held_out, picked, conduct: Conduct::of(rows, missing, attacks) }
    }
}
