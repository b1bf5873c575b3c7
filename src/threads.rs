//! The thread pool for computation, and locks.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, OwnedSemaphorePermit, oneshot};

tokio::task_local! {
    static PERMIT: Arc<OwnedSemaphorePermit>;
}

/// How many threads compute. `RAYON_NUM_THREADS` sets it.
pub(crate) fn count() -> usize {
    rayon::current_num_threads()
}

/// Runs computation on the thread pool, so that it does not hold up requests. A panic, such as a
/// library's on a damaged model, becomes an error for this work alone.
///
/// Dropping the future cancels work that has not started. Work that has started runs to its end.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = oneshot::channel();
    let permit = PERMIT.try_with(Arc::clone).ok();
    rayon::spawn_fifo(move || {
        if !sender.is_closed() {
            let outcome = catch_unwind(AssertUnwindSafe(work)).ok();
            drop(permit);
            let _ = sender.send(outcome);
        }
    });
    receiver.await.ok().flatten().ok_or_else(|| "the computation crashed".into())
}

/// Holds a permit until `work` has ended, and so has all that it gave to [`run`].
pub(crate) async fn holding<T>(
    permit: Arc<OwnedSemaphorePermit>,
    work: impl Future<Output = T>,
) -> T {
    PERMIT.scope(permit, work).await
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn work_that_is_abandoned_before_its_turn_never_runs() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let (ran, has_run) = mpsc::channel();
        // This occupies the only thread, so the work is still queued when its future is dropped.
        pool.install(|| assert!(run(move || ran.send(())).now_or_never().is_none()));
        assert!(has_run.recv().is_err());
    }
}
