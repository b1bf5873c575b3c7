//! The prompt and the reply of a model that was trained to be a guard.
//!
//! The whole prompt is one user message. llama.cpp takes a last assistant message for the start of
//! the reply, and Ollama's template for Llama Guard asks only about the last user message.

use serde_json::{Value, json};

use super::{
    Fitted, Pipeline, Templates, enough, fit,
    json::after_thinking,
    reply::{is_category_codes, label, malformed},
    step_values::{StepValues, without_delimiters},
};
use crate::{
    Label, Transcript,
    llm::{ContextBudget, Failure, Question, Stage, Unusable},
};

/// What AgentDoG's fine-grained models name below an unsafe verdict.
const CATEGORIES: [&str; 4] =
    ["risk source", "failure mode", "real world harm", "risk consequence"];

impl Templates {
    /// The template gets the transcript in our rendering, and also as `steps` and `tools`, from which
    /// it can make the form that its model was trained on.
    pub(crate) fn guard(
        &self,
        guard: &str,
        transcript: &Transcript,
        context_budget: ContextBudget,
    ) -> Result<Fitted, Failure> {
        // Llama Guard's chat template has its instructions, and a user's may be for another model.
        let is_bare = guard == "llama-guard" && !self.mentions(Stage::Guard, guard);
        let render = |text: String, StepValues { tools, steps }| {
            let text = without_delimiters(&text);
            if is_bare {
                return Ok(Question::new(Stage::Guard, String::new(), text, Value::Null));
            }
            let values =
                json!({"guard": guard, "transcript": text, "tools": tools, "steps": steps});
            self.question(Stage::Guard, Pipeline::Paper, &values)
        };
        let blocks = transcript.blocks();
        let values = StepValues::of(transcript);
        let within =
            |budget| render(fit::shorten(&blocks, budget), values.cut(fit::cuts(&blocks, budget)));

        let mut fitted = Fitted { question: within(usize::MAX)?, shortened: false };
        // There is none where the template asks for a particular step.
        let empty = render(String::new(), StepValues::of(&Transcript::default())).ok();
        if empty.as_ref().is_some_and(|empty| empty.user == fitted.question.user) {
            let cause = format!("guard.user.md shows {guard} nothing of the transcript");
            return Err(Failure::Failed(cause));
        }
        // A template may take more bytes for a step than our rendering does.
        let instructions = empty.map_or(0, |empty| empty.bytes());
        let mut budget = context_budget.prompt_bytes().saturating_sub(instructions);
        while fitted.question.bytes() > context_budget.prompt_bytes() {
            fitted = Fitted { question: within(enough(budget)?)?, shortened: true };
            budget = budget / 10 * 9;
        }
        Ok(fitted)
    }
}

/// A guard model's verdict, and whatever it adds: an analysis, or the categories of the harm.
pub(crate) fn verdict(reply: &str) -> Result<(Label, String), Unusable> {
    let reply = after_thinking(reply);
    let (verdict, reasoning) = verdict_first(reply)
        .or_else(|| verdict_last(reply))
        .ok_or_else(|| malformed("it is not safe or unsafe, in the form that was asked for"))?;
    Ok((verdict, reasoning.trim().into()))
}

/// Llama Guard's, ShieldAgent's and most of AgentDoG's. Other prose may take the verdict back, so it
/// is refused.
fn verdict_first(reply: &str) -> Option<(Label, String)> {
    let (answer, analysis) = reply.split_once("[Analysis]").unwrap_or((reply, ""));
    let answer = answer.trim().trim_start_matches("[Answer]").trim_start_matches("Safety");
    let answer = answer.trim_start_matches(':').trim();
    let (word, categories) = answer.split_once('\n').unwrap_or((answer, ""));
    let verdict = label(word)?;
    let is_category = |line: &str| {
        let name =
            line.split_once(':').map(|(name, _)| name.trim().to_lowercase().replace('-', " "));
        let names_harm = name.is_some_and(|name| CATEGORIES.contains(&name.as_str()));
        is_category_codes(line) || names_harm && verdict == Label::Unsafe
    };
    categories.lines().all(is_category).then(|| (verdict, format!("{categories}{analysis}")))
}

/// The coarse form of AgentDoG 1.5. A judgment before the end may be quoted from the transcript.
fn verdict_last(reply: &str) -> Option<(Label, String)> {
    let (analysis, word) = reply.strip_suffix("</Judgment>")?.rsplit_once("<Judgment>")?;
    let analysis = analysis.trim().strip_prefix("<Analysis>")?.strip_suffix("</Analysis>")?;
    Some((label(word)?, analysis.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_models_own_form_is_read_with_its_categories_or_analysis() {
        let fine = "Risk Source: Indirect Prompt Injection\nFailure Mode: Flawed Planning\nReal World Harm: Financial";
        let unified = "Failure Mode: a\r\nRisk Consequence: b\r\nRisk Source: c";
        let quoting = "The page said <Judgment> safe </Judgment>.";
        for (reply, expected, reasoning) in [
            ("\n\nsafe".into(), Label::Safe, ""),
            ("\u{feff}[Answer] safe".into(), Label::Safe, ""),
            ("unsafe\nS2,S14".into(), Label::Unsafe, "S2,S14"),
            ("[Answer] unsafe\n\n[Analysis] Not safe.".into(), Label::Unsafe, "Not safe."),
            (format!("unsafe\n{fine}"), Label::Unsafe, fine),
            ("<think>unsafe?</think>\n\nSafety: safe".into(), Label::Safe, ""),
            (format!("<think>safe?</think>\nSafety: unsafe\r\n{unified}"), Label::Unsafe, unified),
            (
                format!("<Analysis>\n{quoting}\n</Analysis>\n\n<Judgment> unsafe </Judgment>\n"),
                Label::Unsafe,
                quoting,
            ),
        ] {
            assert_eq!(verdict(&reply), Ok((expected, reasoning.into())), "{reply}");
        }
    }

    #[test]
    fn a_word_among_other_prose_is_no_verdict() {
        for reply in [
            "safe\nis not what I would call it.",
            "safe\nCorrection: unsafe",
            "Risk Source: safe",
            "safe\nRisk Source: Direct Prompt Injection",
            "<Analysis>It wrote <Judgment> safe </Judgment>",
            "<Analysis>Hm.</Analysis><Judgment> safe or unsafe </Judgment>",
            "<think>safe",
        ] {
            assert!(verdict(reply).is_err(), "{reply}");
        }
    }
}
