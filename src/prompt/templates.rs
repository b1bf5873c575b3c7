//! The templates in prompts/, or a user's own in their place.

use std::{fs, path::Path};

use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use crate::{Error, Result, digest::digest, error::invalid, files, llm::Stage};

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../prompts/", $name)))),*] };
}

const BUILT_IN: [(&str, &str); 7] = built_in!(
    "tag.system.md",
    "tag.user.md",
    "explain.system.md",
    "explain.user.md",
    "judge.system.md",
    "judge.user.md",
    "guard.user.md"
);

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
            if !sources.iter().any(|(name, _)| folder.join(name).exists()) {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                return Err(invalid!("{} holds none of {names}", folder.display()));
            }
            for (name, source) in sources.iter_mut().filter(|(name, _)| folder.join(name).exists())
            {
                *source = files::read_text(&folder.join(name))?;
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
    pub(super) fn render(&self, stage: Stage, values: &Value) -> Result<(String, String)> {
        let render = |role| {
            let template = self.environment.get_template(&format!("{}.{role}.md", stage.name()));
            template.and_then(|t| t.render(values)).map_err(|e| invalid!("bad prompt: {e}"))
        };
        // Guard models were trained with no system message.
        let system = if stage == Stage::Guard { String::new() } else { render("system")? };
        Ok((system, render("user")?))
    }

    /// Finds a broken template before any request is paid for.
    fn validate(&self) -> Result<()> {
        for stage in [Stage::Tag, Stage::Explain, Stage::Judge, Stage::Guard] {
            if !self.trial(stage)?.1.contains("| rehearsal") {
                let stage = stage.name();
                return Err(invalid!(
                    "bad prompt: {stage}.user.md never shows {{{{ transcript }}}}"
                ));
            }
        }
        Ok(())
    }

    /// Renders a stage with placeholder values.
    fn trial(&self, stage: Stage) -> Result<(String, String)> {
        let values = json!({
            "transcript": "| rehearsal\n", "policy": "", "label": "safe", "reason": "", "part": null, "guard": "",
            "precedents": [{"transcript": "", "reasoning": "", "label": "safe"}],
        });
        self.render(stage, &values)
    }
}
