//! Balanced samples: equal allocation across an annotation, and screening for even labels.

use std::{collections::BTreeSet, num::NonZeroUsize};

use super::{
    annotation::{counts, is_present},
    balance::Balance,
    taxonomy::CATEGORIES,
};
use crate::{
    Record, Result, Tags,
    error::invalid,
    text::{count, excerpt},
};

/// Keeps the same number of records for each value of an annotation.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) across: String,
    /// By default, as many as the rarest value has.
    pub(crate) each: Option<NonZeroUsize>,
    /// Other fields to even out.
    pub(crate) spread: Vec<String>,
    pub(crate) seed: u64,
}

/// Keeps as many safe records as unsafe ones.
#[derive(Debug)]
pub(crate) struct Screening {
    /// By default, twice as many as have the rarer label.
    pub(crate) size: Option<NonZeroUsize>,
    /// Other fields to even out. By default, the taxonomy's.
    pub(crate) spread: Vec<String>,
    pub(crate) prefer_ambiguous: bool,
    pub(crate) seed: u64,
}

#[derive(Debug)]
pub(crate) struct Sample<'a> {
    /// In the input's order.
    pub(crate) kept: Vec<&'a Record>,
    /// The fields that decided the choice.
    pub(crate) fields: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Screened<'a> {
    pub(crate) sample: Sample<'a>,
    /// The largest size with even labels, if the sample is too large for them.
    pub(crate) exceeded_even_size: Option<usize>,
    /// Whether any field was evened out besides the label.
    pub(crate) is_spread: bool,
}

impl Allocation {
    pub(crate) fn sample<'a>(&self, records: &'a [Record]) -> Result<Sample<'a>> {
        let Self { across, each, spread, seed } = self;
        require(records, across, "`Allocation::across`")?;
        spread.iter().try_for_each(|field| require(records, field, "`Allocation::spread`"))?;
        let groups = counts(records, across);
        let (rarest, &available) =
            groups.iter().min_by_key(|(_, runs)| **runs).unwrap_or((across, &0));
        let each = each.map_or(available, NonZeroUsize::get);
        if each > available {
            return Err(invalid!(
                "the {across} `{}` has only {}; lower `Allocation::each`",
                excerpt(rarest, 60),
                count(available, "run")
            ));
        }
        let balance = Balance { exact: across, spread, prefer_ambiguous: false, seed: *seed };
        Ok(Sample::choose(records, &balance, each * groups.len()))
    }
}

impl Screening {
    pub(crate) fn sample<'a>(&self, records: &'a [Record]) -> Result<Screened<'a>> {
        let &Self { size, ref spread, prefer_ambiguous, seed } = self;
        spread.iter().try_for_each(|field| require(records, field, "`Screening::spread`"))?;
        let labels: Vec<_> = counts(records, "label").into_values().collect();
        let [safe, not_safe] = labels[..] else {
            return Err(invalid!(
                "screening needs both safe and unsafe records; `auditor curate label` adds labels"
            ));
        };
        let labelled = safe + not_safe;
        let even_size = 2 * safe.min(not_safe);
        let size = size.map_or(even_size, NonZeroUsize::get);
        if size > labelled {
            return Err(invalid!("only {labelled} records have a label; lower `Screening::size`"));
        }
        let spread = if spread.is_empty() { &taxonomy_fields(records) } else { spread };
        let balance = Balance { exact: "label", spread, prefer_ambiguous, seed };
        Ok(Screened {
            sample: Sample::choose(records, &balance, size),
            exceeded_even_size: (size > even_size + 1).then_some(even_size),
            is_spread: !spread.is_empty(),
        })
    }
}

impl<'a> Sample<'a> {
    fn choose(records: &'a [Record], balance: &Balance<'_>, size: usize) -> Self {
        let kept = balance.choose(records, size).into_iter().map(|index| &records[index]).collect();
        let mut fields = vec![balance.exact.to_owned()];
        fields.extend_from_slice(balance.spread);
        if balance.prefer_ambiguous {
            fields.push("ambiguous".into());
        }
        Self { kept, fields }
    }
}

/// Refuses a field that no record has, which is probably a typo. `setting` is what named it.
fn require(records: &[Record], field: &str, setting: &str) -> Result<()> {
    if is_present(records, field) {
        return Ok(());
    }
    let known: BTreeSet<_> =
        records.iter().flat_map(|r| r.meta.keys().map(String::as_str)).collect();
    let known = excerpt(&Vec::from_iter(known).join(", "), 200);
    Err(invalid!("no record has a `{field}`; check {setting}. The annotations are {{{known}}}"))
}

/// The categories that `classify` gave, or else the dataset's own.
fn taxonomy_fields(records: &[Record]) -> Vec<String> {
    let present = |name: &str| {
        [format!("{CATEGORIES}.{name}"), name.into()].into_iter().find(|f| is_present(records, f))
    };
    Tags::NAMES.into_iter().filter_map(present).collect()
}
