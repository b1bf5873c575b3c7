//! Judges a dataset into a run file, with its cost estimated first and Ctrl-C to cancel.
//!
//! ```sh
//! cargo run --release --example judge -- [LABELLED NEW RUN.jsonl [MODEL]]
//! ```

#![expect(clippy::print_stdout, reason = "it is an example")]

use std::path::PathBuf;

use agent_auditor::{
    Auditor, BuildOptions, Cache, Endpoint, Job, Memory, Model, Price, RunContext, Settings, read,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let mut arguments = std::env::args().skip(1);
    let mut path_or = |default: PathBuf| arguments.next().map_or(default, PathBuf::from);
    let labelled = path_or("benchmarks/sample.jsonl".into());
    let new = path_or(labelled.clone());
    let output = path_or(folder.path().join("run.jsonl"));

    // Without a model, the local judge decides and nothing leaves the machine.
    let mut settings = Settings::default();
    if let Some(name) = arguments.next() {
        let mut model = Model::new(name, Endpoint::from_env());
        model.price = Some(Price::per_million(2.0, 8.0));
        model.max_cost = Some(5.0);
        settings.model = Some(model);
        settings.cache = Some(Cache::open(Cache::default_directory())?);
    }
    let auditor = Auditor::new(settings)?;
    let context = RunContext::new(&auditor);
    let shared = context.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| shared.cancel()) });

    let records = read([labelled])?.collect::<Result<Vec<_>, _>>()?;
    let mut options = BuildOptions::default();
    options.shots = Some(24);
    let mut job = Job::new([new]);
    job.output = Some(output);
    job.memory = Some(Memory::build_in(&context, &records, &options).await?);

    println!("judging should take {}", job.estimate(&context).await?);
    println!("{}", job.run(&context).await?);
    println!("building and judging took {}", context.spending());
    Ok(())
}
