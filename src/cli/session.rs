//! What surrounds any command that may call a model: the cache, batch files, Ctrl-C and the bill.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::{
    Exit,
    flags::ModelFlags,
    output::{Output, print},
    terminal::{Terminal, say},
};
use crate::{
    Auditor, Cache, Embedder, Error, Memory, Result, Settings,
    error::invalid,
    estimate::{Estimate, spend},
    llm::{batch, brief},
    progress::Stop,
    text::count,
};

/// How long requests in flight may take to finish after Ctrl-C.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct Session {
    pub(super) auditor: Auditor,
    batch_out: Option<PathBuf>,
    can_resume: bool,
    has_imported: bool,
}

impl Session {
    pub(super) fn start(
        flags: &ModelFlags,
        embedder: Option<Embedder>,
        memory: Option<&Memory>,
    ) -> Result<Self> {
        Self::for_server(flags, embedder, memory).map(Self::stopping_when_interrupted)
    }

    /// A session that leaves Ctrl-C to its caller.
    pub(super) fn for_server(
        flags: &ModelFlags,
        embedder: Option<Embedder>,
        memory: Option<&Memory>,
    ) -> Result<Self> {
        let name =
            embedder.as_ref().map(ToString::to_string).or(memory.map(|m| m.embedder.name.clone()));
        Self::open(flags, embedder, name.is_some_and(|name| name != "lexical"))
    }

    /// For work that may use other embedders than the one named.
    pub(super) fn for_many_embedders(
        flags: &ModelFlags,
        embedder: Option<Embedder>,
    ) -> Result<Self> {
        Self::open(flags, embedder, true).map(Self::stopping_when_interrupted)
    }

    fn stopping_when_interrupted(self) -> Self {
        tokio::spawn(stop_when_interrupted(self.auditor.stop.clone()));
        self
    }

    fn open(
        flags: &ModelFlags,
        embedder: Option<Embedder>,
        has_costly_vectors: bool,
    ) -> Result<Self> {
        let model = flags.model()?;
        if model.is_none() && (flags.batch_out.is_some() || !flags.batch_in.is_empty()) {
            return Err(invalid!("batch files need a --model"));
        }
        flags.batch_out.as_deref().map_or(Ok(()), batch::check_destination)?;
        let has_costly_work = model.is_some() || has_costly_vectors;
        let can_resume = has_costly_work && !flags.no_cache && !flags.dry_run;
        let cache =
            if can_resume { Cache::open(Cache::default_directory())? } else { Cache::in_memory()? };
        let mut has_imported = false;
        for path in &flags.batch_in {
            let imported = batch::import(path, &cache)?;
            has_imported |= imported.kept > 0;
            say(&format!(
                "{}: took {} into the cache",
                path.display(),
                count(imported.kept, "result")
            ));
            if let Some((line, cause)) = imported.failed.first() {
                let failed = imported.failed.len();
                say(&format!(
                    "{failed} failed and will be asked again, the first on line {line} ({})",
                    brief(cause)
                ));
            }
        }
        let auditor = Auditor::new(Settings {
            model,
            embedder,
            cache: Some(cache),
            prompts: flags.prompts.clone(),
            progress: Some(Arc::new(Terminal::default())),
        })?;
        if let Some(llm) = auditor.llm.as_ref().filter(|_| !flags.dry_run) {
            match flags.batch_out {
                Some(_) => llm.start_batch(),
                None => say(&format!(
                    "asking {} at {}",
                    llm.model.name,
                    llm.model.endpoint.public_url()
                )),
            }
        }
        Ok(Self { auditor, batch_out: flags.batch_out.clone(), can_resume, has_imported })
    }

    /// Prints the estimate that `fill` makes, in place of doing the work.
    pub(super) fn dry_run(
        &self,
        fill: impl FnOnce(&mut Estimate<'_>) -> Result<()>,
    ) -> Result<Exit> {
        let Some(llm) = &self.auditor.llm else {
            print("0 calls: there is no --model\n")?;
            return Ok(Exit::Done);
        };
        let mut estimate = Estimate::new(&llm.model, &self.auditor.templates);
        fill(&mut estimate)?;
        print(&format!("{}\nin all   {estimate}\n", estimate.by_stage().join("\n")))?;
        if llm.model.price.is_none() {
            say("add --price IN,OUT to see the cost");
        }
        Ok(Exit::Done)
    }

    /// Reports what was spent, writes the batch, and says how to go on after a stop.
    pub(super) fn finish(self, outcome: Result<Exit>) -> Result<Exit> {
        let Self { auditor, batch_out, can_resume, has_imported } = self;
        auditor.progress.end();
        for (stage, spent) in auditor.llm.iter().flat_map(|llm| llm.spending()) {
            let (requests, used) =
                (count(spent.requests as usize, "request"), spend(spent.usage, spent.cost));
            say(&format!(
                "{:<8} {requests}, {used}; {} from the cache",
                stage.name(),
                spent.cached
            ));
        }
        if has_imported
            && auditor.llm.iter().flat_map(|llm| llm.spending()).all(|(_, spent)| spent.cached == 0)
        {
            say(
                "warning: no result of --batch-in was used; a batch answers only the input and settings that it was written with",
            );
        }
        let batch = auditor.llm.as_ref().and_then(|llm| llm.take_batch());
        if let Some((path, batch)) = batch_out.zip(batch).filter(|_| auditor.stop.check().is_ok()) {
            if batch.requests > 0 || outcome.is_ok() {
                let mut output = Output::create(Some(&path))?;
                output.write(batch.lines.as_bytes())?;
                output.finish()?;
            }
            if batch.requests == 0 && outcome.is_ok() {
                say(&format!("{} is empty: nothing is left to ask", path.display()));
            }
            if batch.requests > 0 {
                let rest = if batch.left_over > 0 {
                    format!(", and {} must wait for the next", batch.left_over)
                } else {
                    String::new()
                };
                say(&format!(
                    "wrote {} to {}{rest}. There is no result yet: run the batch, and then this \
                     command again with --batch-in RESULTS.",
                    count(batch.requests, "request"),
                    path.display()
                ));
                return match outcome {
                    Ok(Exit::GateMet) => Ok(Exit::GateMet),
                    Ok(_) | Err(Error::Stopped(_)) => Ok(Exit::Done),
                    Err(error) => Err(error),
                };
            }
        }
        match outcome {
            Err(Error::Stopped(reason)) if can_resume => Err(Error::Stopped(format!(
                "{reason}\nWhat is done is in the cache. The same command resumes from there."
            ))),
            outcome => Ok(outcome?.max(Exit::incomplete_if(auditor.has_fallen_short()))),
        }
    }
}

async fn stop_when_interrupted(stop: Stop) {
    interruption().await;
    stop.request("interrupted");
    tokio::select! {
        () = interruption() => {}
        () = tokio::time::sleep(GRACE) => {}
    }
    stop.abandon();
    // Clustering and downloads do not look at the flag. All that is worth keeping is in the cache.
    tokio::select! {
        () = interruption() => {}
        () = tokio::time::sleep(GRACE * 5) => {}
    }
    std::process::exit(Exit::Failed as i32);
}

/// Ctrl-C, or a scheduler's request to end.
pub(super) async fn interruption() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! {
            Ok(()) = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        };
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
