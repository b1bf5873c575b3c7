//! What surrounds any command that may call a model: the cache, batch files, Ctrl-C and the spending.

use std::time::Duration;

use super::{
    Exit,
    flags::ModelFlags,
    output::print,
    terminal::{say, terminal},
};
use crate::{
    Auditor, Cache, Embedder, Error, Memory, Result, RunContext, Settings, StopReason,
    run::BatchFiles, stop::Stop, text::count,
};

/// How long requests in flight may take to finish after Ctrl-C.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct Session {
    pub(super) context: RunContext,
    batch_files: BatchFiles,
    /// Whether the work is cached on disk.
    can_resume: bool,
}

impl Session {
    pub(super) fn start(
        flags: &ModelFlags,
        embedder: Option<Embedder>,
        memory: Option<&Memory>,
    ) -> Result<Self> {
        Self::open(flags, embedder, |settings| settings.needs_cache(memory))
    }

    /// For work that may use other embedders than the one named.
    pub(super) fn for_many_embedders(
        flags: &ModelFlags,
        embedder: Option<Embedder>,
    ) -> Result<Self> {
        Self::open(flags, embedder, |_| true)
    }

    fn open(
        flags: &ModelFlags,
        embedder: Option<Embedder>,
        needs_cache: impl FnOnce(&Settings) -> bool,
    ) -> Result<Self> {
        let settings = Settings {
            model: flags.model()?,
            embedder,
            cache: None,
            prompts: flags.prompts.clone(),
            progress: Some(terminal()),
        };
        let can_resume = needs_cache(&settings) && !flags.no_cache && !flags.dry_run;
        let cache =
            if can_resume { Cache::open(Cache::default_directory())? } else { Cache::temporary()? };
        let auditor = Auditor::new(Settings { cache: Some(cache), ..settings })?;
        let (batch_files, mut context) =
            BatchFiles::start(&auditor, &flags.batch_in, flags.batch_out.clone())?;
        if flags.dry_run {
            context = context.dry_run();
        } else if let Some(model) = auditor.model()
            && flags.batch_out.is_none()
        {
            say(&format!("asking {} at {}", model.name, model.endpoint.public_url()));
        }
        Ok(Self { context, batch_files, can_resume })
    }

    /// Does the work, and gives its result to `present`. With `--dry-run`, the work runs on
    /// placeholders and must write nothing, and its estimate is printed instead.
    pub(super) async fn run<T>(
        self,
        work: impl AsyncFnOnce(&RunContext) -> Result<T>,
        present: impl FnOnce(T) -> Result<Exit>,
    ) -> Result<Exit> {
        tokio::spawn(cancel_when_interrupted(self.context.stop.clone()));
        if self.context.is_dry_run() {
            return self.estimate(work).await;
        }
        let outcome = work(&self.context).await.and_then(present);
        self.finish(outcome)
    }

    async fn estimate<T>(self, work: impl AsyncFnOnce(&RunContext) -> Result<T>) -> Result<Exit> {
        let Some(llm) = &self.context.llm else {
            print("0 calls: there is no --model\n")?;
            return Ok(Exit::Done);
        };
        work(&self.context).await?;
        for (stage, spending) in llm.spending() {
            let calls = count(spending.requests as usize, "call");
            print(&format!("{:<8} {calls}, {}\n", stage.name(), spending.describe_usage()))?;
        }
        if let Some(embedding) = self.context.describe_embedding() {
            print(&format!("embed    {embedding}\n"))?;
        }
        print(&format!("in all   {}\n", self.context.describe_estimate()))?;
        if llm.model().price.is_none() {
            say("add --price IN,OUT to see the cost");
        }
        Ok(Exit::Done)
    }

    /// Reports what was spent, writes the batch, and says how to go on after a stop.
    pub(super) fn finish(self, outcome: Result<Exit>) -> Result<Exit> {
        let Self { context, batch_files, can_resume } = self;
        context.progress().end();
        for (stage, spending) in context.llm.iter().flat_map(|llm| llm.spending()) {
            say(&format!("{:<8} {spending}", stage.name()));
        }
        match batch_files.finish(&context, outcome) {
            Err(Error::Stopped(reason)) if can_resume => Err(Error::Stopped(format!(
                "{reason}\nWhat is done is in the cache. The same command resumes from there."
            ))),
            outcome => outcome,
        }
    }
}

/// It holds only the signal, so that the cache is closed when the work ends.
async fn cancel_when_interrupted(stop: Stop) {
    interruption().await;
    stop.request(StopReason::Cancelled);
    tokio::select! {
        () = interruption() => {}
        () = tokio::time::sleep(GRACE) => {}
    }
    stop.abort();
    // A read from a pipe cannot be cancelled. All that is worth keeping is in the cache.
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
