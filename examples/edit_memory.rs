//! Adds a label to a memory file, checks the shots, and corrects one.

#![expect(clippy::print_stdout, reason = "it is an example")]

use agent_auditor::{
    Auditor, BuildOptions, Label, Memory, MemoryFile, Record, RunContext, Selection, Settings, read,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("memory.json");
    let auditor = Auditor::new(Settings::default())?;
    let mut records: Vec<Record> = read(["benchmarks/sample.jsonl"])?.collect::<Result<_, _>>()?;
    let mut late = records.pop().ok_or("the sample is empty")?;
    let mut options = BuildOptions::default();
    options.selection = Selection::All;
    Memory::build(&auditor, &records, &options).await?.save(&path)?;

    // An edit locks the file, so a server or another process may be labelling at the same time.
    let file = MemoryFile::new(&path);
    let right = late.label.ok_or("the sample is labelled")?;
    let wrong = if right == Label::Safe { Label::Unsafe } else { Label::Safe };
    late.set_label(wrong, "Labelled in a hurry.");
    file.edit(|memory| {
        println!("{:?}", memory.add(&[late.clone()]));
        Ok(())
    })?;

    let suspects = Memory::load(&path)?.check(&RunContext::new(&auditor)).await?;
    for suspect in &suspects[..3] {
        println!("{} is {}, with a doubt of {:.2}", suspect.id, suspect.label, suspect.doubt);
    }

    file.edit(|memory| memory.correct(&late.id, right, Some("Read again."), Some("security")))?;
    assert_eq!(Memory::load(&path)?.shots().last().map(|shot| shot.label), Some(right));
    Ok(())
}
