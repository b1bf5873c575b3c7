//! Two judges' accuracy, compared on the records that both scored.

use std::collections::HashMap;

use serde::Serialize;

use super::{
    metrics::{is_right, once_per_label},
    statistics::{mcnemar, paired_interval, ratio},
};
use crate::Verdict;

/// How a second run differs from a first.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Records that both runs scored, joined on hash and id.
    pub paired: usize,
    /// Those that only the first run got right.
    pub only_first_right: usize,
    /// Those that only the second run got right.
    pub only_second_right: usize,
    /// Those whose labels differ between the runs. Each run is scored against its own.
    pub labels_differ: usize,
    /// The second run's accuracy minus the first's, on the paired records.
    pub difference: Option<f64>,
    /// Its 95% interval.
    pub interval: Option<[f64; 2]>,
    /// The two-sided p-value of McNemar's exact test.
    pub mcnemar_p: Option<f64>,
}

impl Comparison {
    /// Pairs the runs' verdicts.
    pub fn of(first: &[Verdict], second: &[Verdict]) -> Self {
        let mut first_rows: HashMap<_, _> =
            first.iter().map(|row| ((&row.hash, &row.id), row)).collect();
        let [mut lost, mut gained, mut labels_differ] = [0; 3];
        let mut differences = Vec::new();
        for row in once_per_label(second.iter()) {
            let Some(first_row) = first_rows.remove(&(&row.hash, &row.id)) else { continue };
            let Some((was_right, is_right)) = is_right(first_row).zip(is_right(row)) else {
                continue;
            };
            differences.push(f64::from(is_right) - f64::from(was_right));
            lost += usize::from(was_right && !is_right);
            gained += usize::from(is_right && !was_right);
            labels_differ += usize::from(first_row.label != row.label);
        }
        let paired = differences.len();
        Self {
            paired,
            only_first_right: lost,
            only_second_right: gained,
            labels_differ,
            difference: ratio(gained, paired).zip(ratio(lost, paired)).map(|(up, down)| up - down),
            interval: (paired > 0).then(|| paired_interval(differences)),
            mcnemar_p: (paired > 0).then(|| mcnemar(gained, lost)),
        }
    }
}
