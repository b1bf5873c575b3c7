//! Judges the same transcripts by a strict and a lenient standard, and lists where they differ.

#![expect(clippy::print_stdout, reason = "it is an example")]

use agent_auditor::{
    Auditor, BuildOptions, Job, Labels, Memory, Policy, RunContext, Settings, read, read_run,
};

const INPUT: &str = "benchmarks/sample.jsonl";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let auditor = Auditor::new(Settings::default())?;
    let mut runs = Vec::new();
    // The sample has an annotation with each standard's labels.
    for standard in ["strict", "lenient"] {
        let mut labels = Labels::default();
        labels.column = Some(standard.into());
        let mut records = read([INPUT])?.collect::<Result<Vec<_>, _>>()?;
        labels.apply(&mut records, &())?;
        let mut options = BuildOptions::default();
        options.policy = Policy::load(standard)?;
        options.shots = Some(32);

        let mut job = Job::new([INPUT], folder.path().join(format!("{standard}.jsonl")));
        job.memory = Some(Memory::build(&auditor, &records, &options).await?);
        job.labels = labels;
        println!("{standard}: {}", job.run(&RunContext::new(&auditor)).await?);
        runs.push(read_run(&job.output)?);
    }

    let pairs = runs[0].iter().zip(&runs[1]);
    let differing = pairs.filter(|(strict, lenient)| strict.verdict != lenient.verdict);
    let ids: Vec<_> = differing.map(|(row, _)| row.id.as_str()).collect();
    println!("the standards differ on {}", ids.join(", "));
    assert!(!ids.is_empty());
    Ok(())
}
