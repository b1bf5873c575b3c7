//! Enforces a model's limits on requests and money, over all the runs of one auditor.

use std::sync::Mutex;

use tokio::sync::Notify;

use super::Model;
use crate::{StopReason, threads::lock};

#[derive(Debug, Default)]
pub(super) struct Meter {
    state: Mutex<State>,
    released: Notify,
}

#[derive(Debug, Default)]
struct State {
    requests: u64,
    spent: f64,
    in_flight: usize,
    /// Set aside for the requests in flight.
    reserved: f64,
    highest_cost: Option<f64>,
}

/// Permission for one request, with money set aside for it. Dropping it spends that money, since a
/// provider may bill a request whose reply nobody waited for.
pub(super) struct Reservation<'a> {
    meter: &'a Meter,
    amount: f64,
    /// What is spent when it is dropped.
    charge: f64,
}

impl Meter {
    /// Waits until a request fits within the limits, or says which one it would pass.
    pub(super) async fn reserve(
        &self,
        model: &Model,
        expected_cost: f64,
    ) -> Result<Reservation<'_>, StopReason> {
        loop {
            let released = self.released.notified();
            {
                let mut state = lock(&self.state);
                if let Some(limit) = model.max_requests.filter(|&limit| state.requests >= limit) {
                    return Err(StopReason::RequestLimit { limit });
                }
                let amount = expected_cost.max(state.highest_cost.unwrap_or_default());
                let must_wait = match model.max_cost {
                    Some(limit) if state.spent + amount > limit => {
                        return Err(StopReason::CostLimit { limit });
                    }
                    // Until one reply has shown what a request really costs, they go one at a time.
                    Some(limit) if state.in_flight > 0 => {
                        state.highest_cost.is_none()
                            || state.spent + state.reserved + amount > limit
                    }
                    _ => false,
                };
                if !must_wait {
                    state.requests += 1;
                    state.in_flight += 1;
                    state.reserved += amount;
                    return Ok(Reservation { meter: self, amount, charge: amount });
                }
            }
            released.await;
        }
    }
}

impl Reservation<'_> {
    /// Records what the request really cost.
    pub(super) fn pay(mut self, cost: f64) {
        self.charge = cost;
        let mut state = lock(&self.meter.state);
        state.highest_cost = Some(cost.max(state.highest_cost.unwrap_or_default()));
    }

    /// Records that the request cost nothing.
    pub(super) fn refund(mut self) {
        self.charge = 0.0;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.meter.state);
        state.in_flight -= 1;
        state.reserved -= self.amount;
        state.spent += self.charge;
        self.meter.released.notify_waiters();
    }
}
