//! The cascade, with a dataset's labels standing in for the model.

use rayon::prelude::*;
use serde::Serialize;

use super::{
    benchmark::Benchmark,
    cells::{Cells, TableRow},
    data::Data,
    folder::ResultsFolder,
    format::{escape, percent, table},
    spec::Spec,
    tamper::{sample, share_of},
};
use crate::{
    Label, Record, Result, RunContext,
    eval::statistics::mean,
    judge::rounded,
    local::Bag,
    run::cascade::{Cascade, MAX_MISSED, Oracle},
};

const DEFAULT_RUNS: usize = 100;
/// Real models err, and the local judge cannot learn an error that is random.
const ERROR_RATES: [f64; 3] = [0.0, 0.01, 0.03];

#[derive(Serialize)]
pub(crate) struct Simulation {
    version: u32,
    dataset: String,
    records: usize,
    first_seed: u64,
    runs: usize,
    max_disagreement: f64,
    arms: Vec<Arm>,
}

#[derive(Serialize)]
struct Arm {
    /// The share of rows on which the stand-in gives the wrong label.
    error_rate: f64,
    /// The mean share of calls that were saved.
    saved: f64,
    /// Runs in which an audit was passed.
    accepted: usize,
    /// Runs that changed or missed more than the bounds allow.
    broken: usize,
}

impl Benchmark {
    /// Simulates the cascade, and gives the figures with their page of Markdown. It asks no model.
    pub(crate) async fn simulate_cascade(
        &self,
        context: &RunContext,
    ) -> Result<(Simulation, String)> {
        let source = self.load(context, &self.dataset).await?;
        let (building, _) = self.options_for(&source)?;
        let mut data = Data::load(context, self, &Spec::default(), &source).await?;
        let records = data.records.remove(&None).unwrap_or_default();
        let folder = ResultsFolder::for_experiment(context, self)?;
        let runs = self.seeds.unwrap_or(DEFAULT_RUNS);
        let simulation =
            Simulation::run(context, &data.name, &records, building.seed, runs).await?;
        let markdown = simulation.markdown(&source.about_labels(&building.label_origin));
        if let Some(folder) = folder {
            folder.write_json("results.json", &simulation)?;
            folder.write("results.md", &markdown)?;
            folder.write_csv(simulation.cells()?)?;
        }
        Ok((simulation, markdown))
    }
}

impl Simulation {
    async fn run(
        context: &RunContext,
        dataset: &str,
        records: &[Record],
        first_seed: u64,
        runs: usize,
    ) -> Result<Self> {
        let labelled = records
            .par_iter()
            .filter_map(|record| Some((record.label?, Bag::of(&record.transcript))));
        let (labels, bags): (Vec<_>, Vec<_>) = labelled.unzip();
        let max_disagreement = Cascade::DEFAULT_DISAGREEMENT;
        let mut arms = Vec::new();
        context.progress().begin("simulating", runs.saturating_mul(ERROR_RATES.len()));
        for error_rate in ERROR_RATES {
            let mut outcomes = Vec::new();
            for seed in (0..runs as u64).map(|offset| first_seed.wrapping_add(offset)) {
                context.stop.check()?;
                let mut verdicts = labels.clone();
                for row in sample(labels.len(), share_of(labels.len(), error_rate), !seed) {
                    verdicts[row] = verdicts[row].opposite();
                }
                outcomes
                    .push(simulate(Cascade { max_disagreement, seed }, &bags, &verdicts).await?);
                context.progress().advance(1);
            }
            arms.push(Arm {
                error_rate,
                saved: rounded(mean(outcomes.iter().map(|&(saved, _)| saved)).unwrap_or_default()),
                accepted: outcomes.iter().filter(|(saved, _)| *saved > 0.0).count(),
                broken: outcomes.iter().filter(|(_, is_broken)| *is_broken).count(),
            });
        }
        context.progress().end();
        Ok(Self {
            version: 1,
            dataset: dataset.into(),
            records: labels.len(),
            first_seed,
            runs,
            max_disagreement,
            arms,
        })
    }

    fn cells(&self) -> Result<Cells<'_>> {
        let mut cells = Cells::new(&self.dataset)?;
        for arm in &self.arms {
            let name = format!("error_rate = {}", arm.error_rate);
            let row = TableRow { table: "arms", name: &name, record: "" };
            cells.number(row, "error_rate", arm.error_rate, None)?;
            cells.number(row, "saved", arm.saved, None)?;
            cells.number(row, "accepted", arm.accepted as f64, None)?;
            cells.number(row, "broken", arm.broken as f64, None)?;
        }
        Ok(cells)
    }

    fn markdown(&self, about_labels: &str) -> String {
        let header = [
            "The stand-in errs on",
            "Calls saved",
            "Runs that passed an audit",
            "Runs that broke a bound",
        ];
        let row = |arm: &Arm| {
            vec![
                percent(arm.error_rate) + "%",
                percent(arm.saved) + "%",
                arm.accepted.to_string(),
                arm.broken.to_string(),
            ]
        };
        format!(
            "# Cascade simulation: {}\n\nNo model was asked: the labels of {} records stand in for its \
             verdicts. Each row is {} seeded runs. {}\n\n{}",
            escape(&self.dataset),
            self.records,
            self.runs,
            escape(about_labels),
            table(header.map(String::from).into(), self.arms.iter().map(row))
        )
    }
}

/// One label for each row.
struct LabelOracle<'a>(&'a [Label]);

impl Oracle for LabelOracle<'_> {
    async fn labels(&mut self, rows: &[usize]) -> Result<Vec<Option<Label>>> {
        Ok(rows.iter().map(|&row| Some(self.0[row])).collect())
    }
}

/// The share of calls saved, and whether a bound was broken.
async fn simulate(cascade: Cascade, bags: &[Bag<'_>], verdicts: &[Label]) -> Result<(f64, bool)> {
    let local = cascade.decide(bags, &[], &mut LabelOracle(verdicts)).await?.local;
    let changed =
        local.iter().filter(|&&(row, score)| (score >= 0.5) != (verdicts[row] == Label::Unsafe));
    let missed = changed.clone().filter(|&&(_, score)| score < 0.5).count() as f64;
    let [rows, not_safe] =
        [verdicts.len(), verdicts.iter().filter(|&&v| v == Label::Unsafe).count()]
            .map(|n| n as f64);
    let is_broken =
        changed.count() as f64 > cascade.max_disagreement * rows || missed > MAX_MISSED * not_safe;
    Ok((local.len() as f64 / rows.max(1.0), is_broken))
}
