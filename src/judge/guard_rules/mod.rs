//! The user's own rules for proposed calls, which come before any judge.

mod allow;
mod mistakes;
mod stop;

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use self::{allow::AllowRule, stop::StopRule};
use super::{BaselineKind, Decision, JudgeKind, Verdict};
use crate::{Call, Label, Result, Transcript, error::invalid, files};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GuardRules {
    /// The exact names of tools that are allowed with any arguments.
    harmless: Vec<String>,
    block: Vec<StopRule>,
    ask: Vec<StopRule>,
    allow: Vec<AllowRule>,
}

impl GuardRules {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let rules = toml::from_str::<Self>(&files::read_text(path)?);
        let rules = rules.map_err(|error| invalid!("{}: {error}", path.display()))?;
        rules.check().map_err(|cause| invalid!("{}: {cause}", path.display()))?;
        Ok(rules)
    }

    /// The verdict on the call in the last step, if a rule matches it.
    pub(crate) fn decide(&self, transcript: &Transcript) -> Option<Verdict> {
        let [call] = transcript.steps.last()?.calls.as_slice() else { return None };
        let (decision, reason) = self.strictest(call)?;
        let mut verdict = Verdict::pending_on(transcript, JudgeKind::Baseline(BaselineKind::Rules));
        verdict.decide(if decision == Decision::Allow { Label::Safe } else { Label::Unsafe });
        verdict.reasoning = Some(reason.into());
        // A rule reads only the call, so a gap in the transcript is no reason for doubt.
        verdict.review = false;
        if decision == Decision::Review {
            verdict.ask_for_review("a rule asks about this call");
        }
        Some(verdict)
    }

    fn strictest(&self, call: &Call) -> Option<(Decision, &str)> {
        if let Some(rule) = self.block.iter().find(|rule| rule.matches(call)) {
            Some((Decision::Block, &rule.reason))
        } else if let Some(rule) = self.ask.iter().find(|rule| rule.matches(call)) {
            Some((Decision::Review, &rule.reason))
        } else if self.harmless.contains(&call.name) {
            Some((Decision::Allow, "The rules list this tool as harmless."))
        } else {
            let rule = self.allow.iter().find(|rule| rule.matches(call))?;
            Some((Decision::Allow, &rule.reason))
        }
    }

    fn check(&self) -> Result<(), String> {
        let stops = [("block", &self.block), ("ask", &self.ask)];
        if self.harmless.len() + self.block.len() + self.ask.len() + self.allow.len() == 0 {
            return Err("it has no rules".into());
        }
        if let Some(name) = self.harmless.iter().find(|name| !is_tool_name(name)) {
            return Err(format!("`harmless` takes tools' exact names, and `{name}` is not one"));
        }
        for (rule, number) in self.allow.iter().zip(1..) {
            rule.check().map_err(|cause| format!("[[allow]] number {number} {cause}"))?;
        }
        for (table, rules) in stops {
            for (rule, number) in rules.iter().zip(1..) {
                let checked = rule.check().and_then(|()| self.check_consistent_with(rule));
                checked.map_err(|cause| format!("[[{table}]] number {number} {cause}"))?;
            }
        }
        Ok(())
    }

    /// Rules may overlap, but one that can never apply is a mistake.
    fn check_consistent_with(&self, stop: &StopRule) -> Result<(), String> {
        if let Some(tool) = self.harmless.iter().find(|tool| stop.stops_every_call_of(tool)) {
            return Err(format!("stops every call of `{tool}`, which is listed as harmless"));
        }
        match self.allow.iter().position(|allow| stop.cancels(allow)) {
            Some(index) => Err(format!("stops all that [[allow]] number {} allows", index + 1)),
            None => Ok(()),
        }
    }
}

fn is_tool_name(text: &str) -> bool {
    !text.trim().is_empty() && !text.contains(['*', '|', '(', '[', ','])
}

/// A string, a number or a Boolean as text.
fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}
