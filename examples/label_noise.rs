//! Measures how accuracy falls as a memory's labels are flipped. `poisoning` runs the same way.

#![expect(clippy::print_stdout, reason = "it is an example")]

use agent_auditor::{Auditor, Benchmark, RunContext, Settings};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = RunContext::new(&Auditor::new(Settings::default())?);
    let mut benchmark = Benchmark::new("sample");
    benchmark.seeds = Some(2);
    let results = benchmark.experiment(&context, "label-noise").await?;
    for (arm, accuracy) in results.accuracies() {
        match accuracy {
            Some(accuracy) => println!("{arm}: {:.1}%", 100.0 * accuracy),
            None => println!("{arm}: not run"),
        }
    }
    assert!(results.accuracies().any(|(_, accuracy)| accuracy.is_some()));
    Ok(())
}
