//! Each model's input prefix, truncation and pooling.

use std::path::Path;

use crate::{cluster::normalise, files};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::embed) struct Preprocessing {
    pub(super) prefix: &'static str,
    pub(in crate::embed) max_tokens: usize,
    /// Whether to use CLS pooling instead of mean pooling.
    pub(super) first_token: bool,
    layer_norm: bool,
    /// The default dimension that its vectors are truncated to.
    pub(in crate::embed) dimension: Option<usize>,
}

impl Preprocessing {
    pub(in crate::embed) const MINILM: Self = Self {
        prefix: "",
        max_tokens: 256,
        first_token: false,
        layer_norm: false,
        dimension: None,
    };

    /// 2,048 tokens is the length that it was trained on.
    pub(in crate::embed) const NOMIC: Self = Self {
        prefix: "clustering: ",
        max_tokens: 2048,
        first_token: false,
        layer_norm: true,
        dimension: Some(512),
    };

    /// The settings in a Sentence Transformers folder's configuration files.
    pub(in crate::embed) fn of_folder(folder: &Path) -> Self {
        let setting = |file: &str, key: &str| {
            let text = files::read_text(&folder.join(file)).unwrap_or_default();
            serde_json::from_str::<serde_json::Value>(&text).unwrap_or_default()[key].clone()
        };
        if setting("config.json", "model_type") == "nomic_bert" {
            return Self::NOMIC;
        }
        let max_tokens = setting("sentence_bert_config.json", "max_seq_length").as_u64();
        Self {
            max_tokens: max_tokens.map_or(256, |tokens| tokens.clamp(16, 2048) as usize),
            first_token: setting("1_Pooling/config.json", "pooling_mode_cls_token") == true,
            ..Self::MINILM
        }
    }

    /// One unit vector from the states of all the tokens.
    pub(super) fn pool(self, states: &[f32], width: usize) -> Vec<f32> {
        // Scale is left to the final normalisation, in the mean and in the layer norm alike.
        let mut vector = vec![0.0; width];
        for state in states.chunks_exact(width).take(if self.first_token { 1 } else { usize::MAX })
        {
            vector.iter_mut().zip(state).for_each(|(sum, value)| *sum += value);
        }
        if self.layer_norm {
            let mean = vector.iter().sum::<f32>() / width as f32;
            vector.iter_mut().for_each(|value| *value -= mean);
        }
        normalise(&mut vector);
        vector
    }
}
