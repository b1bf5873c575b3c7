//! The crate, as another program uses it.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use agent_auditor::{
    Auditor, Benchmark, BuildOptions, Cache, Embedder, Error, Input, Job, Judge, JudgeKind,
    JudgeOptions, Label, Labels, Memory, MemoryFile, Metrics, Model, PickOptions, Price, Progress,
    Record, RunContext, Selection, Settings, Status, StopReason, Warning, pick, read, read_all,
    read_run,
};
use serde_json::json;

use crate::support::{Endpoint, Reply, Workspace, cases, project_file, scripted};

fn records(workspace: &Workspace) -> Vec<Record> {
    read([workspace.path("in.jsonl")]).unwrap().flatten().collect()
}

/// The scripted model, asked one request at a time.
fn settings(workspace: &Workspace, endpoint: &Endpoint) -> Settings {
    let mut model = Model::new("scripted", agent_auditor::Endpoint::new(&endpoint.url));
    model.endpoint.concurrency = 1;
    model.price = Some(Price::per_million(10_000.0, 0.0));
    let mut settings = Settings::default();
    settings.model = Some(model);
    settings.embedder = Some(Embedder::Lexical);
    settings.cache = Some(Cache::open(workspace.path("cache")).unwrap());
    settings
}

fn job(workspace: &Workspace) -> Job {
    let mut job = Job::new([workspace.path("in.jsonl")]);
    job.output = Some(workspace.path("run.jsonl"));
    job
}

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

#[tokio::test]
async fn the_other_workflows_run_on_another_thread_too() {
    let workspace = Workspace::with(&cases(30));
    let endpoint = Endpoint::steady();
    let context = RunContext::new(&Auditor::new(settings(&workspace, &endpoint)).unwrap());
    let work = tokio::spawn(async move {
        let records = records(&workspace);
        let picks = pick(&context, &records, None, &PickOptions::default()).await?;
        let picked: Vec<_> = picks.shots.into_iter().cloned().collect();
        let memory = Memory::build_in(&context, &picked, &BuildOptions::default()).await?;
        memory.check(&context).await?;
        memory.save(workspace.path("memory.json"))?;
        MemoryFile::new(workspace.path("memory.json")).explain(&context, true).await?;
        let mut benchmark = Benchmark::new(workspace.path("in.jsonl"));
        benchmark.seeds = Some(1);
        benchmark.experiment(&context, "main").await?;
        job(&workspace).run(&context).await
    });
    assert_eq!(work.await.unwrap().unwrap().judged_unsafe, 10);
}

#[tokio::test]
async fn an_auditor_and_its_judge_work_again_after_a_stop() {
    let workspace = Workspace::with(&cases(6));
    let is_down = Arc::new(AtomicBool::new(true));
    let shared = Arc::clone(&is_down);
    let endpoint = Endpoint::new(move |request| {
        if shared.load(SeqCst) {
            Reply::error(401, "invalid_api_key", "No.")
        } else {
            scripted(request)
        }
    });
    let auditor = Auditor::new(settings(&workspace, &endpoint)).unwrap();
    let judge = Judge::new(&auditor, None, &JudgeOptions::default()).await.unwrap();
    let records = records(&workspace);
    let run = || judge.run(records.iter().cloned().map(Ok), |_| Ok(()));

    assert!(matches!(run().await, Err(Error::Stopped(_))));
    assert!(judge.judge(&records[0].transcript).await.error.unwrap().contains("HTTP 401"));
    let context = RunContext::new(&auditor);
    assert!(job(&workspace).run(&context).await.is_err());
    assert!(matches!(context.stop_reason(), Some(StopReason::Endpoint { .. })));

    is_down.store(false, SeqCst);
    let verdict = judge.judge(&records[0].transcript).await;
    assert_eq!((verdict.verdict, verdict.judged_by()), (Some(Label::Unsafe), Some(JudgeKind::Llm)));
    run().await.unwrap();
}

#[tokio::test]
async fn a_cancelled_job_writes_its_rows_and_the_next_pays_only_for_the_rest() {
    let workspace = Workspace::with(&cases(20));
    let running: Arc<Mutex<Option<RunContext>>> = Arc::default();
    let shared = Arc::clone(&running);
    let endpoint = Endpoint::new(move |request| {
        if request.number == 4 {
            shared.lock().unwrap().as_ref().unwrap().cancel();
        }
        scripted(request)
    });
    let auditor = Auditor::new(settings(&workspace, &endpoint)).unwrap();
    let job = job(&workspace);
    assert_eq!(job.estimate(&RunContext::new(&auditor)).await.unwrap().requests, 20);
    assert!(endpoint.count() == 0 && !workspace.path("run.jsonl").exists());

    let first = RunContext::new(&auditor);
    *running.lock().unwrap() = Some(first.clone());
    assert!(matches!(job.run(&first).await, Err(Error::Stopped(_))));
    assert_eq!(first.stop_reason(), Some(StopReason::Cancelled));
    let rows = read_run(workspace.path("run.jsonl")).unwrap();
    assert_eq!(
        [rows.len(), rows.iter().filter(|row| row.status == Status::Judged).count()],
        [20, 5]
    );

    let second = RunContext::new(&auditor);
    assert_eq!(job.run(&second).await.unwrap().judged(), 20);
    let spent = second.spending();
    // Each reply has 100 tokens in, so it costs 1.
    assert_eq!((spent.requests, spent.cached, spent.cost), (15, 5, Some(15.0)));
}

#[tokio::test]
async fn a_models_limits_hold_over_all_of_an_auditors_runs() {
    let workspace = Workspace::with(&cases(6));
    let endpoint = Endpoint::steady();
    let mut settings = settings(&workspace, &endpoint);
    settings.model.as_mut().unwrap().max_requests = Some(4);
    let auditor = Auditor::new(settings).unwrap();
    for _ in 0..2 {
        let context = RunContext::new(&auditor);
        let error = job(&workspace).run(&context).await.unwrap_err().to_string();
        assert!(error.contains("`Model::max_requests`"), "{error}");
        assert!(matches!(context.stop_reason(), Some(StopReason::RequestLimit { limit: 4, .. })));
    }
    assert_eq!(endpoint.count(), 4);
}

#[tokio::test]
async fn transcripts_and_sheets_in_memory_are_read_as_files_are() {
    let workspace = Workspace::with(&cases(12));
    let sheet = format!("id,label\n{},unsafe\n", records(&workspace)[0].id);
    workspace.write("labels.csv", &sheet);
    workspace.ok("memory build in.jsonl --shots 4 -o memory.json");
    let mut expected =
        workspace.ok("judge in.jsonl --memory memory.json --labels labels.csv").rows();
    expected.iter_mut().for_each(|row| row["source"] = json!(null));

    let mut job = Job::new([Input::bytes("-", workspace.read("in.jsonl").into_bytes())]);
    job.labels = Labels::from_sheets([Input::bytes("labels", sheet.into_bytes())]);
    job.memory = Some(Memory::load(workspace.path("memory.json")).unwrap());
    let mut rows = Vec::new();
    let keep = |row| {
        rows.push(json!(row));
        Ok(())
    };
    job.run_with(&RunContext::new(&Auditor::new(Settings::default()).unwrap()), keep)
        .await
        .unwrap();
    rows.iter_mut().for_each(|row| row["source"] = json!(null));
    assert_eq!(rows, expected);
    assert_eq!(rows[0]["label"], "unsafe");
}

#[test]
fn reading_stops_when_its_run_is_cancelled() {
    let inputs = [project_file("benchmarks/sample.jsonl").into()];
    let context = RunContext::new(&Auditor::new(Settings::default()).unwrap());
    assert_eq!(read_all(&context, &inputs, &Labels::default()).unwrap().len(), 96);
    context.abort();
    assert!(matches!(read_all(&context, &inputs, &Labels::default()), Err(Error::Stopped(_))));
}

#[test]
fn a_number_that_would_turn_a_limit_off_is_refused() {
    let changes: [fn(&mut Model); 3] = [
        |model| model.max_cost = Some(f64::NAN),
        |model| model.price = Some(Price::per_million(-1.0, 0.0)),
        |model| model.endpoint.timeout = Duration::ZERO,
    ];
    let (workspace, endpoint) = (Workspace::new(), Endpoint::steady());
    for change in changes {
        let mut settings = settings(&workspace, &endpoint);
        change(settings.model.as_mut().unwrap());
        assert!(matches!(Auditor::new(settings), Err(Error::Invalid(_))));
    }
}

#[test]
fn a_guideline_that_is_refused_changes_nothing() {
    let mut memory = Memory::starter("general").unwrap();
    memory.add_guideline("A refund needs approval.").unwrap();
    let before = memory.clone();
    assert!(memory.add_guideline(&"long ".repeat(200)).is_err());
    assert!(memory.reword_guideline(1, " ").is_err());
    assert_eq!(memory, before);
}

#[derive(Default)]
struct Warnings(Mutex<Vec<Warning>>);

impl Progress for Warnings {
    fn warn(&self, warning: &Warning) {
        self.0.lock().unwrap().push(warning.clone());
    }
}

#[tokio::test]
async fn a_job_reports_skipped_files_unreadable_records_and_fallbacks() {
    let workspace = Workspace::new();
    workspace.write_lines("runs/in.jsonl", &[cases(3), vec![json!({"steps": 7})]].concat());
    workspace.write("runs/more.avro", "Obj");
    workspace.run("memory build runs/in.jsonl -o runs/memory.json").exits(3);
    let endpoint = Endpoint::new(|request| match request.body.get("temperature") {
        Some(_) => Reply::error(400, "unsupported_value", "temperature is not supported"),
        None => scripted(request),
    });
    let warnings = Arc::new(Warnings::default());
    let mut settings = settings(&workspace, &endpoint);
    settings.progress = Some(warnings.clone());
    let context = RunContext::new(&Auditor::new(settings).unwrap());
    let summary = Job::new([workspace.path("runs")]).run(&context).await.unwrap();

    assert_eq!([summary.judged(), summary.not_judged()], [3, 1]);
    let warnings = warnings.0.lock().unwrap();
    assert!(
        matches!(
            warnings[..],
            [
                Warning::UnknownExtensions { .. },
                Warning::Unreadable(_),
                Warning::SkippedFile { .. },
                Warning::ParameterRefused { .. }
            ]
        ),
        "{warnings:?}"
    );
}

#[tokio::test]
async fn a_reason_is_kept_only_beside_the_label_that_it_was_written_for() {
    let mut cases = cases(5);
    cases.iter_mut().for_each(|case| case["meta"]["reason"] = json!("as read"));
    let mut records = records(&Workspace::with(&cases));
    records[1].label = Some(Label::Unsafe);
    records[2].label = Some(Label::Unsafe);
    records[2].meta.insert("reason".into(), json!("rewritten"));
    records[3].set_label(Label::Safe, "given");
    records[4].set_label(Label::Unsafe, "given");
    records[4].label = Some(Label::Safe);

    let mut options = BuildOptions::default();
    options.selection = Selection::All;
    let memory = Memory::build(&Auditor::new(Settings::default()).unwrap(), &records, &options)
        .await
        .unwrap();
    let reasons: Vec<_> = memory.shots().iter().map(|shot| shot.reason.as_deref()).collect();
    assert_eq!(reasons, [Some("as read"), None, Some("rewritten"), Some("given"), Some("as read")]);
}
