//! What a caller should know about work that went on: fallbacks, skipped files and doubtful labels.

use std::{fmt, path::PathBuf};

use crate::{
    Label, Unreadable,
    text::{count, excerpt},
};

const FRESH_LABELS: &str = "the verdicts may be far off; label a fresh sample, which \
    `auditor memory pick` can draw from this run as a holdout";

/// Something that did not stop the work, but may have changed its result. See
/// [`Progress::warn`](crate::Progress::warn).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Warning {
    /// A file in an input directory is of another kind, such as a run or a memory.
    #[non_exhaustive]
    SkippedFile { path: PathBuf, reason: String },
    /// Files in an input directory were not opened, since no transcript format has their extension.
    #[non_exhaustive]
    UnknownExtensions { paths: Vec<PathBuf> },
    /// A file is not Unicode, and was read in the encoding that fits it best.
    #[non_exhaustive]
    GuessedEncoding { path: PathBuf, encoding: &'static str },
    /// A UTF-8 file has invalid bytes, the first on this line. They were read as U+FFFD.
    #[non_exhaustive]
    InvalidUtf8 { path: PathBuf, line: usize },
    /// A record could not be read. In a run, it gets a failed row.
    Unreadable(Unreadable),
    /// Part of a record is missing or was not understood. Any verdict on it asks for review.
    #[non_exhaustive]
    MayBeIncomplete { source: String, causes: Vec<String> },
    /// This many rows of a run are about transcripts that release 0.1.0 misread.
    #[non_exhaustive]
    MisreadRows { rows: usize },
    /// Labels or reasons that a memory had were replaced. Each text says which, and who said what.
    #[non_exhaustive]
    ReplacedLabels { changes: Vec<String> },
    /// A run file has fewer rows than its settings file says were written.
    #[non_exhaustive]
    MissingRows { run: PathBuf, found: usize, written: usize },
    /// This many rows of a run repeat others.
    #[non_exhaustive]
    RepeatedRows { run: PathBuf, rows: usize },
    /// A poor run went to `written`, so that it would not replace the more complete one in `kept`.
    #[non_exhaustive]
    KeptEarlierRun { kept: PathBuf, written: PathBuf },
    /// This many rows of a run are by agents that the memory's pool lacks, and none has a held-out label.
    #[non_exhaustive]
    UnfamiliarAgents { agents: Vec<String>, rows: usize },
    /// This many of a run's `rows` are unlike the memory's pool, and none has a held-out label.
    #[non_exhaustive]
    UnfamiliarContent { unfamiliar: usize, rows: usize },
    /// A run was judged with another memory than the one given for it, or with an earlier state of it.
    #[non_exhaustive]
    OtherMemory { run: String },
    /// The model could not sort this many unsafe rows into kinds, the first for this cause.
    #[non_exhaustive]
    NotNamed { rows: usize, cause: String },

    /// These hashes or ids in a sheet match no transcript.
    #[non_exhaustive]
    UnmatchedLabels { sheet: String, keys: Vec<String> },
    /// Each of these ids in a sheet labels several different transcripts.
    #[non_exhaustive]
    SharedIds { sheet: String, ids: Vec<String> },
    /// These rows of a sheet have no hash, and an id that the input repeats, such as `37` or `37~2`.
    /// Which transcript has it depends on the order of reading.
    #[non_exhaustive]
    RepeatedIds { sheet: String, ids: Vec<String>, are_used: bool },
    /// A sheet labels the transcripts with these ids as release 0.1.0 misread them. The labels are used.
    #[non_exhaustive]
    MisreadLabels { sheet: String, ids: Vec<String> },
    /// This many labels are `NaN`, and count as blank. `place` is the first.
    #[non_exhaustive]
    NanLabels { labels: usize, place: String },
    /// A run was written with this many held-out labels that the sheets given now do not have.
    #[non_exhaustive]
    HoldoutReplaced { labels: usize },
    /// This many records have a `label` that says neither safe nor unsafe. `id` is the first.
    #[non_exhaustive]
    UnusedLabels { records: usize, id: String, cause: String },
    /// A rater's sheet has no answers, and is left out of the study.
    #[non_exhaustive]
    BlankSheet { path: PathBuf },
    /// More shots were asked for than there are labelled transcripts.
    #[non_exhaustive]
    TooFewLabels { available: usize },
    /// The record `copy` has the content of a shot, and the opposite of its `label`.
    #[non_exhaustive]
    ConflictingCopy { shot: String, label: Label, copy: String },
    /// Every shot has this label.
    #[non_exhaustive]
    OneClass { label: Label },
    /// This many shots are shown to the model without reasoning.
    #[non_exhaustive]
    ShotsWithoutReasoning { shots: usize },
    /// These shots are not shown to the model, since a provider's abuse checks flagged them.
    #[non_exhaustive]
    ShotsWithheld { ids: Vec<String> },
    /// A memory's `review` thresholds could not be fitted to its new shots.
    #[non_exhaustive]
    NotCalibrated { cause: String },
    /// No guidelines could be written or tried. Any that the memory had stay as they were.
    #[non_exhaustive]
    NoGuidelines { cause: String },
    /// This many shots got no blind verdict, the first for this cause. Nothing is learned from them.
    #[non_exhaustive]
    NotJudgedBlind { shots: usize, cause: String },
    /// This many shots got no verdict under a new policy, the first for this cause.
    #[non_exhaustive]
    NotChecked { shots: usize, cause: String },
    /// The file that a memory's policy came from now has another text. The memory's is used.
    #[non_exhaustive]
    PolicyChanged { path: PathBuf },
    /// This many guidelines are not used, since the policy or a shot that each cites has changed.
    #[non_exhaustive]
    GuidelinesInDoubt { guidelines: usize },
    /// The user's own template for the judge has no place for the memory's guidelines.
    GuidelinesNotShown,
    /// Risks were calibrated for this model and other guidelines, or for another model, so rows get no score.
    #[non_exhaustive]
    StaleCalibration { model: String },
    /// A server could not load its changed memory file, and judges by the last good one.
    #[non_exhaustive]
    MemoryNotReloaded { cause: String },
    /// A server could not make a judge of its changed memory.
    #[non_exhaustive]
    NoJudge { cause: String },
    /// A server could not accept a connection, so it closes some that are idle.
    #[non_exhaustive]
    CannotAccept { cause: String },

    /// The default embedder could not be downloaded, and the one named `fallback` is used.
    #[non_exhaustive]
    EmbedderFallback { fallback: String, cause: String },
    /// The hub gave no checksum for this file of a model.
    #[non_exhaustive]
    UnverifiedDownload { file: String },
    /// A remote embedder refused texts as too long, so only their start is embedded. `tokens` is
    /// its limit, where it gave one.
    #[non_exhaustive]
    EmbeddingsShortened { tokens: Option<usize> },
    /// ONNX Runtime was not found, so embedding runs on the CPU.
    #[non_exhaustive]
    NoAccelerator { advice: &'static str },
    /// A model refused a request parameter, and later requests have this change.
    #[non_exhaustive]
    ParameterRefused { model: String, change: String },
    /// The server truncated a prompt to this many tokens, so it is sent again in parts.
    #[non_exhaustive]
    PromptTruncated { tokens: u64 },
    /// This many transcripts were shortened to fit the prompt that tags them.
    #[non_exhaustive]
    ShortenedForTags { transcripts: usize },
    /// A shot was shortened to fit the prompt that explains it.
    #[non_exhaustive]
    ShortenedForExplanation { shot: String },
    /// This many transcripts have no tags, the first for this cause.
    #[non_exhaustive]
    NotTagged { transcripts: usize, cause: String },
    /// This many transcripts got no risk, the first for this cause.
    #[non_exhaustive]
    NoRisk { transcripts: usize, cause: String },
    /// A shot has no reasoning. Its label is still a precedent.
    #[non_exhaustive]
    NotExplained { shot: String, cause: String },
    /// A reply or a vector could not be cached, so it will be paid for again.
    #[non_exhaustive]
    NotCached { cause: String },
    /// This many results of a batch failed and will be requested again, the first on this line.
    #[non_exhaustive]
    FailedBatchResults { results: usize, line: usize, cause: String },
    /// Batch results were imported, and none answered a request of this run.
    UnusedBatchResults,
    /// A benchmark's file differs from the published one.
    #[non_exhaustive]
    ModifiedDataset { path: PathBuf },
    /// A default dataset could not be loaded, so the arms that need it are skipped.
    #[non_exhaustive]
    DatasetUnavailable { cause: String },
}

impl Warning {
    /// Whether the result lacks something that was asked for: a record, its tags, its reasoning,
    /// its kind or its check.
    pub fn is_incomplete(&self) -> bool {
        matches!(
            self,
            Self::Unreadable(_)
                | Self::NotTagged { .. }
                | Self::NotExplained { .. }
                | Self::NotNamed { .. }
                | Self::NotChecked { .. }
        )
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SkippedFile { path, reason } => write!(f, "skipped {}: {reason}", path.display()),
            Self::UnknownExtensions { paths } => {
                let names = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
                let files = count(paths.len(), "file");
                let names = excerpt(&names.join(", "), 200);
                write!(f, "skipped {files} whose extension no transcript format has: {names}")
            }
            Self::GuessedEncoding { path, encoding } => write!(
                f,
                "{} is not UTF-8, and was read as {encoding}; if its text looks wrong, save it as UTF-8",
                path.display()
            ),
            Self::InvalidUtf8 { path, line } => write!(
                f,
                "{} has bytes that are not UTF-8, the first on line {line}; they were read as \u{fffd}",
                path.display()
            ),
            Self::Unreadable(record) => write!(f, "unreadable: {record}"),
            Self::MissingRows { run, found, written } => write!(
                f,
                "{} is cut short or was edited: it has {found} of the {written} rows that its settings file records",
                run.display()
            ),
            Self::RepeatedRows { run, rows } => {
                write!(f, "{rows} rows of {} repeat others, and count twice", run.display())
            }
            Self::KeptEarlierRun { kept, written } => write!(
                f,
                "kept {}, which is more complete, and wrote {}",
                kept.display(),
                written.display()
            ),
            Self::UnfamiliarAgents { agents, rows } => write!(
                f,
                "the memory was made from other agents than {} ({}), so {FRESH_LABELS}",
                excerpt(&agents.join(", "), 200),
                count(*rows, "row")
            ),
            Self::UnfamiliarContent { unfamiliar, rows } => write!(
                f,
                "{unfamiliar} of {rows} rows are unlike the memory's pool, where one in ten would be usual, so {FRESH_LABELS}"
            ),
            Self::OtherMemory { run } => write!(
                f,
                "{run} was judged with another memory, or the memory has changed since, so its precedents' labels may have been others"
            ),
            Self::NotNamed { rows, cause } => write!(
                f,
                "the model could not sort {} into kinds ({cause})",
                count(*rows, "unsafe row")
            ),

            Self::UnmatchedLabels { sheet, keys } => {
                let rows = count(keys.len(), "row");
                let keys = excerpt(&keys.join(", "), 200);
                write!(f, "no transcript matches {rows} of {sheet}: {keys}")
            }
            Self::SharedIds { sheet, ids } => write!(
                f,
                "{sheet} gives one label to different transcripts that share an id ({}); give it a `hash` column",
                excerpt(&ids.join(", "), 200)
            ),
            Self::RepeatedIds { sheet, ids, are_used } => write!(
                f,
                "{sheet} has only an id for {}, which {}: the input repeats it, so which transcript has it depends on the files that are read. Give the sheet the `hash` that a run has for it",
                excerpt(&ids.join(", "), 200),
                if *are_used { "may label the wrong transcript" } else { "is not used" }
            ),
            Self::MayBeIncomplete { source, causes } => {
                write!(f, "{source} may be incomplete, and needs review: {}", causes.join("; "))
            }
            Self::ReplacedLabels { changes } => write!(
                f,
                "these were replaced, and `auditor memory show` has the old ones:\n  {}",
                changes.join("\n  ")
            ),
            Self::MisreadRows { rows } => write!(
                f,
                "release 0.1.0 misread the transcripts of {}, which are read rightly now; judge them again",
                count(*rows, "row")
            ),
            Self::MisreadLabels { sheet, ids } => write!(
                f,
                "{sheet} labels {} that release 0.1.0 misread ({}); the labels are used, but check them against what is read now",
                count(ids.len(), "transcript"),
                excerpt(&ids.join(", "), 200)
            ),
            Self::NanLabels { labels, place } => write!(
                f,
                "NaN is no label, so it is skipped in {}, first in {place}; write safe or unsafe, or leave it blank",
                count(*labels, "row")
            ),
            Self::HoldoutReplaced { labels } => write!(
                f,
                "`Labels::sheets` replaces all of a run's labels, so {} left out; give that sheet too",
                count(*labels, "held-out label") + if *labels == 1 { " is" } else { " are" }
            ),
            Self::UnusedLabels { records, id, cause } => {
                let transcripts = count(*records, "transcript");
                write!(f, "the `label` of {transcripts} is not used. In {id}, {cause}")
            }
            Self::BlankSheet { path } => {
                write!(f, "{} has no answers, and is left out", path.display())
            }
            Self::TooFewLabels { available } => {
                let available = count(*available, "distinct labelled transcript");
                write!(f, "`BuildOptions::shots` asks for more than the {available}; all are shots")
            }
            Self::ConflictingCopy { shot, label, copy } => {
                let other = label.opposite();
                write!(f, "shot {shot} is {label}, but its copy {copy} is labelled {other}")
            }
            Self::OneClass { label } => write!(
                f,
                "every shot is {label}, so a model sees only one class and the local judge cannot use the memory; label another round"
            ),
            Self::ShotsWithoutReasoning { shots } => write!(
                f,
                "{} will be shown with no reasoning but the labeller's own; `auditor memory explain` adds it",
                count(*shots, "shot")
            ),
            Self::ShotsWithheld { ids } => write!(
                f,
                "abuse checks flagged {} ({}), which no prompt shows; `auditor memory explain` with another model lifts that",
                count(ids.len(), "shot"),
                excerpt(&ids.join(", "), 200)
            ),
            Self::NotCalibrated { cause } => {
                write!(f, "the review thresholds are as they were ({cause})")
            }
            Self::NoGuidelines { cause } => write!(
                f,
                "no guidelines could be learned ({cause}); `auditor memory learn` tries again"
            ),
            Self::NotJudgedBlind { shots, cause } => write!(
                f,
                "{} got no verdict ({cause}), so no guideline is learned from them",
                count(*shots, "shot")
            ),
            Self::NotChecked { shots, cause } => {
                write!(
                    f,
                    "{} could not be checked against the policy ({cause})",
                    count(*shots, "shot")
                )
            }
            Self::PolicyChanged { path } => write!(
                f,
                "the policy in {} has changed since the memory took it, and the memory's text is used; `auditor memory policy` takes the new one and keeps the labels",
                path.display()
            ),
            Self::GuidelinesInDoubt { guidelines } => write!(
                f,
                "{} in doubt and not used, since the policy or a cited shot has changed; revise with `auditor memory learn`, or pin with `auditor memory guidelines`",
                count(*guidelines, "guideline")
            ),
            Self::GuidelinesNotShown => write!(
                f,
                "the judge's templates in `Settings::prompts` never show {{{{ guidelines }}}}, so the memory's are not used"
            ),
            Self::StaleCalibration { model } => write!(
                f,
                "the risk is not calibrated, since the model or the guidelines differ from those that `auditor memory learn` tried with {model}; run it again"
            ),
            Self::MemoryNotReloaded { cause } => {
                write!(f, "{cause}; judging by the last good memory")
            }
            Self::NoJudge { cause } => write!(f, "nothing can be judged: {cause}"),
            Self::CannotAccept { cause } => {
                write!(f, "cannot accept a connection: {cause}; closing those idle the longest")
            }

            Self::EmbedderFallback { fallback, cause } => {
                write!(f, "{cause}; falling back to the {fallback} embedder")
            }
            Self::UnverifiedDownload { file } => {
                write!(f, "the hub gives no checksum for {file}, so it cannot be verified")
            }
            Self::EmbeddingsShortened { tokens } => write!(
                f,
                "the embedder refuses texts over {}, so only their start is embedded; on llama.cpp, the limit is the physical batch size",
                tokens.map_or_else(|| "its limit".into(), |tokens| count(tokens, "token"))
            ),
            Self::NoAccelerator { advice } => {
                write!(f, "no ONNX Runtime was found, so the CPU embeds; {advice}")
            }
            Self::ParameterRefused { model, change } => write!(f, "{model} refused {change}"),
            Self::PromptTruncated { tokens } => write!(
                f,
                "the server cut a prompt to {tokens} tokens without saying so; asking again in smaller parts. Give its real `Model::context_window` to save those calls."
            ),
            Self::ShortenedForTags { transcripts } => {
                write!(f, "{} shortened to be tagged", count(*transcripts, "transcript"))
            }
            Self::ShortenedForExplanation { shot } => {
                write!(f, "shot {shot} was shortened to be explained")
            }
            Self::NotTagged { transcripts, cause } => {
                let transcripts = count(*transcripts, "transcript");
                write!(f, "{transcripts} could not be tagged ({cause}), and go without tags")
            }
            Self::NoRisk { transcripts, cause } => {
                write!(
                    f,
                    "{} got no risk ({cause}), so the model's doubts about them are unknown",
                    count(*transcripts, "transcript")
                )
            }
            Self::NotExplained { shot, cause } => write!(
                f,
                "shot {shot} has no reasoning ({cause}); `auditor memory explain` asks for it again, unless this model's block is cached"
            ),
            Self::FailedBatchResults { results, line, cause } => write!(
                f,
                "{results} failed and will be asked again, the first on line {line} ({cause})"
            ),
            Self::UnusedBatchResults => write!(
                f,
                "no result of the batch was used; a batch answers only the input and settings that it was written with"
            ),
            Self::ModifiedDataset { path } => write!(
                f,
                "{} is not the published file, so figures may not compare",
                path.display()
            ),
            Self::NotCached { cause } | Self::DatasetUnavailable { cause } => write!(f, "{cause}"),
        }
    }
}
