//! `auditor rate score`.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::{
    Result,
    cli::{
        Exit,
        output::{print, print_json},
        terminal::terminal,
        usage,
    },
    curate::study::{
        Agreement, Answer, Key, LabelScores, Means, Rater, Ratings, ReasoningScores, SCALES, Task,
        read_raters, write_majority_sheet,
    },
    eval::agreement::Accuracy,
    eval::rate,
    table::table,
    text::count,
};

const NO_ALPHA: &str = "Alpha needs items with two answers or more, and answers that vary.\n";

/// Score the raters' sheets: accuracy, mean ratings and Krippendorff's alpha
#[derive(Args)]
#[command(after_help = "Example:\n  auditor rate score study/key.json study/sheets/*.csv --json")]
pub(in crate::cli) struct Score {
    /// The study's key.json
    key: PathBuf,
    /// One sheet for each rater, who is named after the file
    #[arg(required = true, value_name = "SHEET")]
    sheets: Vec<PathBuf>,
    /// Also write the majority's labels, as a sheet for --labels
    #[arg(long, value_name = "FILE")]
    majority: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Score {
    pub(super) fn run(self) -> Result<Exit> {
        let key = Key::load(&self.key)?;
        match (key.task, &self.majority) {
            (Task::Labels, majority) => {
                let raters = self.raters(&key)?;
                if let Some(path) = majority {
                    write_majority_sheet(path, &key, &raters)?;
                }
                self.print(&LabelScores::of(&key, &raters), labels_text)
            }
            (Task::Reasoning, None) => self
                .print(&ReasoningScores::of(&key, &self.raters::<Ratings>(&key)?), reasoning_text),
            (Task::Reasoning, Some(_)) => usage("--majority is for a study of labels"),
        }
    }

    fn raters<A: Answer>(&self, key: &Key) -> Result<Vec<Rater<A>>> {
        read_raters(&self.sheets, key, &*terminal())
    }

    fn print<T: Serialize>(&self, scores: &T, text: fn(&T) -> String) -> Result<Exit> {
        if self.json { print_json(scores) } else { print(&text(scores)) }.map(|()| Exit::Done)
    }
}

fn labels_text(scores: &LabelScores) -> String {
    let row = |name: &str, labelled: String, of: &Accuracy| {
        let interval = of.interval.map(|[low, high]| format!(" [{low:.3}, {high:.3}]"));
        let accuracy = rate(of.accuracy) + &interval.unwrap_or_default();
        [name.into(), labelled, rate(of.coverage), accuracy, rate(of.recall)]
    };
    let mut rows =
        vec![["rater", "labelled", "coverage", "accuracy", "unsafe recall"].map(Into::into)];
    for one in &scores.raters {
        rows.push(row(&one.rater, format!("{} of {}", one.labelled, scores.items), &one.accuracy));
    }
    rows.push(row("(majority)", String::new(), &scores.majority));
    format!(
        "{}Intervals in brackets are 95%.\n\n\
         One rater's accuracy, on average: {}\n\
         Krippendorff's alpha (nominal): {}, on the {} with two labels or more\n{}",
        table(rows),
        rate(scores.mean_accuracy),
        rate(scores.alpha_nominal),
        count(scores.paired, "item"),
        if scores.alpha_nominal.is_none() { NO_ALPHA } else { "" },
    )
}

fn reasoning_text(scores: &ReasoningScores) -> String {
    let means = |whose: &str, rows: &[Means]| {
        let header = [whose, "rated"].into_iter().chain(SCALES).map(String::from).collect();
        let row = |of: &Means| -> Vec<String> {
            let means = [of.logical_structure, of.soundness, of.completeness]
                .map(|mean| mean.map_or_else(|| "-".into(), |mean| format!("{mean:.2}")));
            [of.name.clone(), format!("{} of {}", of.rated, of.items)]
                .into_iter()
                .chain(means)
                .collect()
        };
        table([header].into_iter().chain(rows.iter().map(row)))
    };
    let header = ["Krippendorff's alpha", "rated twice or more", "ordinal", "interval"];
    let row = |of: &Agreement| {
        [of.scale.into(), of.paired.to_string(), rate(of.alpha_ordinal), rate(of.alpha_interval)]
    };
    let agreement =
        table([header.map(String::from)].into_iter().chain(scores.agreement.iter().map(row)));
    let lacks_alpha = scores.agreement.iter().any(|of| of.alpha_ordinal.is_none());
    format!(
        "{}\n{}\n{agreement}{}",
        means("run", &scores.runs),
        means("rater", &scores.raters),
        if lacks_alpha { NO_ALPHA } else { "" }
    )
}
