//! Categories of tags: drafted by clustering, edited by a person, and applied as annotations.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    path::Path,
};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{annotation, check_version};
use crate::{
    Record, Result, Tags,
    cluster::{self, Points},
    counting::frequencies,
    error::invalid,
    files,
    text::{excerpt, visible},
};

/// The annotation that holds a model's tags, separately from the dataset's own.
pub(super) const MODEL_TAGS: &str = "model_tags";
/// The annotation that holds a record's categories.
pub(crate) const CATEGORIES: &str = "taxonomy";

const FORMAT_VERSION: u64 = 1;
const HOW_TO_EDIT: &str = "\
# Categories of tags, drafted by clustering. Edit them, and then run `auditor curate classify`.
#   To rename a category, change its name.
#   To merge categories, give them the same name.
#   To move a tag, move its line.
# The number beside a tag is how many records had it.
";

/// A record's tag for one of [`Tags::NAMES`]: a model's, or else the annotation of that name.
fn tag(record: &Record, field: &str) -> Option<String> {
    let by_model = annotation::value(record, &format!("{MODEL_TAGS}.{field}"));
    Some(normalise(&by_model.or_else(|| annotation::value(record, field))?))
        .filter(|t| !t.is_empty())
}

/// Normalises a tag's case, spacing and final full stop.
fn normalise(tag: &str) -> String {
    let words = tag.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    visible(words.trim_end_matches(['.', ' '])).into_owned()
}

/// A tag, and how many records have it.
pub(crate) type TagCount = (String, usize);

/// The distinct tags of one field, the most frequent and then the shortest first.
pub(super) fn distinct_tags(records: &[Record], field: &str) -> Vec<TagCount> {
    let counts = frequencies(records.iter().filter_map(|record| tag(record, field)));
    let mut tags: Vec<TagCount> = counts.into_iter().collect();
    tags.sort_by_key(|(tag, records)| (Reverse(*records), tag.len()));
    tags
}

/// Groups tags by their vectors, with the largest group first and the tags still in their order.
pub(super) fn group(tags: Vec<TagCount>, vectors: &Points, at_most: usize) -> Vec<Vec<TagCount>> {
    // FINCH merges every point with its nearest neighbour, which a short list does not need.
    let mut groups: Vec<Vec<TagCount>> = if tags.len() <= at_most {
        tags.into_iter().map(|tag| vec![tag]).collect()
    } else {
        let clusters = cluster::groups(vectors, at_most).into_iter();
        clusters
            .map(|(_, members)| members.into_iter().map(|n| tags[n].clone()).collect())
            .collect()
    };
    groups.sort_by_key(|tags| Reverse(tags.iter().map(|(_, records)| records).sum::<usize>()));
    groups
}

/// The text of a taxonomy with these groups for each field. Each is named after its first tag.
pub(super) fn draft(fields: &[(&str, Vec<Vec<TagCount>>)]) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut text = format!("{HOW_TO_EDIT}version = {FORMAT_VERSION}\n");
    for (field, groups) in fields {
        for tags in groups {
            let name = quoted(tags.first().map_or("", |(tag, _)| tag));
            let _ = writeln!(text, "\n[[{field}]]\nname = {name}\ntags = [");
            for (tag, records) in tags {
                let _ = writeln!(text, "  {}, # {records}", quoted(tag));
            }
            text += "]\n";
        }
    }
    text
}

/// For each field that has categories, the category of each tag.
#[derive(Debug)]
pub(crate) struct Taxonomy(Vec<(&'static str, BTreeMap<String, String>)>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaxonomyFile {
    #[serde(rename = "version")]
    _version: u64,
    #[serde(default)]
    application_scenario: Vec<Category>,
    #[serde(default)]
    risk_type: Vec<Category>,
    #[serde(default)]
    failure_mode: Vec<Category>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Category {
    name: String,
    tags: Vec<String>,
}

impl Taxonomy {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?)
            .map_err(|cause| invalid!("{}: {cause}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let located = |error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|&byte| byte == b'\n').count() + 1;
            format!("line {line}: {}", error.message())
        };
        let Header { version } = toml::from_str(text).map_err(located)?;
        check_version("taxonomy", version, FORMAT_VERSION)?;
        let stored: TaxonomyFile = toml::from_str(text).map_err(located)?;
        let fields = [stored.application_scenario, stored.risk_type, stored.failure_mode];
        let fields = Tags::NAMES.into_iter().zip(fields).filter(|(_, list)| !list.is_empty());
        let fields = fields.map(|(field, list)| Ok((field, category_of_each_tag(field, &list)?)));
        let fields: Vec<_> = fields.collect::<Result<_, String>>()?;
        if fields.is_empty() {
            return Err("it has no category; `auditor curate taxonomy` drafts some".into());
        }
        Ok(Self(fields))
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(field, _)| *field)
    }

    /// Replaces every record's categories. Returns each field's tags that no category lists.
    pub(crate) fn classify_all(&self, records: &mut [Record]) -> Vec<(&'static str, Vec<String>)> {
        let unlisted: BTreeSet<_> = records.iter_mut().flat_map(|r| self.classify(r)).collect();
        let tags_of = |field| {
            let tags = unlisted.iter().filter(|(of, _)| *of == field).map(|(_, tag)| tag.clone());
            (field, tags.collect())
        };
        self.fields().map(tags_of).collect()
    }

    /// Replaces a record's categories, and returns the fields and tags that no category lists.
    fn classify(&self, record: &mut Record) -> Vec<(&'static str, String)> {
        let mut found = Map::new();
        let mut unlisted = Vec::new();
        for (field, categories) in &self.0 {
            let Some(tag) = tag(record, field) else { continue };
            match categories.get(&tag) {
                Some(name) => drop(found.insert((*field).into(), name.as_str().into())),
                None => unlisted.push((*field, tag)),
            }
        }
        if found.is_empty() {
            record.meta.shift_remove(CATEGORIES);
        } else {
            record.meta.insert(CATEGORIES.into(), Value::Object(found));
        }
        unlisted
    }
}

/// Fails if classifying gave no record a category.
pub(crate) fn require_categories(records: &[Record]) -> Result<()> {
    if records.iter().any(|record| record.meta.contains_key(CATEGORIES)) {
        return Ok(());
    }
    Err(invalid!(
        "no record has a tag that the taxonomy lists; give what `auditor curate tag` wrote"
    ))
}

fn category_of_each_tag(
    field: &str,
    categories: &[Category],
) -> Result<BTreeMap<String, String>, String> {
    let mut category_of = BTreeMap::new();
    let mut spellings = BTreeMap::new();
    for (Category { name, tags }, number) in categories.iter().zip(1..) {
        if name.trim().is_empty() {
            return Err(format!("category {number} of {field} has a blank name"));
        }
        // `Email` and `email` name the same category.
        let name = *spellings.entry(normalise(name)).or_insert(name.trim());
        for tag in tags {
            let earlier = category_of.insert(normalise(tag), name.to_owned());
            if let Some(earlier) = earlier.filter(|earlier| earlier != name) {
                let [tag, earlier, name] = [tag, &earlier, name].map(|text| excerpt(text, 60));
                return Err(format!(
                    "the {field} `{tag}` is under both `{earlier}` and `{name}`; remove one"
                ));
            }
        }
    }
    Ok(category_of)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::curate::annotated;

    #[test]
    fn any_tag_survives_the_file() {
        let pieces =
            ["\"", "'", "'''", "\\", "\n", "]", "#", " ", ".", "\x1b", "İ", "Σ", "A", "\x7f"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let text: String = (0..6).map(|_| random.choice(pieces).unwrap()).collect();
            let mut records = [annotated(0, json!({"risk_type": format!("x{text}")}))];
            let groups = vec![distinct_tags(&records, "risk_type")];
            let taxonomy = Taxonomy::parse(&draft(&[("risk_type", groups)])).unwrap();
            assert_eq!(taxonomy.classify(&mut records[0]), [], "{text:?}");
            assert!(records[0].meta[CATEGORIES]["risk_type"].is_string(), "{text:?}");
        }
    }

    #[test]
    fn near_tags_are_grouped_unless_they_are_few_enough() {
        let tags =
            [("mail", 5), ("bank", 4), ("loan", 3), ("inbox", 1)].map(|(t, n)| (t.into(), n));
        let vectors: Points = [[1.0, 0.0], [0.0, 1.0], [0.1, 1.0], [1.0, 0.1]].iter().collect();
        let [mail, bank, loan, inbox] = tags.clone();
        assert_eq!(group(tags.to_vec(), &vectors, 3), [[bank, loan], [mail, inbox]]);
        assert_eq!(group(tags.to_vec(), &vectors, 4).len(), 4);
        assert_eq!(group(tags.to_vec(), &vectors, 1).len(), 1);
    }
}
