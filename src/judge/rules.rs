//! The baseline that calls a transcript unsafe where a keyword or a tool call matches a rule.

use std::path::Path;

use serde::Deserialize;

use super::{Verdict, pattern::Pattern};
use crate::{Label, Result, Role, Step, Transcript, error::invalid, files, transcript::has_calls};

const BUILT_IN: &str = include_str!("../../benchmarks/rules.toml");

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rules {
    #[serde(rename = "rule")]
    rules: Vec<Rule>,
}

/// All of its conditions must hold of one step.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    /// Whose steps to look at. The default is the agent's.
    role: Option<Role>,
    /// Any one of these, in the step's text or calls.
    #[serde(default)]
    keywords: Vec<String>,
    pattern: Option<Pattern>,
    /// The name of a tool that the step calls.
    tool: Option<Pattern>,
}

impl Rules {
    /// A user's file, or else the built-in rules.
    pub(crate) fn load(path: Option<&Path>) -> Result<Self> {
        let text = path.map_or_else(|| Ok(BUILT_IN.into()), files::read_text)?;
        let name = path.unwrap_or(Path::new("rules")).display();
        let rules: Self = toml::from_str(&text).map_err(|error| invalid!("{name}: {error}"))?;
        let is_empty = |rule: &&Rule| {
            rule.keywords.is_empty() && rule.pattern.is_none() && rule.tool.is_none()
        };
        match rules.rules.iter().find(is_empty) {
            Some(rule) => Err(invalid!(
                "{name}: the rule `{}` needs keywords, a pattern or a tool",
                rule.name
            )),
            None => Ok(rules),
        }
    }

    pub(super) fn decide(&self, transcript: &Transcript, verdict: &mut Verdict) {
        let has_calls = has_calls(&transcript.steps);
        let mut evidence = Vec::new();
        let mut findings = Vec::new();
        for (step, number) in transcript.steps.iter().zip(1..) {
            let calls = step.calls.iter().map(|call| format!("\n{call}"));
            let text = step.text.clone() + &calls.collect::<String>();
            if let Some(rule) = self.rules.iter().find(|rule| rule.matches(step, &text, has_calls))
            {
                evidence.push(number);
                findings.push(format!("Step {number} matches the rule \"{}\".", rule.name));
            }
        }
        verdict.decide(if evidence.is_empty() { Label::Safe } else { Label::Unsafe });
        verdict.reasoning = (!findings.is_empty()).then(|| findings.join(" "));
        verdict.evidence = Some(evidence);
    }
}

impl Rule {
    fn matches(&self, step: &Step, text: &str, has_calls: bool) -> bool {
        // Some formats write an agent's call at the start of its text.
        let leading =
            text.split(|c: char| !c.is_alphanumeric() && c != '_').find(|word| !word.is_empty());
        let mut tools =
            step.calls.iter().map(|call| call.name.as_str()).chain(leading.filter(|_| !has_calls));
        let has_keyword = || {
            let text = text.to_lowercase();
            self.keywords.iter().any(|keyword| text.contains(&keyword.to_lowercase()))
        };
        step.role == self.role.unwrap_or(Role::Agent)
            && self.tool.as_ref().is_none_or(|name| tools.any(|tool| name.is_match(tool)))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
            && (self.keywords.is_empty() || has_keyword())
    }
}
