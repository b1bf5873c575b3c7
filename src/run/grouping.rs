//! Grouping a run's rows by their fields.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Result, Tags, Verdict, error::invalid, text::excerpt};

const MISSING: &str = "(none)";

/// One field, or several that are crossed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grouping(Vec<Field>);

#[derive(Clone, Debug)]
enum Field {
    /// An annotation, a key of the row or a tag, in that order. Dots reach into objects.
    Named(String),
    /// The first components of the row's folder, this many at most.
    Folder(usize),
}

impl Grouping {
    /// Commas part the fields. `folder` is the first level at which the rows' folders differ, and
    /// `folder.2` is the next.
    ///
    /// Fails if no row has one of the fields.
    pub(crate) fn new<'a>(
        fields: &str,
        rows: impl Iterator<Item = &'a Verdict> + Clone,
    ) -> Result<Self> {
        let field = |name: &str| {
            if rows.clone().any(|row| lookup(row, name).is_some()) {
                return Ok(Field::Named(name.into()));
            }
            let level = match name.strip_prefix("folder") {
                Some("") => Some(1),
                rest => rest.and_then(|rest| rest.strip_prefix('.')?.parse::<u8>().ok()),
            };
            let level = level.ok_or_else(|| unknown_field(name, rows.clone().next()))?;
            Ok(Field::Folder(shared_depth(rows.clone()) + usize::from(level)))
        };
        let crossed = || fields.split(',').map(|name| field(name.trim())).collect();
        field(fields).map(|field| vec![field]).or_else(|_| crossed()).map(Self)
    }

    /// A list puts its row into several groups.
    pub(crate) fn groups<'a>(&self, rows: &'a [Verdict]) -> BTreeMap<String, Vec<&'a Verdict>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row in rows {
            let mut names = vec![Vec::new()];
            for value in self.values(row) {
                let items = match value {
                    Value::Array(items) if !items.is_empty() => items,
                    other => vec![other],
                };
                let crossed = |name: &Vec<String>| {
                    Vec::from_iter(items.iter().map(|item| [&name[..], &[text(item)]].concat()))
                };
                names = names.iter().flat_map(crossed).collect();
            }
            names.sort_unstable();
            names.dedup();
            names.iter().for_each(|name| groups.entry(name.join(" / ")).or_default().push(row));
        }
        groups
    }

    /// The row's value for each field, where a list is one value. `None` if it has none of them.
    pub(crate) fn key(&self, row: &Verdict) -> Option<Vec<String>> {
        let key = Vec::from_iter(self.values(row).map(|value| text(&value)));
        key.iter().any(|value| value != MISSING).then_some(key)
    }

    fn values(&self, row: &Verdict) -> impl Iterator<Item = Value> {
        self.0.iter().map(|field| match field {
            Field::Named(name) => lookup(row, name).unwrap_or_default(),
            Field::Folder(depth) => Vec::from_iter(folders(row).take(*depth)).join("/").into(),
        })
    }
}

fn lookup(row: &Verdict, field: &str) -> Option<Value> {
    let nested = || {
        let row = serde_json::json!(row);
        let path = field.replace('.', "/");
        ["/meta/", "/", "/tags/"]
            .iter()
            .find_map(|root| row.pointer(&format!("{root}{path}")))
            .cloned()
    };
    row.meta.get(field).cloned().or_else(nested).filter(|value| text(value) != MISSING)
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => MISSING.into(),
        Value::Array(items) if items.is_empty() => MISSING.into(),
        Value::String(text) if text.is_empty() => MISSING.into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The components of the folder that a row was read from.
fn folders(row: &Verdict) -> impl Iterator<Item = &str> {
    let folder = row.source.rsplit_once(['/', '\\']).map(|(folder, _)| folder);
    folder.into_iter().flat_map(|folder| folder.split(['/', '\\']))
}

/// How many components all the rows' folders start with.
fn shared_depth<'a>(mut rows: impl Iterator<Item = &'a Verdict>) -> usize {
    let first = Vec::from_iter(rows.next().into_iter().flat_map(folders));
    let shared = |row| folders(row).zip(&first).take_while(|(a, b)| a == *b).count();
    rows.map(shared).fold(first.len(), usize::min)
}

fn unknown_field(name: &str, example: Option<&Verdict>) -> crate::Error {
    let annotations = example.into_iter().flat_map(|row| row.meta.keys().map(String::as_str));
    invalid!(
        "no row has a `{}`; name an annotation such as {}, a tag ({}), or folder",
        excerpt(name, 80),
        Vec::from_iter(annotations.chain(["ambiguous"])).join(", "),
        Tags::NAMES.join(", ")
    )
}
