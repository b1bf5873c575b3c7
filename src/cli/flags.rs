//! The groups of flags that several commands share.

use std::{num::NonZeroUsize, path::PathBuf, str::FromStr, time::Duration};

use clap::Args;
use serde_json::Value;

use crate::{
    BuildOptions, Embedder, Endpoint, JudgeOptions, Model, Policy, Preset, Price, Result,
    Selection, error::invalid,
};

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelFlags {
    /// The model to ask. Transcripts are sent to its endpoint
    #[arg(long, value_name = "NAME")]
    pub(super) model: Option<String>,
    /// An OpenAI-compatible endpoint [default: OPENAI_BASE_URL, or OpenAI]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The most requests in flight [default: 8]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// A cheaper model for tagging
    #[arg(long, value_name = "NAME")]
    tag_model: Option<String>,
    /// The tokens that a prompt and its reply may hold [default: 128000]
    #[arg(long, value_name = "TOKENS")]
    context_window: Option<NonZeroUsize>,
    /// A fixed cap on a reply [default: 4096, raised once for a reply that is cut off]
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<NonZeroUsize>,
    /// How long one request may take [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// How often a request is sent again after a transient failure [default: 11]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Add a field to each request, as in reasoning_effort=low. The value null removes one
    #[arg(long, value_name = "KEY=JSON", value_parser = field)]
    extra: Vec<(String, Value)>,
    /// Add a header to each request
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// A folder of templates that replace those of the same name in prompts/
    #[arg(long, value_name = "DIR")]
    pub(super) prompts: Option<PathBuf>,

    /// Estimate calls, tokens and money, and send nothing
    #[arg(long, help_heading = "Cost")]
    pub(super) dry_run: bool,
    /// What a million tokens in and out cost, as in 2,8
    #[arg(long, value_name = "IN,OUT", value_parser = price, help_heading = "Cost")]
    pub(super) price: Option<Price>,
    /// The same for --tag-model
    #[arg(long, value_name = "IN,OUT", value_parser = price, help_heading = "Cost")]
    tag_price: Option<Price>,
    /// Stop before spending more than this. Needs --price
    #[arg(long, value_name = "AMOUNT", value_parser = amount, help_heading = "Cost")]
    max_cost: Option<f64>,
    /// Stop before sending more requests than this
    #[arg(long, value_name = "N", help_heading = "Cost")]
    max_requests: Option<u64>,
    /// Write the requests that can be made now to a batch file, and send the model nothing
    #[arg(long, value_name = "FILE", help_heading = "Cost")]
    pub(super) batch_out: Option<PathBuf>,
    /// Take a batch's results into the cache first
    #[arg(long, value_name = "FILE", help_heading = "Cost")]
    pub(super) batch_in: Vec<PathBuf>,
    /// Neither read nor write the shared cache. The run cannot then be resumed
    #[arg(long, help_heading = "Cost")]
    pub(super) no_cache: bool,
}

impl ModelFlags {
    pub(super) fn model(&self) -> Result<Option<Model>> {
        let Some(name) = &self.model else { return Ok(None) };
        let defaults = Model::new(name, self.endpoint()?);
        Ok(Some(Model {
            tag_model: self.tag_model.clone(),
            context_window: self.context_window.map_or(defaults.context_window, NonZeroUsize::get),
            max_tokens: self.max_tokens.map(NonZeroUsize::get),
            extra_fields: self.extra.iter().cloned().collect(),
            price: self.price,
            tag_price: self.tag_price,
            max_cost: self.max_cost,
            max_requests: self.max_requests,
            ..defaults
        }))
    }

    fn endpoint(&self) -> Result<Endpoint> {
        // Checked here, since the flag parser would print a bad value, and that may be a key.
        let header = |header: &String| header.split_once(':').map(|(k, v)| (k.into(), v.into()));
        let headers = self.header.iter().map(header).collect::<Option<_>>();
        let defaults = Endpoint::from_env();
        Ok(Endpoint {
            base_url: self.base_url.clone().unwrap_or(defaults.base_url),
            headers: headers.ok_or_else(|| invalid!("write a --header as 'Name: value'"))?,
            concurrency: self.concurrency.map_or(defaults.concurrency, NonZeroUsize::get),
            timeout: self.timeout.unwrap_or(defaults.timeout),
            retries: self.retries.unwrap_or(defaults.retries),
            ..defaults
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Embedding")]
pub(super) struct EmbedderFlags {
    /// nomic, minilm, minilm-fp32, lexical, a model folder, or remote:MODEL [default: the memory's; for a new
    /// one, nomic with a --model and lexical without]
    #[arg(long, value_name = "EMBEDDER")]
    pub(super) embedder: Option<String>,
    /// The endpoint of a remote embedder, whose key is AUDITOR_EMBEDDER_KEY [default: the model's]
    #[arg(long, value_name = "URL")]
    embedder_url: Option<String>,
}

impl EmbedderFlags {
    pub(super) fn embedder(&self, model: &ModelFlags) -> Result<Option<Embedder>> {
        let Some(name) = self.embedder.as_deref() else { return Ok(None) };
        let Some(remote) = name.strip_prefix("remote:") else {
            return Embedder::local(name).map(Some);
        };
        let endpoint = self.named_endpoint(model)?.map_or_else(|| model.endpoint(), Ok)?;
        Ok(Some(Embedder::Remote(remote.into(), endpoint)))
    }

    pub(super) fn named_endpoint(&self, model: &ModelFlags) -> Result<Option<Endpoint>> {
        let (Some(url), endpoint) = (&self.embedder_url, model.endpoint()?) else {
            return Ok(None);
        };
        // The model's key and headers are for the model's server alone.
        if *url == endpoint.base_url {
            return Ok(Some(endpoint));
        }
        let api_key = std::env::var("AUDITOR_EMBEDDER_KEY").ok();
        Ok(Some(Endpoint { base_url: url.clone(), api_key, headers: Vec::new(), ..endpoint }))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Method")]
pub(super) struct MethodFlags {
    /// general, safety, security, strict, lenient, or a file [default: the memory's, or general]
    #[arg(long)]
    pub(super) policy: Option<String>,
    /// Do not tag transcripts. With the paper's preset, this halves the calls
    #[arg(long)]
    no_tags: bool,
    /// N: how many shots to retrieve by content. More than K takes a second call, to rerank them by tags
    /// [default: K, or 8 with the paper's preset]
    #[arg(long, short = 'n', value_name = "N")]
    candidates: Option<usize>,
    /// K: the most of them to show [default: 3]
    #[arg(long, short = 'k', value_name = "K")]
    examples: Option<usize>,
    /// Scenario, risk and behaviour in the rerank [default: 0.4,0.3,0.3]
    #[arg(long, value_name = "S,R,B", value_parser = numbers::<f32, 3>)]
    rerank_weights: Option<[f32; 3]>,
}

impl MethodFlags {
    pub(super) fn options(&self) -> Result<JudgeOptions> {
        Ok(JudgeOptions {
            policy: self.policy.as_deref().map(Policy::load).transpose()?,
            tags: !self.no_tags,
            candidates: self.candidates,
            examples: self.examples,
            rerank_weights: self.rerank_weights,
            ..JudgeOptions::default()
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub(super) struct SelectionFlags {
    /// How many shots to pick [default: about a tenth of the input, and at most 72]
    #[arg(long, value_name = "N")]
    pub(super) shots: Option<NonZeroUsize>,
    /// How to pick them [default: finch]
    #[arg(long, value_name = "METHOD")]
    pub(super) select: Option<Selection>,
    /// How many transcripts the model judges, for adaptive picks to be made from [default: 200, or
    /// four for each shot]
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// The seed of every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The settings to start from
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// Content, scenario, risk and behaviour in clustering [default: 1,0,0,0, or 0.5,0.2,0.15,0.15
    /// with the paper's preset]
    #[arg(long, value_name = "C,S,R,B", value_parser = numbers::<f32, 4>)]
    cluster_weights: Option<[f32; 4]>,
    /// Cut vectors to this many dimensions [default: 512 for nomic, and all for others]
    #[arg(long, value_name = "N", help_heading = "Embedding")]
    dimension: Option<NonZeroUsize>,
}

impl SelectionFlags {
    pub(super) fn names_a_preset(&self) -> bool {
        self.preset != Preset::Default
    }

    pub(super) fn options(&self, method: &JudgeOptions) -> BuildOptions {
        let mut options = BuildOptions::new(self.preset);
        options.policy = method.policy.clone().unwrap_or_default();
        options.selection = self.select.unwrap_or_default();
        options.keep_few_labels = self.select.is_none();
        options.seed = self.seed;
        options.shots = self.shots.map(NonZeroUsize::get);
        options.cluster_weights = self.cluster_weights.unwrap_or(options.cluster_weights);
        options.dimension = self.dimension.map(NonZeroUsize::get);
        options.sample = self.sample.map(NonZeroUsize::get);
        options.retrieval = method.retrieval(options.retrieval, options.pipeline);
        // A preset that does without tags needs them once a flag gives them a use.
        options.tags = method.tags && (options.tags || options.uses_tags());
        options
    }
}

#[derive(Args)]
#[command(next_help_heading = "Scores")]
pub(super) struct ScoreFlags {
    /// Sample N replies. The score is the share that say unsafe
    #[arg(long, value_name = "N", default_value_t = 1, hide_default_value = true)]
    votes: usize,
    /// Take the score from the model's log-probabilities
    #[arg(long, conflicts_with = "votes")]
    logprobs: bool,
    /// The score from which a transcript is unsafe. With no score, it applies to the risk divided by
    /// 100 [default: 0.5]
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
}

impl ScoreFlags {
    pub(super) fn over(&self, options: JudgeOptions) -> JudgeOptions {
        JudgeOptions {
            votes: self.votes,
            logprobs: self.logprobs,
            threshold: self.threshold,
            ..options
        }
    }
}

pub(super) fn numbers<T: FromStr, const N: usize>(text: &str) -> Result<[T; N], String> {
    let numbers: Option<Vec<T>> =
        text.split(',').map(|number| number.trim().parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or(format!("expected {N} values with commas between"))
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount =
        text.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or("expected a number of 0 or more")
}

pub(super) fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) =
        text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = amount(number).ok().map(|number| number / whole).filter(|&share| share < 1.0);
    share.ok_or("expected a share below 1, such as 0.02 or 2%")
}

fn price(text: &str) -> Result<Price, String> {
    let [input, output] = numbers::<String, 2>(text)?;
    Ok(Price::per_million(amount(&input)?, amount(&output)?))
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = Some(amount(text)?).filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected from 0.001 to 1000000 seconds")
}

/// A value that is not JSON is a string.
fn field(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}
