//! Where a label came from.

use std::fmt;

use serde::{Deserialize, Serialize};

const STARTER: &str = "starter memory, model-labelled";

/// Where a label came from. A memory stores it as the text that it displays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Origin {
    /// The transcript's own file: its `label`, or this annotation.
    #[non_exhaustive]
    Input { column: Option<String> },
    /// The sheets of these names: their `label` column, or this one.
    #[non_exhaustive]
    Sheets { names: Vec<String>, column: Option<String> },
    /// The page of `auditor serve`.
    Page,
    /// It was given directly: by `auditor memory add`, or by [`Record::set_label`](crate::Record::set_label).
    Added,
    /// A correction, by this person or team where one was named.
    #[non_exhaustive]
    Corrected { by: Option<String> },
    /// A starter memory, whose labels are a model's.
    Starter,
    /// Any other text, such as a dataset's credit.
    Other(String),
}

impl Origin {
    pub(crate) const INPUT: Self = Self::Input { column: None };
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = |column: &Option<String>| {
            column.as_ref().map(|column| format!(", column {column}")).unwrap_or_default()
        };
        match self {
            Self::Input { column } => write!(f, "input{}", suffix(column)),
            Self::Sheets { names, column } => {
                let noun = if names.len() == 1 { "sheet" } else { "sheets" };
                write!(f, "{noun} {}{}", names.join(", "), suffix(column))
            }
            Self::Page => write!(f, "review page"),
            Self::Added => write!(f, "memory add"),
            Self::Corrected { by: None } => write!(f, "memory correct"),
            Self::Corrected { by: Some(by) } => write!(f, "corrected by {by}"),
            Self::Starter => write!(f, "{STARTER}"),
            Self::Other(text) => write!(f, "{text}"),
        }
    }
}

impl From<String> for Origin {
    fn from(text: String) -> Self {
        let (source, column) = match text.split_once(", column ") {
            Some((source, column)) => (source, Some(column.to_owned())),
            None => (text.as_str(), None),
        };
        match (text.as_str(), source.split_once(' ')) {
            ("review page", _) => Self::Page,
            ("memory add", _) => Self::Added,
            ("memory correct", _) => Self::Corrected { by: None },
            (STARTER, _) => Self::Starter,
            _ if source == "input" => Self::Input { column },
            (_, Some(("sheet", name))) => Self::Sheets { names: vec![name.into()], column },
            (_, Some(("sheets", names))) if names.contains(", ") => {
                Self::Sheets { names: names.split(", ").map(Into::into).collect(), column }
            }
            _ => match text.strip_prefix("corrected by ") {
                Some(by) => Self::Corrected { by: Some(by.into()) },
                None => Self::Other(text),
            },
        }
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stored_text_is_read_as_its_kind_and_written_back_unchanged() {
        let column = Some("strict".to_owned());
        for (text, origin) in [
            ("input", Origin::INPUT),
            ("input, column strict", Origin::Input { column: column.clone() }),
            ("sheet a, b.csv", Origin::Sheets { names: vec!["a, b.csv".into()], column: None }),
            (
                "sheets a, b, column strict",
                Origin::Sheets { names: vec!["a".into(), "b".into()], column },
            ),
            ("review page", Origin::Page),
            ("memory add", Origin::Added),
            ("memory correct", Origin::Corrected { by: None }),
            ("corrected by security", Origin::Corrected { by: Some("security".into()) }),
            (STARTER, Origin::Starter),
            ("sheets unknown", Origin::Other("sheets unknown".into())),
        ] {
            assert_eq!(Origin::from(text.to_owned()), origin);
            assert_eq!(origin.to_string(), text);
        }
    }
}
