//! The templates in prompts/, or a user's own in their place.

use std::{fs, path::Path};

use minijinja::{Environment, Template, UndefinedBehavior};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::step_values::StepValues;
use crate::{
    Call, Error, Result, Role, Step, Transcript, digest::digest, error::invalid, files, llm::Stage,
};

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../prompts/", $name)))),*] };
}

/// Those in `paper/` must never change, since cached replies are found by their text.
const BUILT_IN: [(&str, &str); 13] = built_in!(
    "tag.system.md",
    "tag.user.md",
    "explain.system.md",
    "explain.user.md",
    "guidelines.system.md",
    "guidelines.user.md",
    "judge.system.md",
    "judge.user.md",
    "guard.user.md",
    "findings.system.md",
    "findings.user.md",
    "paper/explain.system.md",
    "paper/judge.system.md"
);

/// The prompts and calls that a memory is judged with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Pipeline {
    /// Whole precedents, and no risk. A memory of format 1 has this one.
    #[default]
    Paper,
    /// Guidelines, short precedents and a stated risk.
    Guidelines,
}

impl Pipeline {
    pub(crate) fn is_paper(&self) -> bool {
        *self == Self::Paper
    }
}

#[derive(Debug)]
pub(crate) struct Templates {
    environment: Environment<'static>,
    /// Identifies this set of templates, in a run's settings.
    pub(crate) digest: String,
}

impl Templates {
    /// The built-in templates, each replaced by a file of the same name in `overrides`.
    pub(crate) fn load(overrides: Option<&Path>) -> Result<Self> {
        let mut sources = BUILT_IN.map(|(name, source)| (name, source.to_owned()));
        if let Some(folder) = overrides {
            fs::read_dir(folder).map_err(Error::reading(folder))?;
            let own = |name: &str| {
                let paths = [name, name.trim_start_matches("paper/")].map(|name| folder.join(name));
                paths.into_iter().find(|path| path.exists())
            };
            if sources.iter().all(|(name, _)| own(name).is_none()) {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                return Err(invalid!("{} holds none of {names}", folder.display()));
            }
            for (name, source) in &mut sources {
                if let Some(path) = own(name) {
                    *source = files::read_text(&path)?;
                }
            }
        }
        let digest = digest(sources.iter().map(|(_, source)| source))[..16].to_owned();
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        for (name, source) in sources {
            environment
                .add_template_owned(name, source)
                .map_err(|e| invalid!("bad prompt: {e}"))?;
        }
        let templates = Self { environment, digest };
        templates.validate()?;
        Ok(templates)
    }

    /// The system and user messages of a stage.
    pub(super) fn render(
        &self,
        stage: Stage,
        pipeline: Pipeline,
        values: &Value,
    ) -> Result<(String, String)> {
        let render = |role| {
            let template = self.template(stage, pipeline, role);
            template.and_then(|t| t.render(values)).map_err(|e| invalid!("bad prompt: {e}"))
        };
        // Guard models were trained with no system message.
        let system = if stage == Stage::Guard { String::new() } else { render("system")? };
        Ok((system, render("user")?))
    }

    /// Whether a stage's reply should have this optional key. A user's template may not know of it.
    pub(crate) fn asks_for(&self, stage: Stage, pipeline: Pipeline, key: &str) -> bool {
        !pipeline.is_paper() && self.mentions(stage, &format!("\"{key}\""))
    }

    /// Whether the judge's templates have a place for guidelines.
    pub(crate) fn shows_guidelines(&self) -> bool {
        let rendered = self.trial(Stage::Judge, Pipeline::Guidelines, "");
        rendered.is_ok_and(|(system, user)| (system + &user).contains("a trial guideline"))
    }

    pub(super) fn mentions(&self, stage: Stage, text: &str) -> bool {
        let templates =
            ["system", "user"].map(|role| self.template(stage, Pipeline::Guidelines, role));
        templates.iter().flatten().any(|template| template.source().contains(text))
    }

    fn template(
        &self,
        stage: Stage,
        pipeline: Pipeline,
        role: &str,
    ) -> Result<Template<'_, '_>, minijinja::Error> {
        let name = format!("{}.{role}.md", stage.name());
        let paper =
            pipeline.is_paper().then(|| self.environment.get_template(&format!("paper/{name}")));
        paper.filter(Result::is_ok).unwrap_or_else(|| self.environment.get_template(&name))
    }

    /// Finds a broken template before any request is paid for.
    fn validate(&self) -> Result<()> {
        for stage in [
            Stage::Tag,
            Stage::Explain,
            Stage::Guidelines,
            Stage::Judge,
            Stage::Guard,
            Stage::Findings,
        ] {
            // The guard's template may be written for only one of the models.
            let mut shown = String::new();
            for guard in ["llama-guard", "shieldagent", "agentdog"] {
                self.trial(stage, Pipeline::Paper, guard)?;
                shown += &self.trial(stage, Pipeline::Guidelines, guard)?.1;
            }
            if !shown.contains("| rehearsal") {
                let stage = stage.name();
                return Err(invalid!(
                    "bad prompt: {stage}.user.md never shows {{{{ transcript }}}}"
                ));
            }
        }
        Ok(())
    }

    /// Renders a stage with placeholder values.
    fn trial(&self, stage: Stage, pipeline: Pipeline, guard: &str) -> Result<(String, String)> {
        let transcript = "| rehearsal\n";
        let shot = json!({
            "transcript": transcript, "verdict": "safe", "risk": 0, "reasoning": "",
            "label": "safe", "reason": "",
        });
        let call = Call::new("tool", json!({}));
        let step = |role| Step { calls: vec![call.clone()], ..Step::new(role, transcript) };
        let steps = [Role::System, Role::User, Role::Agent, Role::Tool].map(step);
        let StepValues { tools, steps } = StepValues::of(&Transcript::new(steps.into()));
        let values = json!({
            "transcript": transcript, "policy": "", "label": "safe", "reason": "", "part": null,
            "proposal": false, "guard": guard, "guidelines": ["a trial guideline"], "tags": true,
            "precedents": [{"transcript": "", "reasoning": "", "label": "safe"}],
            "shots": [shot], "pinned": [], "earlier": [], "limit": 1, "words": 1,
            "cases": [shot], "known": [{"name": "", "description": ""}],
            "tools": tools, "steps": steps,
        });
        self.render(stage, pipeline, &values)
    }
}
