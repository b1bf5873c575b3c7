//! Sharing work between threads, and taking turns.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use tokio::sync::{Mutex as Turn, OwnedMutexGuard, oneshot};

/// How many threads compute. `RAYON_NUM_THREADS` sets it.
pub(crate) fn count() -> usize {
    rayon::current_num_threads()
}

/// Runs computation on the thread pool, so that it does not hold up requests. A panic, such as a
/// library's on a damaged model, becomes an error for this work alone.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = oneshot::channel();
    rayon::spawn_fifo(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)).ok())));
    receiver.await.ok().flatten().ok_or_else(|| "the computation crashed".into())
}

/// Locks even after another holder's panic, which should end no work but its own.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes equal work take turns, so that the second finds the first one's result in the cache.
#[derive(Debug, Default)]
pub(crate) struct KeyedLock(Mutex<HashMap<String, Weak<Turn<()>>>>);

impl KeyedLock {
    pub(crate) async fn wait(&self, key: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = lock(&self.0);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(key).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(key.into(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}
