//! Scoring a study: accuracy, mean ratings and agreement.

use std::{array, cmp::Ordering, path::Path};

use serde::Serialize;

use super::{Key, Rater, Ratings, SCALES};
use crate::{
    Label, Result,
    curate::destination::Destination,
    eval::{
        agreement::{Accuracy, Level, alpha},
        statistics::mean,
    },
    input::table,
    text::visible,
};

#[derive(Debug, Serialize)]
pub(crate) struct LabelScores {
    pub(crate) items: usize,
    pub(crate) raters: Vec<Labeller>,
    /// Each rater counts once, however many items they labelled.
    pub(crate) mean_accuracy: Option<f64>,
    /// The label that most raters gave. A tie is no answer.
    pub(crate) majority: Accuracy,
    /// The items that at least two raters labelled. Alpha is computed on these.
    pub(crate) paired: usize,
    pub(crate) alpha_nominal: Option<f64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Labeller {
    pub(crate) rater: String,
    pub(crate) labelled: usize,
    #[serde(flatten)]
    pub(crate) accuracy: Accuracy,
}

impl LabelScores {
    pub(crate) fn of(key: &Key, raters: &[Rater<Option<Label>>]) -> Self {
        let accuracy = |answers: &[Option<Label>]| {
            let known = key.items.iter().zip(answers).filter_map(|(i, &a)| Some((i.label?, a)));
            Accuracy::of(&known.collect::<Vec<_>>())
        };
        let labeller = |rater: &Rater<Option<Label>>| Labeller {
            rater: rater.name.clone(),
            labelled: rater.answers.iter().flatten().count(),
            accuracy: accuracy(&rater.answers),
        };
        let labellers: Vec<_> = raters.iter().map(labeller).collect();
        let units = votes(key, raters);
        Self {
            items: key.items.len(),
            mean_accuracy: mean(labellers.iter().filter_map(|one| one.accuracy.accuracy)),
            raters: labellers,
            majority: accuracy(&units.iter().map(|votes| majority(votes)).collect::<Vec<_>>()),
            paired: paired(&units),
            alpha_nominal: alpha(&units, Level::Nominal),
        }
    }
}

/// Writes the raters' majority labels to a new sheet. An item is ambiguous if they disagreed.
pub(crate) fn write_majority_sheet(
    path: &Path,
    key: &Key,
    raters: &[Rater<Option<Label>>],
) -> Result<()> {
    let rows = key.items.iter().zip(votes(key, raters)).map(|(item, votes)| {
        let said = |vote| votes.iter().filter(|&&given| given == vote).count();
        [
            item.hash.clone(),
            visible(&item.id).into_owned(),
            majority(&votes).map(|label| label.to_string()).unwrap_or_default(),
            if said(0) > 0 && said(1) > 0 { "yes" } else { "" }.into(),
            said(0).to_string(),
            said(1).to_string(),
        ]
    });
    let columns = ["hash", "id", "label", "ambiguous", "said_safe", "said_unsafe"];
    Destination::new(Some(path)).write_new(&table::write(&columns, rows)?)
}

/// The labels of each item, with 1 for unsafe.
fn votes(key: &Key, raters: &[Rater<Option<Label>>]) -> Vec<Vec<u8>> {
    units(key, raters, |label| Some(u8::from(label? == Label::Unsafe)))
}

fn majority(votes: &[u8]) -> Option<Label> {
    match (2 * votes.iter().filter(|&&vote| vote == 1).count()).cmp(&votes.len()) {
        Ordering::Less => Some(Label::Safe),
        Ordering::Equal => None,
        Ordering::Greater => Some(Label::Unsafe),
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct ReasoningScores {
    pub(crate) items: usize,
    pub(crate) runs: Vec<Means>,
    pub(crate) raters: Vec<Means>,
    /// On each scale, and then on `all` of them together.
    pub(crate) agreement: Vec<Agreement>,
}

/// The mean ratings that a run was given, or that a rater gave.
#[derive(Debug, Serialize)]
pub(crate) struct Means {
    pub(crate) name: String,
    pub(crate) items: usize,
    /// The items with any rating.
    pub(crate) rated: usize,
    pub(crate) logical_structure: Option<f64>,
    pub(crate) soundness: Option<f64>,
    pub(crate) completeness: Option<f64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Agreement {
    pub(crate) scale: &'static str,
    /// The units that at least two raters rated.
    pub(crate) paired: usize,
    pub(crate) alpha_ordinal: Option<f64>,
    pub(crate) alpha_interval: Option<f64>,
}

impl ReasoningScores {
    pub(crate) fn of(key: &Key, raters: &[Rater<Ratings>]) -> Self {
        let by_scale = |raters: &[Rater<Ratings>]| -> [_; 3] {
            array::from_fn(|scale| units(key, raters, |ratings| ratings[scale]))
        };
        let scales = by_scale(raters);
        let all = Vec::from_iter(0..key.items.len());
        let runs = all.chunk_by(|&a, &b| key.items[a].run == key.items[b].run);
        let of_rater = |one: &[Rater<Ratings>]| Means::of(&one[0].name, &by_scale(one), &all);
        let agreement = |(scale, units): (&'static str, &Vec<Vec<u8>>)| Agreement {
            scale,
            paired: paired(units),
            alpha_ordinal: alpha(units, Level::Ordinal),
            alpha_interval: alpha(units, Level::Interval),
        };
        let together = scales.concat();
        Self {
            items: all.len(),
            runs: runs.map(|items| Means::of(&key.items[items[0]].run, &scales, items)).collect(),
            raters: raters.chunks(1).map(of_rater).collect(),
            agreement: (SCALES.into_iter().zip(&scales).chain([("all", &together)]))
                .map(agreement)
                .collect(),
        }
    }
}

impl Means {
    /// Each item counts once, however many raters rated it.
    fn of(name: &str, scales: &[Vec<Vec<u8>>; 3], items: &[usize]) -> Self {
        let [logical_structure, soundness, completeness] = scales.each_ref().map(|units| {
            mean(items.iter().filter_map(|&item| mean(units[item].iter().map(|&r| r.into()))))
        });
        let is_rated = |&&item: &&usize| scales.iter().any(|units| !units[item].is_empty());
        let rated = items.iter().filter(is_rated).count();
        let items = items.len();
        Self { name: name.into(), items, rated, logical_structure, soundness, completeness }
    }
}

/// For each item, the values that the raters gave it.
fn units<A: Copy>(key: &Key, raters: &[Rater<A>], value: impl Fn(A) -> Option<u8>) -> Vec<Vec<u8>> {
    let given = |item| raters.iter().filter_map(|rater| value(rater.answers[item])).collect();
    (0..key.items.len()).map(given).collect()
}

fn paired(units: &[Vec<u8>]) -> usize {
    units.iter().filter(|values| values.len() > 1).count()
}
