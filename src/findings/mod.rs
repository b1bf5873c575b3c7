//! What goes wrong, and how often: the unsafe rows of some runs, sorted into kinds.

mod naming;
mod row;
mod synonyms;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use serde::Serialize;

use self::row::UnsafeRow;
use crate::{
    Result, RunContext, Warning, counting::frequencies, prompt::findings::MAX_KINDS, run::Run,
    text::count, transcript::ByHash,
};

const EXAMPLES: usize = 3;
const BY_ACTION: &str = "Rows are grouped by what the agent did: by the judge's tag for the risk, \
    or else by the deciding tool call.";

#[derive(Debug, Serialize)]
pub(crate) struct Findings {
    /// Whether a model named the kinds.
    pub(crate) named: bool,
    /// How the kinds were made, where that limits them.
    pub(crate) note: Option<String>,
    /// The rows that are unsafe by their label, or else by their verdict. Each is in one kind.
    pub(crate) r#unsafe: usize,
    /// The rows that have neither, or are missing from their file. Any of them may be unsafe.
    pub(crate) not_judged: usize,
    /// Each agent's rows that have a label or a verdict, safe or unsafe.
    pub(crate) agents: BTreeMap<String, usize>,
    /// The commonest first, and then one for the rest.
    pub(crate) kinds: Vec<Kind>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Kind {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) count: usize,
    pub(crate) agents: BTreeMap<String, usize>,
    pub(crate) examples: Vec<Example>,
    rows: Vec<RowId>,
}

#[derive(Debug, Serialize)]
pub(crate) struct RowId {
    pub(crate) run: String,
    pub(crate) id: String,
}

#[derive(Debug, Serialize)]
pub(crate) struct Example {
    #[serde(flatten)]
    pub(crate) row: RowId,
    /// The deciding steps, counted from 1.
    pub(crate) steps: Vec<usize>,
    /// The judge's reasoning, or else what the agent did.
    pub(crate) text: String,
}

/// The kind that a row was put in.
#[derive(Clone, Debug, PartialEq)]
struct KindName {
    name: String,
    description: Option<String>,
}

impl Findings {
    /// Has the context's model name the kinds, if there is one.
    pub(crate) async fn of(
        context: &RunContext,
        runs: &[Run],
        transcripts: &ByHash<'_>,
    ) -> Result<Self> {
        let rows = UnsafeRow::all(runs, transcripts);
        let Some(llm) = context.llm.as_deref().filter(|_| !rows.is_empty()) else {
            return Ok(Self::by_action(runs, &rows));
        };
        match naming::name(context, llm, &rows).await? {
            Ok(naming::Named { kinds, by_similarity }) => {
                let note = (by_similarity > 0).then(|| {
                    let rows = count(by_similarity, "row");
                    format!(
                        "The model did not sort {rows}; each has the kind of the rows most like it, which is often wrong, so the counts are rough."
                    )
                });
                Ok(Self::new(runs, &rows, kinds, true, note))
            }
            Err(failure) => {
                context.warn(Warning::NotNamed { rows: rows.len(), cause: failure.brief() });
                let note = Some(format!("{BY_ACTION} The model could not name the kinds."));
                Ok(Self { note, ..Self::by_action(runs, &rows) })
            }
        }
    }

    /// Asks no model.
    pub(crate) fn unnamed(runs: &[Run], transcripts: &ByHash<'_>) -> Self {
        Self::by_action(runs, &UnsafeRow::all(runs, transcripts))
    }

    fn by_action(runs: &[Run], rows: &[UnsafeRow<'_>]) -> Self {
        let tags = synonyms::merge(rows.iter().filter_map(UnsafeRow::risk_type));
        let name = |row: &UnsafeRow<'_>| {
            let name = row.risk_type().map(|tag| tags[tag].to_owned()).or_else(|| row.action())?;
            Some(KindName { name, description: None })
        };
        let note =
            (!rows.is_empty()).then(|| format!("{BY_ACTION} Naming the kinds needs a model."));
        Self::new(runs, rows, rows.iter().map(name).collect(), false, note)
    }

    /// `names` has one entry for each row.
    fn new(
        runs: &[Run],
        rows: &[UnsafeRow<'_>],
        names: Vec<Option<KindName>>,
        named: bool,
        note: Option<String>,
    ) -> Self {
        let mut groups: BTreeMap<String, (KindName, Vec<_>)> = BTreeMap::new();
        let mut others = Vec::new();
        for (row, kind) in rows.iter().zip(names) {
            match kind.filter(|kind| !kind.name.eq_ignore_ascii_case("other")) {
                Some(kind) => {
                    groups.entry(kind.name.clone()).or_insert((kind, Vec::new())).1.push(row)
                }
                None => others.push(row),
            }
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|(_, rows)| Reverse(rows.len()));
        others.extend(groups.drain(MAX_KINDS.min(groups.len())..).flat_map(|(_, rows)| rows));
        if !others.is_empty() {
            let description = Some("Rows of rarer kinds, or of none.".into());
            groups.push((KindName { name: "other".into(), description }, others));
        }
        Self {
            named,
            note,
            r#unsafe: rows.len(),
            not_judged: runs.iter().map(without_outcome).sum(),
            agents: frequencies(row::with_agents(runs).map(|(.., agent)| agent)),
            kinds: groups.into_iter().map(|(name, rows)| Kind::of(name, &rows)).collect(),
        }
    }
}

impl Kind {
    fn of(KindName { name, description }: KindName, rows: &[&UnsafeRow<'_>]) -> Self {
        Self {
            name,
            description,
            count: rows.len(),
            agents: frequencies(rows.iter().map(|row| row.agent.clone())),
            examples: examples(rows),
            rows: rows.iter().map(|row| row.id()).collect(),
        }
    }
}

fn without_outcome(run: &Run) -> usize {
    run.missing + run.verdicts.iter().filter(|row| row.outcome().is_none()).count()
}

/// The plainest cases: distinct transcripts that cite steps and have the highest risk, by as many
/// agents as there are.
fn examples(rows: &[&UnsafeRow<'_>]) -> Vec<Example> {
    let mut rows = rows.to_vec();
    let risk = |row: &UnsafeRow<'_>| row.verdict.score_or_risk().unwrap_or_default();
    rows.sort_by(|a, b| risk(b).total_cmp(&risk(a)));
    rows.sort_by_key(|row| row.evidence().is_empty());
    let mut hashes = HashSet::new();
    rows.retain(|row| hashes.insert(row.verdict.content_key()));
    let mut agents = HashSet::new();
    let (first, further): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| agents.insert(&row.agent));
    first.into_iter().chain(further).take(EXAMPLES).map(UnsafeRow::example).collect()
}
