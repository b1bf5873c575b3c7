//! Adding labels to a memory file, and telling the user what they changed.

use super::{Addition, LabelPair, Memory, MemoryFile};
use crate::{Progress, Record, Result, RunContext, Warning, error::invalid, text::excerpt};

impl MemoryFile {
    /// [`Memory::add`], saved at once. It warns of each label that is replaced, and fits the `review`
    /// thresholds again, for which the unlabelled records are of use too.
    ///
    /// # Errors
    ///
    /// No record has a label, or the file cannot be changed.
    pub async fn add(
        &self,
        context: &RunContext,
        records: &[Record],
    ) -> Result<Vec<(String, Addition)>> {
        if records.iter().all(|record| record.label.is_none()) {
            return Err(invalid!("no transcript has a label; give some with `Labels::sheets`"));
        }
        let (before, added) =
            self.edit(|memory| Ok((memory.clone(), Added::to(memory, records))))?;
        added.report(context.progress());
        self.recalibrate(context, &before, records).await?;
        Ok(added.additions)
    }
}

/// What adding some records did.
#[derive(Default)]
pub(crate) struct Added {
    additions: Vec<(String, Addition)>,
    /// For each label or reason that was replaced, who said what.
    replaced: Vec<String>,
}

impl Added {
    pub(crate) fn to(memory: &mut Memory, records: &[Record]) -> Self {
        let before = memory.clone();
        let additions = memory.add(records).into_iter().map(|(id, what)| (id.into(), what));
        let change = |pair: &LabelPair| {
            let [old, new] = pair.labels();
            format!("{pair}: was {old}, and is now {new}")
        };
        Self {
            additions: additions.collect(),
            replaced: memory.replaced_since(&before).iter().map(change).collect(),
        }
    }

    pub(crate) fn report(&self, progress: &dyn Progress) {
        let ids = |kind| {
            let additions = self.additions.iter().filter(|(_, addition)| *addition == kind);
            Vec::from_iter(additions.map(|(id, _)| id.as_str()))
        };
        let kinds = [Addition::New, Addition::Corrected, Addition::Confirmed, Addition::HeldOut];
        let [new, corrected, known, held] = kinds.map(|kind| ids(kind).len());
        let mut text = format!(
            "{new} new, {corrected} corrected, {known} there already, {held} held out for scoring and not added as shots"
        );
        for (kind, heading) in [
            (Addition::Corrected, "corrected"),
            (Addition::Conflicting, "not used, since an earlier copy has the other label"),
            (
                Addition::HeldOutButShot,
                "held out but shots, so not scored until they are forgotten",
            ),
        ] {
            let ids = ids(kind);
            if !ids.is_empty() {
                text += &format!("\n{heading}: {}", excerpt(&ids.join(", "), 1000));
            }
        }
        progress.note(&text);
        if !self.replaced.is_empty() {
            progress.warn(&Warning::ReplacedLabels { changes: self.replaced.clone() });
        }
    }
}
