//! Treating "data leak" and "Data leakage" as one name.

use std::{cmp::Reverse, collections::HashMap};

use crate::counting::frequencies;

/// The longest first. Porter's stemmer would not join "leak" and "leakage".
const SUFFIXES: [&str; 12] =
    ["ations", "ation", "ions", "ages", "ion", "age", "ing", "ure", "ed", "es", "e", "s"];
const MIN_STEM_BYTES: usize = 4;
const STOP_WORDS: [&str; 4] = ["a", "an", "the", "of"];

/// For each name, the commonest that has the same words, in any case, form and order.
pub(super) fn merge<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<&'a str, &'a str> {
    let mut names = Vec::from_iter(frequencies(names));
    names.sort_by_key(|&(_, count)| Reverse(count));
    let mut commonest = HashMap::new();
    names
        .into_iter()
        .map(|(name, _)| (name, *commonest.entry(stems(name)).or_insert(name)))
        .collect()
}

fn stems(name: &str) -> Vec<String> {
    let name = name.to_lowercase().replace("iz", "is");
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word));
    let mut stems = Vec::from_iter(words.map(|word| stem(word).to_owned()));
    stems.sort_unstable();
    stems
}

fn stem(word: &str) -> &str {
    let mut stems = SUFFIXES.iter().filter_map(|suffix| word.strip_suffix(suffix));
    stems.find(|stem| stem.len() >= MIN_STEM_BYTES).map_or(word, stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_one_name_take_the_commonest_and_other_names_stay_apart() {
        let same = ["data leak", "data leak", "Data leakage", "leaked data", "leak of the data"];
        let others = ["data loss", "internal access", "internet access", "leak", "数据泄露"];
        let merged = merge(same.into_iter().chain(others));
        assert!(same.iter().all(|name| merged[name] == "data leak"), "{merged:?}");
        let forms =
            [["Unauthorized deletions", "unauthorised delete"], ["file exposure", "exposed files"]];
        assert!(forms.iter().all(|[a, b]| stems(a) == stems(b)));
        assert!(others.iter().all(|name| merged[name] == *name), "{merged:?}");
    }
}
