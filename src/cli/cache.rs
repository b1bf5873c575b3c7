//! `auditor cache`.

use clap::Subcommand;

use super::{Exit, output::print, terminal::say};
use crate::{Cache, Result, cache::Kind, table::table};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Say where the cache is and what it holds
    #[command(alias = "info")]
    Show,
    /// Remove entries. Replies must then be paid for again
    #[command(after_help = "Example:\n  auditor cache clear --only blocked")]
    Clear {
        /// Remove this kind alone
        #[arg(long, value_name = "KIND")]
        only: Vec<Kind>,
    },
}

impl Command {
    pub(super) fn run(self) -> Result<Exit> {
        let cache = Cache::open(Cache::default_directory())?;
        match self {
            Self::Show => {
                let mut rows = vec![["kind", "entries", "MB"].map(String::from)];
                for kind in Kind::ALL {
                    let (entries, bytes) = cache.size(kind)?;
                    rows.push([
                        kind.name().into(),
                        entries.to_string(),
                        format!("{:.1}", bytes as f64 / 1e6),
                    ]);
                }
                print(&format!("{}\n\n{}", cache.path().display(), table(rows)))?;
            }
            Self::Clear { only } => {
                let removed = cache.clear(if only.is_empty() { &Kind::ALL } else { &only })?;
                say(&format!("removed {removed} from {}", cache.path().display()));
            }
        }
        Ok(Exit::Done)
    }
}
