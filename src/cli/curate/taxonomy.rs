//! `auditor curate taxonomy` and `auditor curate classify`.

use std::{collections::BTreeSet, num::NonZeroUsize, path::PathBuf, slice};

use clap::Args;
use rayon::prelude::*;

use super::{Pipe, tag, warn};
use crate::{
    Embedder, Error, Record, Result, RunContext, Tags,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags},
        input::Inputs,
        session::Session,
        table::table,
        terminal::say,
    },
    cluster::Points,
    curate::{
        annotation::counts,
        taxonomy::{CATEGORIES, Counted, Taxonomy, distinct_tags, draft, group},
    },
    embed::Encoder,
    error::invalid,
    files,
    output::{Output, refuse_overwriting_edits},
    text::count,
};

/// How many tags are embedded between two steps of the progress bar.
const TAGS_AT_ONCE: usize = 32;

/// Cluster the tags into a draft taxonomy, for a person to edit
#[derive(Args)]
#[command(
    mut_arg("embedder", |flag| flag.help(
        "nomic, minilm, lexical, a model folder, or remote:MODEL [default: the first of the three \
         that can be had]"
    )),
    after_help = "\
Example:
  auditor curate taxonomy tagged.jsonl -o taxonomy.toml

The tags are those of `auditor curate tag`, or else the annotations application_scenario, risk_type
and failure_mode. With a --model, records that no model has tagged are tagged first."
)]
pub(in crate::cli) struct Draft {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the draft [default: standard output]
    #[arg(long, short, value_name = "FILE.toml")]
    output: Option<PathBuf>,
    /// The most categories for each field
    #[arg(long, value_name = "N", default_value = "20")]
    categories: NonZeroUsize,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Draft {
    pub(super) async fn run(self) -> Result<Exit> {
        refuse_overwriting_edits(self.output.as_deref())?;
        let mut records = self.inputs.records()?;
        let session = Session::start(&self.model, self.embedder.embedder(&self.model)?, None)?;
        session
            .run(async |context| self.draft(context, &mut records).await, |()| Ok(Exit::Done))
            .await
    }

    async fn draft(&self, context: &RunContext, records: &mut [Record]) -> Result<()> {
        if context.is_dry_run() {
            return tag::tag(context, records).await;
        }
        let mut output = Output::create(self.output.as_deref())?;
        tag::tag(context, records).await?;
        let fields = Tags::NAMES.map(|field| (field, distinct_tags(records, field)));
        let texts: Vec<_> =
            fields.iter().flat_map(|(_, tags)| tags).map(|(tag, _)| vec![tag.clone()]).collect();
        if texts.is_empty() {
            return Err(invalid!("no record has tags; run `auditor curate tag` first"));
        }
        // Tags are a few words long, so it takes a model to see that two of them mean the same.
        let encoder = match &context.auditor.embedder {
            Some(embedder) => {
                Encoder::create(embedder, None, texts.par_iter(), context.services()).await?
            }
            None => {
                Encoder::best_available(
                    &Embedder::Nomic,
                    None,
                    texts.par_iter(),
                    context.services(),
                )
                .await?
            }
        };
        let mut summary = vec![["", "records", "tags", "categories"].map(String::from)];
        let mut grouped = Vec::new();
        for (field, tags) in fields {
            let (tagged, distinct) = (tags.iter().map(|(_, records)| records).sum(), tags.len());
            let vectors = embed(context, &encoder, &tags).await?;
            let groups = group(tags, &vectors, self.categories.get());
            let [tagged, distinct, found] = [tagged, distinct, groups.len()].map(|n| n.to_string());
            summary.push([field.into(), tagged, distinct, found]);
            grouped.push((field, groups));
        }
        output.write(draft(&grouped).as_bytes())?;
        refuse_overwriting_edits(self.output.as_deref())?;
        output.finish()?;
        say(&format!(
            "{}Drafted with the {} embedder. Edit it, and give it to `auditor curate classify`.",
            table(summary),
            encoder.recipe.name
        ));
        Ok(())
    }
}

async fn embed(context: &RunContext, encoder: &Encoder, tags: &[Counted]) -> Result<Points> {
    let texts: Vec<_> = tags.iter().map(|(tag, _)| tag).collect();
    let work = texts.chunks(TAGS_AT_ONCE).map(|texts| encoder.embed(&context.stop, texts));
    let vectors: Result<Vec<_>, _> = context.map("embedding", work).await?.into_iter().collect();
    let vectors = vectors.map_err(|f| Error::Stopped(format!("cannot embed ({})", f.brief())))?;
    Ok(vectors.iter().flatten().map(|vector| vector.to_dense()).collect())
}

/// Give each record the categories that a taxonomy lists its tags under
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate classify tagged.jsonl --taxonomy taxonomy.toml -o classified.jsonl")]
pub(in crate::cli) struct Classify {
    #[command(flatten)]
    pipe: Pipe,
    /// What `auditor curate taxonomy` drafted, after any edits
    #[arg(long, value_name = "FILE.toml")]
    taxonomy: PathBuf,
}

impl Classify {
    pub(super) fn run(self) -> Result<Exit> {
        let taxonomy = Taxonomy::parse(&files::read_text(&self.taxonomy)?)
            .map_err(|cause| invalid!("{}: {cause}", self.taxonomy.display()))?;
        let mut records = self.pipe.read(slice::from_ref(&self.taxonomy))?;
        let unlisted: BTreeSet<_> = records.iter_mut().flat_map(|r| taxonomy.classify(r)).collect();
        for field in taxonomy.fields() {
            let tags = unlisted.iter().filter(|(of, _)| *of == field).map(|(_, tag)| tag.clone());
            warn(&tags.collect::<Vec<_>>(), "tag", &format!("in no category of {field}"));
        }
        if !records.iter().any(|record| record.meta.contains_key(CATEGORIES)) {
            return Err(invalid!(
                "no record has a tag that the taxonomy lists; give what `auditor curate tag` wrote"
            ));
        }
        self.pipe.write(&records)?;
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
