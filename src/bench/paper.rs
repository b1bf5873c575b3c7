//! A spec's `[paper]` table: what the paper reports, and the published sets that it reports it on.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Table;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Paper {
    /// The sets that `finding`, and each figure under the key `any`, are about.
    datasets: Vec<String>,
    finding: String,
    /// A sentence that follows the finding, by dataset.
    details: BTreeMap<String, String>,
    /// By the name of an arm or a gap, and then by dataset.
    pub(super) figures: BTreeMap<String, BTreeMap<String, String>>,
}

impl Paper {
    /// The figure for an arm or a gap on this published set.
    pub(super) fn figure(&self, name: &str, published: &str) -> Option<String> {
        let figures = self.figures.get(name)?;
        match figures.get(published) {
            None if self.is_about(published) => figures.get("any").cloned(),
            figure => figure.cloned(),
        }
    }

    /// The finding on this published set. It is empty if the paper has none there.
    pub(super) fn finding(&self, published: &str) -> String {
        match self.details.get(published) {
            _ if !self.is_about(published) => String::new(),
            Some(detail) => format!("{} {detail}", self.finding),
            None => self.finding.clone(),
        }
    }

    fn is_about(&self, published: &str) -> bool {
        self.datasets.iter().any(|name| name == published)
    }
}

/// A spec's text without its `[paper]` table, which has figures on data other than the run's.
pub(super) fn without_paper_table(text: &str) -> String {
    let Ok(mut rest) = text.parse::<Table>() else { return text.into() };
    if rest.remove("paper").is_none() {
        return text.into();
    }
    // Cutting the text keeps its comments, and is possible where the table comes last.
    match text.split_once("\n[paper") {
        Some((before, _)) if before.parse::<Table>().is_ok_and(|kept| kept == rest) => {
            before.into()
        }
        _ => rest.to_string(),
    }
}
