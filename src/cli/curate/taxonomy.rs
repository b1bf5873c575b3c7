//! `auditor curate taxonomy` and `auditor curate classify`.

use std::{num::NonZeroUsize, path::PathBuf, slice};

use clap::Args;

use super::{RecordFlags, warn};
use crate::{
    Result, RunContext,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags},
        input::Inputs,
        session::Session,
        terminal::say,
    },
    curate::{
        annotation::counts,
        destination::Destination,
        draft::Draft,
        taxonomy::{self, CATEGORIES, require_categories},
    },
    output::refuse_overwriting_edits,
    table::table,
    text::count,
};

/// Cluster the tags into a draft taxonomy, for a person to edit
#[derive(Args)]
#[command(
    mut_arg("embedder", |flag| flag.help(
        "nomic, minilm, lexical, a model folder, or remote:MODEL [default: the first of the three \
         that is available]"
    )),
    after_help = "\
Example:
  auditor curate taxonomy tagged.jsonl -o taxonomy.toml

The tags are those of `auditor curate tag`, or else the annotations application_scenario, risk_type
and failure_mode. With a --model, records that no model has tagged are tagged first."
)]
pub(in crate::cli) struct Taxonomy {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the draft [default: standard output]
    #[arg(long, short, value_name = "FILE.toml")]
    output: Option<PathBuf>,
    /// The maximum number of categories for each field
    #[arg(long, value_name = "N", default_value = "20")]
    categories: NonZeroUsize,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Taxonomy {
    pub(super) async fn run(self) -> Result<Exit> {
        refuse_overwriting_edits(self.output.as_deref())?;
        let mut records = self.inputs.records()?;
        let work = async |context: &RunContext| {
            let destination = Destination::open_early(context, self.output.as_deref())?;
            Ok((destination, Draft::build(context, &mut records, self.categories.get()).await?))
        };
        let present = |(destination, draft): (Destination<'_>, Draft)| {
            destination.write_new(draft.to_toml().as_bytes())?;
            say(&summary(&draft));
            Ok(Exit::Done)
        };
        let embedder = self.embedder.embedder(&self.model)?;
        Session::start(&self.model, embedder, None)?.run(work, present).await
    }
}

fn summary(draft: &Draft) -> String {
    let mut rows = vec![["", "records", "tags", "categories"].map(String::from)];
    for (field, categories) in &draft.fields {
        let tags = categories.iter().flatten();
        let records = tags.clone().map(|(_, records)| records).sum();
        let [records, tags, categories] =
            [records, tags.count(), categories.len()].map(|n| n.to_string());
        rows.push([(*field).into(), records, tags, categories]);
    }
    format!(
        "{}Drafted with the {} embedder. Edit it, and give it to `auditor curate classify`.",
        table(rows),
        draft.embedder
    )
}

/// Give each record the categories that a taxonomy lists its tags under
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate classify tagged.jsonl --taxonomy taxonomy.toml -o classified.jsonl")]
pub(in crate::cli) struct Classify {
    #[command(flatten)]
    io: RecordFlags,
    /// The file from `auditor curate taxonomy`, after any edits
    #[arg(long, value_name = "FILE.toml")]
    taxonomy: PathBuf,
}

impl Classify {
    pub(super) fn run(self) -> Result<Exit> {
        let taxonomy = taxonomy::Taxonomy::load(&self.taxonomy)?;
        let mut records = self.io.read(slice::from_ref(&self.taxonomy))?;
        for (field, unlisted) in taxonomy.classify_all(&mut records) {
            warn(&unlisted, "tag", &format!("in no category of {field}"));
        }
        require_categories(&records)?;
        self.io.write(&records)?;
        say(&format!("classified {}", count(records.len(), "record")));
        let row = |field| {
            let field = format!("{CATEGORIES}.{field}");
            let counts = counts(&records, &field);
            let without = records.len() - counts.values().sum::<usize>();
            [field, counts.len().to_string(), without.to_string()]
        };
        let header = ["", "categories", "records with none"].map(String::from);
        say(table([header].into_iter().chain(taxonomy.fields().map(row))).trim_end());
        Ok(Exit::Done)
    }
}
