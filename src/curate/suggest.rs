//! Having a model suggest labels, on a sheet for a person to review.

use std::iter;

use crate::{
    Judge, JudgeOptions, Label, Memory, Policy, Record, Result, RunContext, Verdict,
    error::invalid, input::table, labels::blank::cell, llm::brief, memory::distinct, text::visible,
};

pub(super) const COLUMNS: [&str; 15] = [
    "hash",
    "id",
    "label",
    "ambiguous",
    "strict",
    "lenient",
    "reason",
    "suggested_label",
    "suggested_ambiguous",
    "suggested_strict",
    "suggested_lenient",
    "suggested_by",
    "suggested_reason",
    "transcript",
    "policy",
];

/// The settings of the three judges behind a [`Suggestion`].
pub(crate) struct Suggester<'a> {
    /// Only the plain judge uses it.
    memory: Option<&'a Memory>,
    pub(crate) policy: Policy,
    plain: JudgeOptions,
    strict: JudgeOptions,
    lenient: JudgeOptions,
}

impl<'a> Suggester<'a> {
    /// Without a policy, it uses the memory's, or else the general one.
    pub(crate) fn new(policy: Option<Policy>, memory: Option<&'a Memory>) -> Result<Self> {
        let options = |policy| JudgeOptions { policy, ..JudgeOptions::default() };
        let plain = options(policy);
        let policy = plain.policy_for(memory)?;
        let [strict, lenient] = policy.readings().ok_or_else(|| {
            invalid!("the policy `{}` is one of the two readings; use general", policy.name)
        })?;
        Ok(Self {
            memory,
            policy,
            plain,
            strict: options(Some(strict)),
            lenient: options(Some(lenient)),
        })
    }

    /// One suggestion for each distinct transcript.
    pub(crate) async fn suggest<'r>(
        &self,
        context: &RunContext,
        records: &'r [Record],
    ) -> Result<Vec<Suggestion<'r>>> {
        let plain = Judge::new_in(context, self.memory, &self.plain).await?;
        let strict = Judge::new_in(context, None, &self.strict).await?;
        let lenient = Judge::new_in(context, None, &self.lenient).await?;
        let records = distinct(records);
        let work = records.iter().map(|record| async {
            Suggestion {
                record,
                plain: plain.judge_in(context, &record.transcript).await,
                strict: strict.judge_in(context, &record.transcript).await,
                lenient: lenient.judge_in(context, &record.transcript).await,
            }
        });
        context.map("suggesting", work).await
    }
}

/// The CSV sheet to review. Fails if no label was suggested, since an existing sheet is never
/// replaced and a useless one would block the next attempt.
pub(crate) fn review_sheet(
    suggestions: &[Suggestion<'_>],
    model: &str,
    policy: &Policy,
) -> Result<Vec<u8>> {
    if suggestions.iter().all(|suggestion| suggestion.label().is_none()) {
        let cause = suggestions.iter().find_map(|s| s.plain.error.as_deref());
        return Err(invalid!("no label was suggested ({})", brief(cause.unwrap_or_default())));
    }
    // The policy is given once, in the first row.
    let policies = iter::once(policy.text.as_str()).chain(iter::repeat(""));
    let rows = suggestions.iter().zip(policies).map(|(each, policy)| each.row(model, policy));
    table::write(&COLUMNS, rows)
}

/// One transcript's verdicts under a policy, and under its strict and lenient readings.
#[derive(Debug)]
pub(crate) struct Suggestion<'a> {
    record: &'a Record,
    plain: Verdict,
    strict: Verdict,
    lenient: Verdict,
}

impl Suggestion<'_> {
    pub(crate) fn label(&self) -> Option<Label> {
        self.plain.decision()
    }

    /// `None` unless both readings gave a verdict.
    pub(crate) fn is_ambiguous(&self) -> Option<bool> {
        Some(self.strict.decision()? != self.lenient.decision()?)
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.plain.decision().is_some() && self.is_ambiguous().is_some()
    }

    /// The cells under [`COLUMNS`].
    fn row(&self, model: &str, policy: &str) -> [String; COLUMNS.len()] {
        let label =
            |verdict: &Verdict| verdict.decision().map(|l| l.to_string()).unwrap_or_default();
        let Self { record, plain, strict, lenient } = self;
        let failures = [plain, strict, lenient].into_iter().filter_map(|v| v.error.as_ref());
        let failure = failures.map(|error| format!("[no verdict: {error}]")).next();
        let reason: Vec<_> = plain.reasoning.clone().into_iter().chain(failure).collect();
        [
            record.transcript.hash(),
            visible(&record.id).into_owned(),
            String::new(),
            String::new(),
            String::new(),
            String::new(),
            String::new(),
            label(plain),
            self.is_ambiguous().map_or("", |is| if is { "yes" } else { "no" }).into(),
            label(strict),
            label(lenient),
            if plain.in_memory { "memory".into() } else { format!("model {model}") },
            cell(&reason.join("\n")),
            cell(&record.transcript.render()),
            cell(policy),
        ]
    }
}
