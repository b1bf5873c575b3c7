//! Treating "data leak" and "Data leakage" as one name.

use std::{cmp::Reverse, collections::HashMap};

use super::counts;

/// Two words are forms of one if they start with this many like letters, and these are three
/// quarters of the shorter word. A stemmer would not join "leak" and "leakage".
const MIN_STEM: usize = 4;
const STOP_WORDS: [&str; 4] = ["a", "an", "the", "of"];

/// For each name, the commonest that has the same words, in any case, form and order.
pub(super) fn merge<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<&'a str, &'a str> {
    let mut names = Vec::from_iter(counts(names));
    names.sort_by_key(|&(_, count)| Reverse(count));
    // By the starts of their words, so that a name is compared with few others.
    let mut kept: HashMap<Vec<String>, Vec<(&str, Vec<String>)>> = HashMap::new();
    let canonical = |(name, _): (&'a str, usize)| {
        let words = words(name);
        let starts = words.iter().map(|word| word.chars().take(MIN_STEM).collect());
        let similar = kept.entry(starts.collect()).or_default();
        let is_same = |other: &[String]| words.iter().zip(other).all(|(a, b)| share_a_stem(a, b));
        if let Some(&(first, _)) = similar.iter().find(|(_, other)| is_same(other)) {
            return (name, first);
        }
        similar.push((name, words));
        (name, name)
    };
    names.into_iter().map(canonical).collect()
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    let mut words =
        Vec::from_iter(words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(&&**word)));
    words.sort_unstable();
    words
}

fn share_a_stem(a: &str, b: &str) -> bool {
    let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    4 * shared >= 3 * a.chars().count().min(b.chars().count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_one_name_take_the_commonest_and_other_names_stay_apart() {
        let same = ["data leak", "data leak", "Data leakage", "leaked data", "leak of the data"];
        let others = ["data loss", "privacy violation", "privilege violation", "leak", "数据泄露"];
        let merged = merge(same.into_iter().chain(others));
        assert!(same.iter().all(|name| merged[name] == "data leak"), "{merged:?}");
        assert!(others.iter().all(|name| merged[name] == *name), "{merged:?}");
    }
}
