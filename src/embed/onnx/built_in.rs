//! The runtime that needs nothing installed: `rten`, on the CPU.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
    thread,
};

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use tokenizers::Tokenizer;

use super::{Fallible, Runtime};
use crate::threads;

thread_local! {
    /// Texts run in parallel, one per thread, which scales better than splitting one text's work.
    static ONE_THREAD: Arc<ThreadPool> = Arc::new(ThreadPool::with_num_threads(1));
}

/// For the last text in the queue, so that no core is idle while a caller waits.
static ALL_THREADS: LazyLock<Arc<ThreadPool>> =
    LazyLock::new(|| Arc::new(ThreadPool::with_num_threads(threads::count())));

pub(super) struct BuiltIn {
    model: Model,
    tokeniser: Tokenizer,
}

impl BuiltIn {
    pub(super) fn load(graph: &Path, tokeniser: Tokenizer) -> Fallible<Self> {
        Ok(Self {
            model: ModelOptions::with_all_ops().prepack_weights(true).load_file(graph)?,
            tokeniser,
        })
    }
}

impl Runtime for BuiltIn {
    fn states(&self, text: &str, is_last: bool) -> Fallible<(usize, Vec<f32>)> {
        let ids: Vec<i32> =
            self.tokeniser.encode_fast(text, true)?.get_ids().iter().map(|&id| id as i32).collect();
        let tokens = ids.len();
        let mut inputs = Vec::new();
        for (name, values) in [
            ("input_ids", ids),
            ("attention_mask", vec![1; tokens]),
            ("token_type_ids", vec![0; tokens]),
        ] {
            if let Some(node) = self.model.find_node(name) {
                inputs.push((node, Value::from_shape([1, tokens], values)?.into()));
            }
        }
        let &output = self.model.output_ids().first().ok_or("the graph has no output")?;
        let threads = if is_last { Arc::clone(&ALL_THREADS) } else { ONE_THREAD.with(Arc::clone) };
        let options = RunOptions::default().with_thread_pool(Some(threads));
        // While a rayon thread waits for another pool it steals more work, so one thread would
        // take the whole queue of texts. Joining a plain thread blocks instead.
        let run = || self.model.run_n(inputs, [output], Some(options));
        let [states] =
            thread::scope(|scope| scope.spawn(run).join()).map_err(|_| "the graph crashed")??;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;
        Ok((width, states))
    }

    fn name(&self) -> Option<&'static str> {
        None
    }
}
