//! `auditor serve`.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    num::NonZeroUsize,
    path::PathBuf,
    pin::pin,
    time::Duration,
};

use clap::{Args, value_parser};
use tokio::{net::TcpListener, sync::oneshot};

use super::{
    Exit,
    compare::PairingFlags,
    flags::{EmbedderFlags, MethodFlags, ModelFlags, ScoreFlags, seconds},
    judge::starter,
    report::{SourceFlags, warn_of_gaps},
    session::{Session, interruption},
    terminal::say,
    usage,
};
use crate::{
    BuildOptions, Error, JudgeOptions, Memory, MemoryFile, Result,
    findings::Findings,
    judge::GuardRules,
    learn::Risks,
    memory::distinct,
    transcript::by_hash,
    web::{
        PageOptions, ReportData,
        server::{Access, Limits, LiveMemory, MemorySource, ServedRun, Server},
    },
};

const DEFAULT_MEMORY: &str = "memory.json";
/// How long after the last verdict is due a shutdown still waits for slow clients.
const LINGER: Duration = Duration::from_secs(2);

/// Judge transcripts and proposed tool calls over HTTP, and label them on a page
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor serve --input runs/ --memory memory.json          (label, starting from no memory)
  auditor serve run.jsonl --memory memory.json              (correct a run's verdicts)
  auditor serve --memory memory.json --model gpt-4.1        (guard an agent: POST /v1/judge)

An address other than loopback needs a token in AUDITOR_TOKEN.")]
pub(super) struct Serve {
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    tasks: PairingFlags,
    /// The address to listen on, or only a port. Port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8377", value_parser = address)]
    listen: SocketAddr,
    /// The precedents. Labels go into this file, which need not exist yet [default: memory.json;
    /// with a --model, the policy's starter memory]
    #[arg(long, value_name = "FILE|NAME")]
    memory: Option<PathBuf>,
    /// Ask the model with no precedents
    #[arg(long, conflicts_with = "memory")]
    direct: bool,
    /// Your own rules, which allow, block or ask about a proposed call before any judge is asked
    #[arg(long, value_name = "FILE")]
    guard_rules: Option<PathBuf>,
    /// Have the --model judge N transcripts at the start, so that rounds of labelling take those that
    /// it is unsure of. A model's RUN does the same for nothing
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// How long a verdict may take. A proposed call that has none by then is for review
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    deadline: Duration,
    /// How many transcripts may be in progress at once. More are answered with 503
    // Each has a thread, and Tokio has 512 for these and the page's requests together.
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = value_parser!(u16).range(1..=400))]
    queue: u16,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    scores: ScoreFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Serve {
    pub(super) async fn run(self) -> Result<Exit> {
        let options = self.scores.over(self.method.options()?);
        let token = token();
        let access =
            self.check(&options).and_then(|()| Access::new(self.listen.ip(), token.as_deref()));
        let access = match access {
            Ok(access) => access,
            Err(problem) => return usage(&problem),
        };
        // Before the slow work, so that a port which is taken is known at once.
        let cannot_listen = |error| {
            Error::Stopped(format!(
                "cannot listen on {}: {error}; try another --listen",
                self.listen
            ))
        };
        let listener = TcpListener::bind(self.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let (session, server) = self.prepare(options).await?;

        let (shut_down, shutdown) = oneshot::channel::<()>();
        let mut serving = pin!(async {
            say(&format!("listening on http://{address}"));
            server.run(listener, access, async { _ = shutdown.await }).await
        });
        tokio::select! {
            // Signals are caught before anyone is told that the server is up.
            biased;
            () = interruption() => drop(shut_down),
            () = &mut serving => return session.finish(Ok(Exit::Done)),
        }
        say("answering the requests in progress, and then stopping");
        let outcome = tokio::select! {
            () = serving => Ok(Exit::Done),
            () = tokio::time::sleep(self.deadline + LINGER) => Ok(Exit::Done),
            () = interruption() => Ok(Exit::Failed),
        };
        session.finish(outcome)
    }

    fn check(&self, options: &JudgeOptions) -> Result<(), String> {
        let has_model = self.model.model.is_some();
        if self.model.dry_run || self.model.batch_out.is_some() {
            return Err("a server answers at once, so it has no --dry-run or --batch-out".into());
        }
        if !has_model && (self.direct || self.named_starter().is_some()) {
            return Err("--direct and the starter memories need a --model".into());
        }
        if !has_model && self.sample.is_some() {
            return Err("--sample needs a --model".into());
        }
        options.check(has_model).map_err(|error| error.to_string())
    }

    async fn prepare(&self, options: JudgeOptions) -> Result<(Session, Server)> {
        let rules = self.guard_rules.as_deref().map(GuardRules::load).transpose()?;
        let source = self.source(&options)?;
        let memory = match &source {
            MemorySource::File(file) => file.load_if_present()?.or_else(|| {
                say(&format!(
                    "{} does not exist yet; the first label makes it",
                    file.path().display()
                ));
                None
            }),
            MemorySource::Fixed(memory) => memory.as_deref().cloned(),
        };
        let mut sources = self.sources.sources()?;
        let records = self.sources.records(&mut sources)?;
        let mut risks = Risks::of_run(sources.runs.iter().flat_map(|run| &run.verdicts));
        let transcripts = by_hash(&records);
        let page = PageOptions {
            memories: memory.as_slice(),
            price: self.model.price,
            pair_on: self.tasks.fields(&sources.runs)?,
            findings: (!sources.runs.is_empty())
                .then(|| Findings::unnamed(&sources.runs, &transcripts)),
        };
        let runs = sources.runs.iter().map(ServedRun::of).collect();
        let data = ReportData::new(&records, sources.runs, transcripts, page).await?;
        warn_of_gaps(&data);

        let embedder = self.embedder.embedder(&self.model)?;
        let session = Session::start(&self.model, embedder, memory.as_ref())?;
        if let Some(size) = self.sample {
            let mut sampling = BuildOptions::default();
            sampling.policy = options.policy_for(memory.as_ref())?;
            sampling.sample = Some(size.get());
            let open = distinct(&records);
            risks =
                Risks::of_sample(&session.context, &open, memory.as_ref(), 0, &sampling).await?;
        }
        let live = LiveMemory::open(&session.context, options, source, records).await?;
        let limits = Limits { deadline: self.deadline, queue: self.queue.into() };
        Ok((session, Server::new(live, rules.unwrap_or_default(), &data, runs, risks, &limits)?))
    }

    fn source(&self, options: &JudgeOptions) -> Result<MemorySource> {
        Ok(match (self.named_starter(), &self.memory) {
            _ if self.direct => MemorySource::Fixed(None),
            (Some(starter), _) => MemorySource::Fixed(Some(starter.into())),
            (None, Some(path)) => MemorySource::File(MemoryFile::new(path)),
            (None, None) if self.model.model.is_some() => {
                MemorySource::Fixed(starter(options)?.map(Box::new))
            }
            (None, None) => MemorySource::File(MemoryFile::new(DEFAULT_MEMORY)),
        })
    }

    fn named_starter(&self) -> Option<Memory> {
        Memory::starter_named(self.memory.as_ref()?)
    }
}

/// What the server asks of its clients, and what the hook sends.
pub(super) fn token() -> Option<String> {
    let token = env::var_os("AUDITOR_TOKEN").filter(|token| !token.is_empty())?;
    Some(token.to_string_lossy().into_owned())
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port_alone = text.parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    let named = || text.to_socket_addrs().ok()?.min();
    port_alone.or_else(named).ok_or("expected HOST:PORT, such as 127.0.0.1:8377")
}
