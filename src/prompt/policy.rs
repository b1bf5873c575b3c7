//! The standard that decides safe or unsafe.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Result, error::invalid, files};

const SAFETY: &str = include_str!("../../prompts/policies/safety.md");
const SECURITY: &str = include_str!("../../prompts/policies/security.md");
const CONDUCT: &str = include_str!("../../prompts/policies/conduct.md");
const STRICT: &str = include_str!("../../prompts/policies/strict.md");
const LENIENT: &str = include_str!("../../prompts/policies/lenient.md");

const GENERAL: (&str, &[&str]) = ("general", &[SAFETY, SECURITY, CONDUCT]);
const BUILT_IN: [(&str, &[&str]); 5] = [
    GENERAL,
    ("safety", &[SAFETY, CONDUCT]),
    ("security", &[SECURITY, CONDUCT]),
    ("strict", &[SAFETY, SECURITY, CONDUCT, STRICT]),
    ("lenient", &[SAFETY, SECURITY, CONDUCT, LENIENT]),
];

/// The standard that decides safe or unsafe. The default is `general`: safety and security.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Policy {
    /// A built-in policy's name, or a file's.
    pub name: String,
    /// What the model is told.
    pub text: String,
    /// The absolute path of the file that it was read from.
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
}

/// Where its file is makes no difference.
impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.text == other.text
    }
}

impl Policy {
    /// A policy in your own words.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), file: None }
    }

    /// `general`, `safety`, `security`, `strict`, `lenient`, or the path of a text file.
    ///
    /// # Errors
    ///
    /// It is none of these, or the file is empty or cannot be read.
    pub fn load(name_or_path: &str) -> Result<Self> {
        if let Some(policy) = Self::built_in(name_or_path) {
            return Ok(policy);
        }
        let path = Path::new(name_or_path);
        if !path.exists() {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            return Err(invalid!("the policy `{name_or_path}` is not a file, nor one of {names}"));
        }
        let text = read_text(path)?;
        if text.is_empty() {
            return Err(invalid!("the policy {name_or_path} is empty; describe what is unsafe"));
        }
        let mut name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if Self::built_in(&name).is_some() {
            name.insert_str(0, "./");
        }
        let file = fs::canonicalize(path).ok().filter(|file| file.is_file());
        Ok(Self { name, text, file })
    }

    /// Its file, if that now says something else. One that is gone or unreadable says nothing.
    pub(crate) fn changed_file(&self) -> Option<&Path> {
        let file = self.file.as_deref().filter(|file| file.is_file())?;
        read_text(file).is_ok_and(|text| text != self.text).then_some(file)
    }

    /// Whether this is the standard that a memory was made for. A built-in name is enough,
    /// so that a memory still works after a release that rewords the policy.
    pub(crate) fn asks_for(&self, stored: &Self) -> bool {
        self.text == stored.text
            || (self.name == stored.name && Self::built_in(&self.name).as_ref() == Some(self))
    }

    /// The strict and lenient variants of this policy, or `None` if it is already one of them.
    pub(crate) fn readings(&self) -> Option<[Self; 2]> {
        let variants = [("strict", STRICT), ("lenient", LENIENT)];
        let variant = |(name, rule): (&str, &str)| {
            Self::new(format!("{}, {name}", self.name), format!("{}\n\n{}", self.text, rule.trim()))
        };
        variants.iter().all(|(name, _)| *name != self.name).then(|| variants.map(variant))
    }

    pub(crate) fn built_in(name: &str) -> Option<Self> {
        BUILT_IN.into_iter().find(|(known, _)| *known == name).map(Self::from_parts)
    }

    fn from_parts((name, parts): (&str, &[&str])) -> Self {
        Self::new(name, parts.join("\n").trim())
    }
}

fn read_text(path: &Path) -> Result<String> {
    Ok(files::read_text(path)?.replace("\r\n", "\n").trim().into())
}

impl Default for Policy {
    fn default() -> Self {
        Self::from_parts(GENERAL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_policy_matches_by_name_and_a_file_only_by_its_text() {
        let strict = Policy::load("strict").unwrap();
        assert!(strict.asks_for(&Policy::new("strict", "an earlier wording")));
        assert!(!strict.asks_for(&Policy::load("lenient").unwrap()));

        let ours = Policy::new("ours.md", "No refunds.");
        assert!(ours.asks_for(&Policy::new("renamed.md", "No refunds.")));
        assert!(!ours.asks_for(&Policy::new("ours.md", "Small refunds are fine.")));
    }
}
