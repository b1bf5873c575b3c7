//! An OpenAI-compatible embeddings endpoint.

use serde_json::{Value, json};

use crate::{
    llm::{Connection, Failure},
    stop::Stop,
    text::head,
};

/// No text has more tokens than bytes, so these keep within OpenAI's 8,192 tokens for an input and
/// 300,000 for a request.
const INPUT_BYTES: usize = 8000;
pub(super) const INPUTS_PER_REQUEST: usize = 32;

pub(super) struct Remote {
    pub(super) connection: Connection,
    pub(super) model: String,
}

impl Remote {
    /// Embeds at most [`INPUTS_PER_REQUEST`] texts, none of them empty.
    pub(super) async fn embed(
        &self,
        stop: &Stop,
        texts: &[&str],
    ) -> Result<Vec<Vec<f32>>, Failure> {
        let input: Vec<_> = texts.iter().map(|text| head(text, INPUT_BYTES)).collect();
        let answer =
            self.connection.embeddings(stop, &json!({"model": self.model, "input": input})).await?;
        in_order(&answer).filter(|vectors| vectors.len() == texts.len()).ok_or_else(|| {
            Failure::Failed("the embeddings endpoint did not give one vector for each text".into())
        })
    }
}

fn in_order(answer: &Value) -> Option<Vec<Vec<f32>>> {
    let mut items: Vec<_> = answer["data"].as_array()?.iter().collect();
    // Gemini leaves out an index of zero.
    items.sort_by_key(|item| item["index"].as_u64().unwrap_or(0));
    let number = |value: &Value| Some(value.as_f64()? as f32).filter(|number| number.is_finite());
    let vector = |item: &Value| {
        let values = item["embedding"].as_array().filter(|values| !values.is_empty())?;
        values.iter().map(number).collect()
    };
    items.into_iter().map(vector).collect()
}
