//! The crate, as another program uses it.

use agent_auditor::{Auditor, BuildOptions, Judge, JudgeOptions, Memory, Metrics, Settings, read};

use crate::support::{Workspace, cases};

/// `spawn` takes only futures that are `Send`, which a private change can undo.
#[tokio::test]
async fn a_memory_is_built_and_used_on_another_thread() {
    let workspace = Workspace::with(&cases(30));
    let records: Vec<_> = read([workspace.path("in.jsonl")]).unwrap().flatten().collect();
    let work = tokio::spawn(async move {
        let auditor = Auditor::new(Settings::default())?;
        let mut options = BuildOptions::default();
        options.shots = Some(10);
        let mut memory = Memory::build(&auditor, &records, &options).await?;
        assert!(memory.explain(&auditor, false).await.is_err(), "there is no model");
        let judge = Judge::new(&auditor, Some(&memory), &JudgeOptions::default()).await?;
        assert!(judge.judge(&memory.shots()[0].transcript).await.in_memory);
        let mut verdicts = Vec::new();
        let keep = |verdict| {
            verdicts.push(verdict);
            Ok(())
        };
        judge.run(Vec::from_iter(records.into_iter().map(Ok)), keep).await.map(|()| verdicts)
    });
    assert_eq!(Metrics::of(&work.await.unwrap().unwrap()).scored, 20);
}
