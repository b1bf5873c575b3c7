//! How well each judge agrees with the labels so far, and whether to go on labelling.

use std::collections::HashMap;

use serde::Serialize;

use super::{Server, reviewing::local_verdicts};
use crate::{
    Memory, Metrics, Result, Verdict,
    learn::{Advice, Round, Rounds},
    memory::LabelRow,
    run::Run,
    transcript::Purpose,
};

/// How many transcripts are judged again for each round, to count the changed verdicts.
const SAMPLE_SIZE: usize = 1000;

/// A run that the server was given, with its verdicts by hash.
pub(crate) struct ServedRun {
    name: String,
    verdicts: HashMap<String, Verdict>,
}

#[derive(Serialize)]
pub(super) struct LabellingProgress {
    labels: usize,
    advice: Advice,
    holdout: HoldoutCounts,
    /// The local judge, and then each run.
    judges: Vec<JudgeProgress>,
}

#[derive(Default, Serialize)]
struct HoldoutCounts {
    drawn: usize,
    labelled: usize,
}

#[derive(Serialize)]
struct JudgeProgress {
    name: String,
    is_local: bool,
    rounds: Vec<Round>,
    held_out: Option<Metrics>,
}

impl LabellingProgress {
    pub(super) async fn of(server: &Server, memory: Option<&Memory>) -> Result<Self> {
        let local = |rounds, held_out| JudgeProgress {
            name: "local judge".into(),
            is_local: true,
            rounds,
            held_out,
        };
        let Some(memory) = memory else {
            let judges = vec![local(Vec::new(), None)];
            return Ok(Self {
                labels: 0,
                advice: Advice::NeedsClasses,
                holdout: HoldoutCounts::default(),
                judges,
            });
        };
        let rows = memory.held_out_rows();
        let labelled = Vec::from_iter(rows.iter().filter(|row| row.history.is_some()));
        let mut held_out =
            Vec::from_iter(labelled.iter().filter_map(|row| server.listed(&row.hash)).cloned());
        held_out.iter_mut().for_each(|record| memory.label_if_held_out(record));

        let rounds = Rounds::of(memory);
        // In the order of their hashes, so the first are a random sample that stays the same.
        let mut pool = server.review.places.keys();
        let sample = pool.clone().take(SAMPLE_SIZE).filter_map(|hash| server.listed(hash));
        let replayed =
            rounds.of_local_judge(&Vec::from_iter(sample), &held_out, &server.live.options);
        let shots = memory.hashes();
        let has_unlabelled =
            pool.any(|hash| !shots.contains(hash) && !memory.held_out.contains(hash));
        let advice = Advice::of(memory, &replayed, has_unlabelled);
        let verdicts = local_verdicts(server, Some(memory), &held_out).await?;
        let mut judges = vec![local(replayed, verdicts.and_then(|verdicts| scored(&verdicts)))];
        judges.extend(server.review.runs.iter().map(|run| run.progress(&rows, &rounds)));
        Ok(Self {
            labels: memory.own_shots().count(),
            advice,
            holdout: HoldoutCounts { drawn: rows.len(), labelled: labelled.len() },
            judges,
        })
    }
}

impl ServedRun {
    pub(crate) fn of(run: &Run) -> Self {
        let by_hash = |verdict: &Verdict| Some((verdict.hash.clone()?, verdict.clone()));
        Self { name: run.name.clone(), verdicts: run.verdicts.iter().filter_map(by_hash).collect() }
    }

    fn progress(&self, held_out: &[LabelRow<'_>], rounds: &Rounds<'_>) -> JudgeProgress {
        let labelled = held_out.iter().filter_map(|row| {
            let mut verdict = self.verdicts.get(&row.hash)?.clone();
            verdict.label = Some(row.given()?.label);
            verdict.set_purpose(Purpose::HeldOut(row.draw?));
            Some(verdict)
        });
        JudgeProgress {
            name: self.name.clone(),
            is_local: false,
            rounds: rounds.of_run(&self.verdicts),
            held_out: scored(&Vec::from_iter(labelled)),
        }
    }
}

fn scored(verdicts: &[Verdict]) -> Option<Metrics> {
    Some(Metrics::of(verdicts)).filter(|metrics| metrics.scored > 0)
}
