//! The document of `auditor eval`: each run's figures, overall and by group, and two runs compared.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Attacks, Conduct, statistics::ratio};
use crate::{
    Comparison, Metrics, Result, Verdict,
    error::invalid,
    run::{Grouping, Run},
};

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
    /// On the held-out labels alone, where there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) held_out: Option<Metrics>,
    /// On the other labels, where there are both. They are no random sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) picked: Option<Metrics>,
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

impl ScoredRun {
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
