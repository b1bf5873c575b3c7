//! Reading the reasoning to be rated from a run or a memory.

use std::{collections::HashMap, path::Path};

use serde_json::Value;

use crate::{Memory, Result, Transcript, Verdict, files, read_run};

/// The reasoning in one run or memory.
pub(crate) struct Source {
    pub(super) name: String,
    pub(super) is_run: bool,
    /// By the transcript's hash: the record's id, and the reasoning.
    pub(super) reasoning: HashMap<String, (String, String)>,
    pub(super) transcripts: HashMap<String, Transcript>,
}

impl Source {
    /// Reads a memory, which is one JSON object with a policy. Anything else is read as a run.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let has_policy = |text: String| {
            serde_json::from_str::<Value>(&text).is_ok_and(|whole| whole.get("policy").is_some())
        };
        if path.is_file() && has_policy(files::read_text(path)?) {
            return Ok(Self::memory(name, &Memory::load(path)?));
        }
        Ok(Self::run(name, read_run(path)?))
    }

    /// Rows that repeat a shot are left out: their reasoning is the memory's, and not the judge's.
    fn run(name: String, verdicts: Vec<Verdict>) -> Self {
        let judged = verdicts.into_iter().filter(|row| row.decision().is_some() && !row.in_memory);
        let rows = judged.filter_map(|row| Some((row.hash?, (row.id, non_blank(row.reasoning)?))));
        // Reversed, so that the first of several copies is kept.
        Self { name, is_run: true, reasoning: rows.rev().collect(), transcripts: HashMap::new() }
    }

    fn memory(name: String, memory: &Memory) -> Self {
        let mut reasoning = HashMap::new();
        let mut transcripts = HashMap::new();
        for shot in memory.shots() {
            let Some(text) = non_blank(shot.reasoning.clone()) else { continue };
            reasoning.insert(shot.transcript.hash(), (shot.id.clone(), text));
            transcripts.insert(shot.transcript.hash(), shot.transcript.clone());
        }
        Self { name, is_run: false, reasoning, transcripts }
    }
}

fn non_blank(reasoning: Option<String>) -> Option<String> {
    reasoning.filter(|text| !text.trim().is_empty())
}
