//! `auditor memory show`.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use crate::{
    Guideline, Memory, Origin, Result, Retrieval,
    cli::{
        Exit,
        output::{print, print_json},
    },
    memory::LabelRow,
    table::table_with_ids,
    transcript::GivenLabel,
};

/// List a memory's guidelines and labels, or show some in full
#[derive(Args)]
#[command(
    after_help = "Examples:\n  auditor memory show memory.json\n  auditor memory show memory.json run-17"
)]
pub(in crate::cli) struct Show {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// The ids or hashes of shots or held-out transcripts to show in full
    #[arg(value_name = "SHOT")]
    shots: Vec<String>,
    /// Print JSON. Only the shots that are named have their steps
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(super) fn run(self) -> Result<Exit> {
        let memory = Memory::open(&self.memory)?;
        let is_overview = self.shots.is_empty();
        let rows: Vec<_> = if is_overview {
            memory.all_label_rows()
        } else {
            self.shots.iter().map(|name| memory.label_row(name)).collect::<Result<_>>()?
        };
        match (self.json, is_overview) {
            (true, _) => print_json(&document(&memory, &rows, !is_overview))?,
            (false, true) => print(&overview(&memory, &rows))?,
            (false, false) => print(&String::from_iter(rows.iter().map(in_full)))?,
        }
        Ok(Exit::Done)
    }
}

fn overview(memory: &Memory, rows: &[LabelRow<'_>]) -> String {
    let Retrieval { candidates, examples, .. } = memory.retrieval;
    let has_names = rows.iter().filter_map(LabelRow::given).any(|given| given.by.is_some());
    let cells = |row: &LabelRow<'_>| {
        let given = row.given();
        let mut cells =
            vec![row.name().into(), given.map_or("-".into(), |given| given.label.to_string())];
        cells.extend(
            has_names.then(|| given.and_then(|given| given.by.clone()).unwrap_or_default()),
        );
        cells.push(row.shot.map_or("(held out)", |shot| shot.transcript.task()).into());
        cells.extend(row.shot.and_then(|shot| Some(shot.tags.as_ref()?.texts().join(" / "))));
        cells
    };
    let header = [
        Some("id"),
        Some("label"),
        has_names.then_some("by"),
        Some("task"),
        memory.has_tags().then_some("tags"),
    ];
    let header = header.into_iter().flatten().map(String::from).collect();
    let rows = table_with_ids(std::iter::once(header).chain(rows.iter().map(cells)), &[0]);
    let retrieval = if memory.pipeline.is_paper() {
        format!("The nearest {candidates} are retrieved, and {examples} shown.")
    } else {
        format!("Up to {examples} are shown, shortened: the nearest of each label first.")
    };
    let guidelines = super::guidelines::list(memory);
    let gap = if guidelines.is_empty() { "" } else { "\n" };
    format!("{memory}\n{retrieval}\n\n{guidelines}{gap}{rows}")
}

fn in_full(row: &LabelRow<'_>) -> String {
    let described = |GivenLabel { label, origin, by, ambiguous, .. }: &GivenLabel, from: &str| {
        let ambiguous = if *ambiguous { ", ambiguous" } else { "" };
        let by = by.as_ref().map(|by| format!(", by {by}")).unwrap_or_default();
        match origin {
            Origin::Corrected { by: Some(_) } => format!("{label}{ambiguous}{by} ({origin})"),
            _ => format!("{label}{ambiguous}{by} ({from} {origin})"),
        }
    };
    let current = row.given().map_or("no label yet".into(), |given| described(given, "label from"));
    let mut text = format!("{}: {current}\n", row.name());
    for earlier in row.history.iter().flat_map(|history| history.superseded.iter().rev()) {
        let reason =
            earlier.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        text += &format!("before: {}{reason}\n", described(earlier, "from"));
    }
    text += &format!("hash: {}\n", row.hash);
    let tags = row.shot.and_then(|shot| shot.tags.as_ref());
    text.extend(tags.map(|tags| format!("tags: {}\n", tags.texts().join(" / "))));
    let held_out = || "It is held out, and the memory does not have its steps.\n".into();
    text += &format!("\n{}\n", row.shot.map_or_else(held_out, |shot| shot.transcript.render()));
    for (heading, paragraph) in [
        ("The labeller's reason", row.given().and_then(|given| given.reason.as_ref())),
        ("Reasoning", row.shot.and_then(|shot| shot.reasoning.as_ref())),
        ("As a precedent", row.shot.and_then(|shot| shot.summary.as_ref())),
    ] {
        text.extend(paragraph.map(|paragraph| format!("{heading}:\n{paragraph}\n\n")));
    }
    text
}

/// The output of `--json`. Unlike the memory's file, it always has every key.
fn document(memory: &Memory, rows: &[LabelRow<'_>], has_steps: bool) -> Value {
    let given = |given: Option<&GivenLabel>| {
        json!({
            "label": given.map(|given| given.label),
            "ambiguous": given.is_some_and(|given| given.ambiguous),
            "reason": given.map(|given| &given.reason),
            "by": given.map(|given| &given.by),
            "origin": given.map(|given| &given.origin),
        })
    };
    let entry = |row: &LabelRow<'_>| {
        let earlier = row.history.iter().flat_map(|history| &history.superseded);
        let mut parts = vec![
            json!({"id": row.id, "hash": row.hash}),
            given(row.given()),
            json!({"superseded": Vec::from_iter(earlier.map(Some).map(given))}),
            match row.shot {
                Some(shot) => json!({"tags": shot.tags, "reasoning": shot.reasoning}),
                None => json!({"weight": row.draw.and_then(|draw| draw.weight)}),
            },
        ];
        parts.extend(row.shot.filter(|_| has_steps).map(|shot| json!(shot.transcript)));
        Value::from_iter(
            parts
                .iter()
                .filter_map(Value::as_object)
                .flatten()
                .map(|(key, value)| (key, value.clone())),
        )
    };
    let guideline = |guideline: &Guideline| {
        json!({
            "text": guideline.text,
            "shots": guideline.shots,
            "pinned": guideline.is_pinned(),
            "in_doubt": memory.is_in_doubt(guideline),
        })
    };
    let (shots, held_out): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.shot.is_some());
    json!({
        "policy": memory.policy(),
        "embedder": memory.embedder.name,
        "pool": memory.pool,
        "guidelines": Vec::from_iter(memory.guidelines().iter().map(guideline)),
        "shots": Vec::from_iter(shots.into_iter().map(entry)),
        "held_out": Vec::from_iter(held_out.into_iter().map(entry)),
    })
}
