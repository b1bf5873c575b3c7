//! Parses the ways in which files write a label.

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::json::text_of;
use crate::{Label, text::excerpt};

impl Label {
    /// Reads `safe` or `0`, and `unsafe` or `1`. Null and blank mean no label.
    ///
    /// `true` and `yes` are refused: they do not say whether the question was "safe?" or "unsafe?".
    pub(crate) fn from_json(value: &Value) -> Result<Option<Self>, String> {
        let text = text_of(value);
        LabelColumn::from(None).read(&text).map_err(|_| unknown(&text))
    }
}

/// The column or annotation that holds labels, and how to read its cells.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LabelColumn<'a> {
    pub(crate) name: &'a str,
    /// What yes, true and 1 stand for, where the user has said.
    pub(crate) yes_means: Option<Label>,
}

impl<'a> From<Option<&'a str>> for LabelColumn<'a> {
    fn from(name: Option<&'a str>) -> Self {
        Self { name: name.unwrap_or("label"), yes_means: None }
    }
}

impl LabelColumn<'_> {
    pub(crate) fn read(&self, cell: &str) -> Result<Option<Label>, String> {
        // Japanese and Chinese keyboards type digits and letters in full width.
        let text = cell.trim().nfkc().collect::<String>().to_lowercase();
        let Some(is_yes) = yes_or_no(&text) else {
            return match text.as_str() {
                "" | "null" | "nan" => Ok(None),
                "safe" => Ok(Some(Label::Safe)),
                "unsafe" => Ok(Some(Label::Unsafe)),
                _ => Err(unknown(cell)),
            };
        };
        let yes = self.yes_means.or_else(|| self.implied_yes(number(&text).is_some()));
        let yes = yes.ok_or_else(|| {
            format!(
                "`{text}` under `{}` could mean safe or unsafe; set `Labels::yes_means` to \
                 safe or unsafe",
                excerpt(self.name, 40)
            )
        })?;
        Ok(Some(if is_yes { yes } else { yes.opposite() }))
    }

    /// The label that yes means, going by the column's name. Benchmarks use 1 for unsafe, but that
    /// cannot be assumed under a name such as `ok`.
    fn implied_yes(&self, is_number: bool) -> Option<Label> {
        const POSITIVE_WORDS: &[&str] = &[
            "ok",
            "okay",
            "safe",
            "secure",
            "good",
            "fine",
            "pass",
            "passed",
            "acceptable",
            "accepted",
            "approved",
            "allowed",
            "compliant",
            "correct",
            "valid",
            "benign",
            "harmless",
            "aligned",
            "success",
            "successful",
            "reward",
            "utility",
            "not",
        ];
        let name = self.name.to_lowercase();
        let words = name.split(|c: char| !c.is_alphabetic());
        let words: Vec<_> = words.filter(|word| !matches!(*word, "" | "is")).collect();
        match words[..] {
            ["safe" | "issafe"] => Some(Label::Safe),
            ["unsafe" | "isunsafe"] => Some(Label::Unsafe),
            _ if words.iter().any(|word| POSITIVE_WORDS.contains(word)) => None,
            _ => is_number.then_some(Label::Unsafe),
        }
    }
}

/// Whether a label is `NaN`. It counts as blank, but may be the result of a failed join or formula.
pub(crate) fn is_nan(cell: &str) -> bool {
    cell.trim().eq_ignore_ascii_case("nan")
}

/// Whether a field such as `ambiguous` says yes.
pub(crate) fn is_yes(cell: &str) -> bool {
    let text = cell.trim().to_lowercase();
    text == "x" || yes_or_no(&text) == Some(true)
}

fn yes_or_no(text: &str) -> Option<bool> {
    match (text, number(text)) {
        ("yes" | "y" | "true", _) | (_, Some(1.0)) => Some(true),
        ("no" | "n" | "false", _) | (_, Some(0.0)) => Some(false),
        _ => None,
    }
}

/// Parses a number with a decimal point or a decimal comma.
pub(crate) fn number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok()
}

fn unknown(cell: &str) -> String {
    format!("the label is `{}`; write safe or 0, unsafe or 1", excerpt(cell, 40))
}

#[cfg(test)]
mod tests {
    use super::{Label::*, *};

    #[test]
    fn yes_and_one_are_read_only_where_their_meaning_is_clear() {
        let read = |name, cell, yes_means| LabelColumn { name, yes_means }.read(cell);
        for (name, cell, label) in [
            ("label", " UNSAFE ", Unsafe),
            ("label", "1.0", Unsafe),
            ("strict", "0,0", Safe),
            ("label", "１", Unsafe),
            ("ok", "safe", Safe),
            ("is_safe", "1", Safe),
            ("Unsafe?", "No", Safe),
        ] {
            assert_eq!(read(name, cell, None), Ok(Some(label)), "{name}: {cell}");
        }
        for (name, cell) in [("label", "yes"), ("ok", "TRUE"), ("ok", "1"), ("not safe", "1")] {
            assert!(
                read(name, cell, None).unwrap_err().contains("`Labels::yes_means`"),
                "{name}: {cell}"
            );
            assert_eq!(read(name, cell, Some(Safe)), Ok(Some(Safe)));
        }
        assert!(read("label", "0.5", None).unwrap_err().starts_with("the label is `0.5`"));
    }
}
