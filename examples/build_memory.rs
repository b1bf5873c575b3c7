//! Picks transcripts to label, reads the labels back, and builds a memory of them.

#![expect(clippy::print_stdout, reason = "it is an example")]

use agent_auditor::{
    Auditor, BuildOptions, Labels, Memory, PickOptions, Record, RunContext, Settings, pick, read,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let sheet = folder.path().join("labels.csv");
    let auditor = Auditor::new(Settings::default())?;
    let mut records: Vec<Record> = read(["benchmarks/sample.jsonl"])?.collect::<Result<_, _>>()?;

    let mut options = PickOptions::default();
    options.holdout = 10;
    let picks = pick(&RunContext::new(&auditor), &records, None, &options).await?;
    picks.write_sheet(&sheet)?;
    println!("a labeller would read {}", picks.write_page(&sheet)?.display());

    // A person would now fill in the sheet. Here, the sample's own labels are copied into it.
    let mut filled = String::from("hash,label,holdout\n");
    for (records, holdout) in [(&picks.shots, ""), (&picks.held_out, "yes")] {
        for record in records {
            let label = record.label.ok_or("the sample is labelled")?;
            filled += &format!("{},{label},{holdout}\n", record.transcript.hash());
        }
    }
    std::fs::write(&sheet, filled)?;

    Labels::from_sheets([sheet]).apply(&mut records, &())?;
    let memory = Memory::build(&auditor, &records, &BuildOptions::default()).await?;
    memory.save(folder.path().join("memory.json"))?;
    assert_eq!(memory.shots().len(), 24, "the held-out labels do not become shots");
    println!("24 shots, labelled in {}", memory.shots()[0].label_origin());
    Ok(())
}
