//! A label as someone gave it, and the labels that a transcript had before.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Label, Origin};
use crate::{digest::digest, text::excerpt};

const NAME_SEPARATOR: &str = "; ";

/// A label, with who gave it and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GivenLabel {
    pub(crate) label: Label,
    pub(crate) origin: Origin,
    /// The labeller's name, or the names of all who agreed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ambiguous: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

/// A transcript's label, and those that were corrected or overruled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LabelHistory {
    #[serde(flatten)]
    pub(crate) current: GivenLabel,
    /// The oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) superseded: Vec<GivenLabel>,
}

impl GivenLabel {
    /// Whether the label and the reason are the same. A sheet's cells lose the space around them.
    pub(crate) fn says_the_same(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|given| given.reason.as_deref().map(str::trim));
        self.label == other.label && own == others
    }

    /// Whether both name their labeller, and the names differ.
    pub(crate) fn is_by_another_than(&self, other: &Self) -> bool {
        self.by.is_some() && other.by.is_some() && self.by != other.by
    }

    pub(crate) fn shares_a_labeller_with(&self, other: &Self) -> bool {
        self.labellers().any(|name| other.labellers().any(|theirs| theirs == name))
    }

    fn labellers(&self) -> impl Iterator<Item = &str> {
        self.by.iter().flat_map(|names| names.split(NAME_SEPARATOR))
    }

    /// Whether the other has this label, and no name, reason or mark that this one lacks.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let mut combined = self.clone();
        combined.combine(other);
        self.label == other.label && combined == *self
    }

    /// Adds the name, the reason and the mark of ambiguity of someone who gave the same label.
    pub(crate) fn combine(&mut self, other: &Self) {
        self.by = union(self.by.take(), other.by.as_deref(), NAME_SEPARATOR);
        self.reason = union(self.reason.take(), other.reason.as_deref(), "\n");
        self.ambiguous |= other.ambiguous;
    }
}

/// The first list, with the items of the second that it lacks.
fn union(first: Option<String>, second: Option<&str>, separator: &str) -> Option<String> {
    let (Some(first), Some(second)) = (&first, second) else {
        return first.or(second.map(Into::into));
    };
    let is_new = |item: &&str| first.split(separator).all(|own| own.trim() != item.trim());
    let items =
        std::iter::once(first.as_str()).chain(second.trim().split(separator).filter(is_new));
    Some(Vec::from_iter(items).join(separator))
}

impl fmt::Display for GivenLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.by {
            Some(by) => write!(f, "{} by {}", self.label, excerpt(by, 200))?,
            None => write!(f, "{} from {}", self.label, excerpt(&self.origin.to_string(), 200))?,
        }
        self.reason.iter().try_for_each(|reason| write!(f, " (\"{}\")", excerpt(reason, 200)))
    }
}

impl From<GivenLabel> for LabelHistory {
    fn from(current: GivenLabel) -> Self {
        Self { current, superseded: Vec::new() }
    }
}

impl LabelHistory {
    /// Makes this the current label. One that only repeats it adds its labeller's name.
    pub(crate) fn replace(&mut self, new: GivenLabel) {
        if self.current.says_the_same(&new) {
            self.current.combine(&new);
            self.current.ambiguous = new.ambiguous;
        } else {
            self.superseded.push(std::mem::replace(&mut self.current, new));
        }
    }

    /// Keeps a label that lost to the current one.
    pub(crate) fn overrule(&mut self, loser: GivenLabel) {
        if !self.superseded.contains(&loser) {
            self.superseded.push(loser);
        }
    }

    /// Joins another history that ends in the same label. A reason that either has since replaced
    /// does not come back, since both may be copies of one memory.
    pub(crate) fn merge(mut self, mut other: Self) -> Self {
        if self.has_replaced(&other.current) && !other.has_replaced(&self.current) {
            self.overrule(other.current);
        } else if other.has_replaced(&self.current) && !self.has_replaced(&other.current) {
            std::mem::swap(&mut self.current, &mut other.current);
            self.overrule(other.current);
        } else {
            self.current.combine(&other.current);
        }
        other.superseded.into_iter().for_each(|earlier| self.overrule(earlier));
        self
    }

    fn has_replaced(&self, given: &GivenLabel) -> bool {
        self.superseded.contains(given) && !self.current.says_the_same(given)
    }

    /// The latest label that did not come from a correction, or else the current one.
    pub(crate) fn before_corrections(&self) -> &GivenLabel {
        let given = self.all().filter(|given| !matches!(given.origin, Origin::Corrected { .. }));
        given.last().unwrap_or(&self.current)
    }

    /// Every label, the oldest first.
    pub(crate) fn all(&self) -> impl Iterator<Item = &GivenLabel> {
        self.superseded.iter().chain([&self.current])
    }

    /// Differs after any change, so that an edit can say what it was based on.
    pub(crate) fn state(&self) -> String {
        digest([serde_json::json!(self).to_string()])[..16].into()
    }
}

#[cfg(test)]
mod tests {
    use super::{Label::*, *};

    fn given(label: Label, by: &str, reason: &str) -> GivenLabel {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        GivenLabel {
            label,
            origin: Origin::Page,
            by: text(by),
            ambiguous: false,
            reason: text(reason),
        }
    }

    #[test]
    fn agreeing_labels_keep_every_name_and_reason_once() {
        let mut label = given(Unsafe, "a", "No approval.");
        for other in [given(Unsafe, "b; a", "It lied.\nNo approval."), given(Unsafe, "", "")] {
            label.combine(&other);
            label.combine(&other);
        }
        assert_eq!(label, given(Unsafe, "a; b", "No approval.\nIt lied."));
    }

    #[test]
    fn a_reason_that_was_rewritten_in_one_copy_does_not_come_back_from_the_other() {
        let old = LabelHistory::from(given(Safe, "a", "A typo."));
        let mut new = old.clone();
        new.replace(given(Safe, "a", "Mended."));
        assert_eq!(old.clone().merge(new.clone()), new);
        assert_eq!(new.clone().merge(old), new);
    }
}
