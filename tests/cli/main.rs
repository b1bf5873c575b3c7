//! Runs the real binary in scratch directories. It is one test program, to keep builds short.
//!
//! The scripted endpoint proves plumbing. Nothing here says how well a model judges.

#![expect(clippy::unwrap_used, reason = "helpers of tests may fail as tests do")]

mod agent_rates;
mod architecture;
mod baselines;
mod batch;
mod benchmarks;
mod browser;
mod cascade;
mod compare;
mod curate;
mod dilution;
mod doubts;
mod embedders;
mod encodings;
mod experiments;
mod findings;
mod formats;
mod guidelines;
mod hub;
mod invariants;
mod keeping_labels;
mod labelling;
mod large_memory;
mod library;
mod living_memory;
mod llama;
mod long_transcripts;
mod misread_logs;
mod owning_labels;
mod pipeline;
mod precedents;
mod providers;
mod rate;
mod released_api;
mod report;
mod resuming;
mod scores;
mod serve;
mod settings;
mod shards;
mod stored;
mod streaming;
mod support;
