//! Adaptive concurrency by additive increase and multiplicative decrease (AIMD): the limit on requests
//! in flight falls when the server is overloaded, and then recovers.

use std::sync::{Mutex, MutexGuard};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::threads::lock;

#[derive(Debug)]
pub(super) struct Throttle {
    slots: Semaphore,
    max: usize,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    limit: f64,
    /// Slots that exist, in use or free. It follows `limit` as slots come back.
    issued: usize,
    /// How often the limit has shrunk.
    generation: u64,
}

/// A permit for one request in flight.
pub(super) struct Slot<'a> {
    throttle: &'a Throttle,
    permit: Option<SemaphorePermit<'a>>,
    generation: u64,
}

impl Throttle {
    pub(super) fn new(max: usize) -> Self {
        // Far below the semaphore's own limit, near which a float would round up past it.
        let max = max.clamp(1, 1 << 24);
        let state = Mutex::new(State { limit: max as f64, issued: max, generation: 0 });
        Self { slots: Semaphore::new(max), max, state }
    }

    pub(super) async fn slot(&self) -> Slot<'_> {
        let permit = self.slots.acquire().await.ok();
        Slot { throttle: self, permit, generation: self.state().generation }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Slot<'_> {
    /// Raises the limit by about one for each full round of successes.
    pub(super) fn succeeded(self) {
        let mut state = self.throttle.state();
        state.limit = (state.limit + 1.0 / state.limit).min(self.throttle.max as f64);
        if state.issued < state.limit as usize {
            state.issued += 1;
            self.throttle.slots.add_permits(1);
        }
    }

    /// Lowers the limit, once for all the requests that were in flight together.
    pub(super) fn overloaded(self) {
        let mut state = self.throttle.state();
        if state.generation == self.generation {
            state.generation += 1;
            state.limit = (state.limit * 0.7).max(1.0);
            state.issued -= self.throttle.slots.forget_permits(state.excess());
        }
    }
}

impl State {
    fn excess(&self) -> usize {
        self.issued.saturating_sub(self.limit as usize)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.throttle.state();
        if let Some(permit) = self.permit.take().filter(|_| state.excess() > 0) {
            permit.forget();
            state.issued -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_burst_of_failures_shrinks_the_limit_once_and_successes_restore_it() {
        let throttle = Throttle::new(10);
        let burst = futures_util::future::join_all((0..8).map(|_| throttle.slot())).await;
        burst.into_iter().for_each(Slot::overloaded);
        assert_eq!(throttle.slots.available_permits(), 7);

        for _ in 0..20 {
            throttle.slot().await.overloaded();
        }
        assert_eq!(throttle.slots.available_permits(), 1);

        for _ in 0..100 {
            throttle.slot().await.succeeded();
        }
        assert_eq!(throttle.slots.available_permits(), 10);
    }
}
