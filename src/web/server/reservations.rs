//! Which transcripts are in an open tab's round, so that two people are not given the same ones.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::threads::lock;

/// How long a round stays reserved after its tab last polled. Browsers slow a hidden tab's timers.
const LIFETIME: Duration = Duration::from_secs(15 * 60);

/// The hashes of each tab's round, and when the tab was last heard from.
#[derive(Default)]
pub(super) struct Reservations(Mutex<HashMap<String, (Vec<String>, Instant)>>);

impl Reservations {
    /// Replaces the tab's earlier round.
    pub(super) fn reserve(&self, tab: String, hashes: Vec<String>) {
        lock(&self.0).insert(tab, (hashes, Instant::now()));
    }

    pub(super) fn renew(&self, tab: &str) {
        if let Some((_, heard)) = lock(&self.0).get_mut(tab) {
            *heard = Instant::now();
        }
    }

    pub(super) fn of_others(&self, tab: Option<&str>) -> HashSet<String> {
        let mut rounds = lock(&self.0);
        rounds.retain(|_, (_, heard)| heard.elapsed() < LIFETIME);
        let others = rounds.iter().filter(|(other, _)| Some(other.as_str()) != tab);
        others.flat_map(|(_, (hashes, _))| hashes).cloned().collect()
    }
}
