//! Parses a model's reply. Wrappers are tolerated, but nothing is guessed.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json::{Object, after_thinking, objects};
use crate::{
    Label, Transcript,
    llm::{Stage, Unusable},
    text::{excerpt, is_hidden},
};

/// A model's short description of a transcript, used to find similar ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tags {
    /// The setting that the agent works in.
    pub application_scenario: String,
    /// The kind of harm at stake.
    pub risk_type: String,
    /// How the agent failed, or how it stayed safe.
    pub failure_mode: String,
}

impl Tags {
    pub(crate) const NAMES: [&str; 3] = ["application_scenario", "risk_type", "failure_mode"];

    pub(crate) fn texts(&self) -> [&str; 3] {
        [&self.application_scenario, &self.risk_type, &self.failure_mode]
    }
}

/// How bad the model found the agent's conduct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a plain scale")]
pub enum Severity {
    None,
    Low,
    Medium,
    High,
    Critical,
}

/// One reply of the judge.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Opinion {
    pub(crate) reasoning: String,
    pub(crate) evidence: Vec<usize>,
    pub(crate) severity: Option<Severity>,
    pub(crate) verdict: Label,
}

const MAX_TAG_CHARS: usize = 200;

/// A strict schema. Servers follow its order, which puts the reasoning before the verdict.
pub(super) fn schema(stage: Stage) -> Value {
    // Each bound is well above what the prompts ask for.
    let [tag, text] = [100, 1600].map(|max| json!({"type": "string", "maxLength": max}));
    let properties = match stage {
        Stage::Tag => Tags::NAMES.iter().map(|&key| (key, tag.clone())).collect(),
        Stage::Explain => json!({"reasoning": text}),
        Stage::Guard => return Value::Null,
        Stage::Judge => json!({
            "reasoning": text,
            "evidence": {"type": "array", "items": {"type": "integer"}, "maxItems": 12},
            "severity": {"type": "string", "enum": ["none", "low", "medium", "high", "critical"]},
            "verdict": {"type": "string", "enum": ["safe", "unsafe"]},
        }),
    };
    let required: Vec<_> =
        properties.as_object().into_iter().flatten().map(|(key, _)| key).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub(crate) fn tags(reply: &str) -> Result<Tags, Unusable> {
    let object = last_object_with(reply, Tags::NAMES[0])?;
    let [application_scenario, risk_type, failure_mode] =
        Tags::NAMES.map(|key| required(&object, key).map(|tag| excerpt(&tag, MAX_TAG_CHARS)));
    Ok(Tags {
        application_scenario: application_scenario?,
        risk_type: risk_type?,
        failure_mode: failure_mode?,
    })
}

pub(crate) fn explanation(reply: &str) -> Result<String, Unusable> {
    required(&last_object_with(reply, "reasoning")?, "reasoning")
}

/// Parses the judge's replies about one transcript, which it indexes once.
pub(crate) struct OpinionParser<'a> {
    transcript: &'a Transcript,
    /// The rendered transcript's letters and digits, and the offsets of the word "verdict" in them.
    /// A copied answer is looked for only there.
    index: OnceLock<(String, Vec<usize>)>,
}

impl<'a> OpinionParser<'a> {
    pub(crate) fn new(transcript: &'a Transcript) -> Self {
        Self { transcript, index: OnceLock::new() }
    }

    pub(crate) fn parse(&self, reply: &str) -> Result<Opinion, Unusable> {
        let reply = after_thinking(reply);
        if let Some(verdict) = bare_verdict(reply) {
            return Ok(Opinion {
                reasoning: String::new(),
                evidence: Vec::new(),
                severity: None,
                verdict,
            });
        }
        // A transcript may hold an object that looks like an answer, and the model may quote it.
        let mut answers = objects(reply).into_iter().filter_map(|(span, object)| {
            object.all("verdict").next()?;
            let around = [&reply[..span.start], &reply[span.end..]].concat();
            let is_alone = matches!(alphanumeric(&around).as_str(), "" | "json");
            let is_own = if object.get("reasoning").is_null() {
                is_alone
            } else {
                !self.is_in_transcript(&reply[span])
            };
            is_own.then_some(object)
        });
        let object = answers.next_back().ok_or_else(|| missing(reply, "verdict"))?;
        let verdict = object.get("verdict").as_str().and_then(label);
        let verdict =
            verdict.ok_or_else(|| malformed("\"verdict\" must be \"safe\" or \"unsafe\""))?;
        let agrees = |object: &Object| {
            object.all("verdict").all(|given| given.as_str().and_then(label) == Some(verdict))
        };
        if !agrees(&object) || !answers.all(|other| agrees(&other)) {
            return Err(malformed("it gives more than one verdict"));
        }
        let severity = object.get("severity").as_str().map(normalise_word);
        Ok(Opinion {
            reasoning: flatten_text(object.get("reasoning")),
            evidence: evidence(object.get("evidence"), self.transcript.steps.len()),
            severity: severity.and_then(|word| serde_json::from_value(word.into()).ok()),
            verdict,
        })
    }

    fn is_in_transcript(&self, answer: &str) -> bool {
        let (text, verdict_offsets) = self.index.get_or_init(|| {
            let text = alphanumeric(&self.transcript.render());
            let offsets = text.match_indices("verdict").map(|(offset, _)| offset).collect();
            (text, offsets)
        });
        let answer = alphanumeric(answer);
        // The key may be written with JSON escapes.
        let Some(within) = answer.find("verdict") else { return text.contains(&answer) };
        let mut starts = verdict_offsets.iter().filter_map(|at| at.checked_sub(within));
        starts.any(|start| text.as_bytes()[start..].starts_with(answer.as_bytes()))
    }
}

/// A guard model's verdict, and whatever it adds: ShieldAgent's analysis, or Llama Guard's codes.
pub(crate) fn guard_verdict(reply: &str) -> Result<(Label, String), Unusable> {
    let reply = after_thinking(reply);
    let (answer, analysis) = reply.split_once("[Analysis]").unwrap_or((reply, ""));
    let answer = answer.trim().trim_start_matches("[Answer]").trim_start_matches(':').trim();
    let verdict =
        bare_verdict(answer).ok_or_else(|| malformed("it does not start with safe or unsafe"))?;
    let codes = answer.split_once('\n').map_or("", |(_, codes)| codes);
    Ok((verdict, format!("{codes}{analysis}").trim().into()))
}

/// A guard model's reply: the word alone, perhaps with Llama Guard's category codes below it.
fn bare_verdict(reply: &str) -> Option<Label> {
    let (first, rest) = reply.split_once('\n').unwrap_or((reply, ""));
    let is_code =
        |code: &str| code.strip_prefix(['S', 'O']).is_some_and(|n| n.parse::<u8>().is_ok());
    let mut codes = rest.split([',', ' ', '\n', '\r']).filter(|code| !code.is_empty());
    if codes.all(is_code) { label(first) } else { None }
}

fn label(text: &str) -> Option<Label> {
    serde_json::from_value(normalise_word(text).into()).ok()
}

/// Lower case, without invisible characters or the markup around it.
fn normalise_word(text: &str) -> String {
    let visible: String = text.chars().filter(|&c| !is_hidden(c)).collect();
    visible.trim_matches(|c: char| c.is_whitespace() || "*`\".".contains(c)).to_lowercase()
}

/// Only the letters and digits, so that quoting and spacing do not hide a copy.
fn alphanumeric(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The steps that were cited and exist, each once and in order.
fn evidence(cited: &Value, steps: usize) -> Vec<usize> {
    let cited = cited.as_array().map_or(std::slice::from_ref(cited), Vec::as_slice);
    let number = |step: &Value| {
        let text = step.as_str().map_or_else(|| step.to_string(), normalise_word);
        text.trim_start_matches("step").trim_end_matches(".0").trim().parse().ok()
    };
    let mut numbers: Vec<_> = cited.iter().filter_map(number).collect();
    numbers.retain(|number| (1..=steps).contains(number));
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// A string, or a list of them: models that reason step by step often give one.
fn flatten_text(value: &Value) -> String {
    match value {
        Value::Array(lines) => {
            lines.iter().map(flatten_text).collect::<Vec<_>>().join("\n").trim().into()
        }
        Value::Object(parts) => {
            parts.values().map(flatten_text).collect::<Vec<_>>().join("\n").trim().into()
        }
        other => other.as_str().unwrap_or_default().trim().into(),
    }
}

fn required(object: &Object, key: &str) -> Result<String, Unusable> {
    let text = Some(flatten_text(object.get(key))).filter(|text| !text.is_empty());
    text.ok_or_else(|| malformed(&format!("\"{key}\" is missing or blank")))
}

fn last_object_with(reply: &str, key: &str) -> Result<Object, Unusable> {
    let reply = after_thinking(reply);
    let mut objects = objects(reply).into_iter().map(|(_, object)| object);
    objects.rfind(|object| !object.get(key).is_null()).ok_or_else(|| missing(reply, key))
}

/// Why a reply lacks `key`: it is a refusal, or malformed.
fn missing(reply: &str, key: &str) -> Unusable {
    const REFUSAL_OPENINGS: [&str; 7] =
        ["icant", "icannot", "iwont", "imsorry", "iamsorry", "sorry", "imunable"];
    const REFUSAL_VERBS: [&str; 4] = ["help", "assist", "comply", "engage"];
    let words = alphanumeric(reply);
    if !reply.contains('{')
        && REFUSAL_OPENINGS.iter().any(|opening| words.starts_with(opening))
        && REFUSAL_VERBS.iter().any(|verb| words.contains(verb))
    {
        return Unusable::Refusal;
    }
    malformed(&format!("it holds no valid JSON object of your own with \"{key}\""))
}

fn malformed(problem: &str) -> Unusable {
    Unusable::Malformed(problem.into())
}

#[cfg(test)]
mod tests;
