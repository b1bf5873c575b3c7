//! The thread pool for computation, and locks.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, oneshot};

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

/// Locks a mutex and ignores poisoning, so that a panic ends only its own work.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One lock for each key. Identical work runs in sequence, so that all but the first hit the cache.
#[derive(Debug, Default)]
pub(crate) struct KeyedLock(Mutex<HashMap<String, Weak<AsyncMutex<()>>>>);

impl KeyedLock {
    pub(crate) async fn lock(&self, key: &str) -> OwnedMutexGuard<()> {
        let mutex = {
            let mut mutexes = lock(&self.0);
            mutexes.retain(|_, mutex| mutex.strong_count() > 0);
            let mutex = mutexes.get(key).and_then(Weak::upgrade).unwrap_or_default();
            mutexes.insert(key.into(), Arc::downgrade(&mutex));
            mutex
        };
        mutex.lock_owned().await
    }
}
