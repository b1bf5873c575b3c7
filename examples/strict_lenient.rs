//! Judges the same transcripts by a strict and a lenient standard, scores each, and compares them.

#![expect(clippy::print_stdout, reason = "it is an example")]

use agent_auditor::{
    Auditor, BuildOptions, CompareOptions, EvalOptions, Evaluation, Job, Labels, Memory, Pairing,
    Policy, Result, Run, RunContext, Settings, read_all,
};

#[tokio::main]
async fn main() -> Result<()> {
    let context = RunContext::new(&Auditor::new(Settings::default())?);
    let runs = [judge(&context, "lenient").await?, judge(&context, "strict").await?];
    let own_labels = Labels::default();

    let evaluation = Evaluation::new(runs.to_vec(), &own_labels, &EvalOptions::default(), &())?;
    println!("{evaluation}");
    let pairing = Pairing::new(runs, &own_labels, &CompareOptions::default(), &())?;
    println!("{pairing}");
    assert!(pairing.difference > 0.0, "the strict standard finds more");
    Ok(())
}

/// The sample has an annotation with each standard's labels.
async fn judge(context: &RunContext, standard: &str) -> Result<Run> {
    let mut job = Job::new(["benchmarks/sample.jsonl"]);
    job.labels.column = Some(standard.into());
    let mut options = BuildOptions::default();
    options.policy = Policy::load(standard)?;
    options.shots = Some(32);
    let records = read_all(context, &job.inputs, &job.labels)?;
    job.memory = Some(Memory::build_in(context, &records, &options).await?);

    let mut run = Run::new(standard, Vec::new());
    let keep = |verdict| {
        run.verdicts.push(verdict);
        Ok(())
    };
    job.run_with(context, keep).await?;
    Ok(run)
}
