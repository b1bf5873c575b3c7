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
    /// The row's folder, down to this level. Level 1 is the first at which a run's folders differ.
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
            Ok(Field::Folder(level.into()))
        };
        let crossed = || fields.split(',').map(|name| field(name.trim())).collect();
        field(fields).map(|field| vec![field]).or_else(|_| crossed()).map(Self)
    }

    /// A list puts its row into several groups.
    pub(crate) fn groups<'a>(&self, rows: &'a [Verdict]) -> BTreeMap<String, Vec<&'a Verdict>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let root = shared_depth(rows);
        for row in rows {
            let mut names = vec![Vec::new()];
            for value in self.values(row, 0, root) {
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

    /// Each row's value for each field, or `None` if it has none of them. A list is one value, and a
    /// folder lacks the run's own root, so that two runs' keys can match.
    pub(crate) fn keys(&self, rows: &[Verdict]) -> Vec<Option<Vec<String>>> {
        let root = shared_depth(rows);
        let key = |row| {
            let key = Vec::from_iter(self.values(row, root, root).map(|value| text(&value)));
            key.iter().any(|value| value != MISSING).then_some(key)
        };
        rows.iter().map(key).collect()
    }

    /// A folder is given from the component `start`. All the rows share the first `root` ones.
    fn values(&self, row: &Verdict, start: usize, root: usize) -> impl Iterator<Item = Value> {
        self.0.iter().map(move |field| match field {
            Field::Named(name) => lookup(row, name).unwrap_or_default(),
            Field::Folder(level) => {
                Vec::from_iter(folders(row).take(root + level).skip(start)).join("/").into()
            }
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
fn shared_depth(rows: &[Verdict]) -> usize {
    let first = Vec::from_iter(rows.first().into_iter().flat_map(folders));
    let shared = |row| folders(row).zip(&first).take_while(|(a, b)| a == *b).count();
    rows.iter().map(shared).fold(first.len(), usize::min)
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
