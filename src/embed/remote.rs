//! An OpenAI-compatible embeddings endpoint.

use std::sync::{Arc, Once};

use serde_json::Value;

use crate::{
    Endpoint, Progress, Result, Warning,
    llm::{Connection, Failure, Overflow},
    stop::Stop,
    text::head,
};

/// No text has more tokens than bytes, so these keep within OpenAI's 8,192 tokens for an input and
/// 300,000 for a request.
const INPUT_BYTES: usize = 8000;
pub(super) const INPUTS_PER_REQUEST: usize = 32;
/// A server that finds this too long is not refusing for length.
const MIN_INPUT_BYTES: usize = 32;

pub(super) struct Remote {
    connection: Connection,
    model: String,
    progress: Arc<dyn Progress>,
    warning: Once,
}

impl Remote {
    pub(super) fn new(
        model: &str,
        endpoint: &Endpoint,
        progress: Arc<dyn Progress>,
    ) -> Result<Self> {
        let connection = Connection::new(endpoint)?;
        Ok(Self { connection, model: model.into(), progress, warning: Once::new() })
    }

    /// Embeds at most [`INPUTS_PER_REQUEST`] texts, none of them empty.
    pub(super) async fn embed(
        &self,
        stop: &Stop,
        texts: &[&str],
    ) -> Result<Vec<Vec<f32>>, Failure> {
        let texts: Vec<_> = texts.iter().map(|text| head(text, INPUT_BYTES)).collect();
        if texts.len() > 1
            && let Ok(vectors) = self.request(stop, &texts).await?
        {
            return Ok(vectors);
        }
        // The server does not say which text is too long, and no vector may depend on its batch.
        let mut vectors = Vec::new();
        for text in texts {
            vectors.extend(self.embed_what_fits(stop, text).await?);
        }
        Ok(vectors)
    }

    /// Cuts a text's end until the server takes it.
    async fn embed_what_fits(&self, stop: &Stop, mut text: &str) -> Result<Vec<Vec<f32>>, Failure> {
        loop {
            let overflow = match self.request(stop, &[text]).await? {
                Ok(vectors) => return Ok(vectors),
                Err(_) if text.len() <= MIN_INPUT_BYTES => {
                    let cause = "the embeddings endpoint finds even a few words too long";
                    return Err(Failure::Failed(cause.into()));
                }
                Err(overflow) => overflow,
            };
            self.warning.call_once(|| {
                self.progress.warn(&Warning::EmbeddingsShortened { tokens: overflow.window });
            });
            let share = match (overflow.window, overflow.prompt) {
                (Some(limit), Some(tokens)) if limit < tokens => 0.9 * limit as f64 / tokens as f64,
                _ => 0.5,
            };
            text = head(text, MIN_INPUT_BYTES.max((text.len() as f64 * share) as usize));
        }
    }

    async fn request(
        &self,
        stop: &Stop,
        texts: &[&str],
    ) -> Result<Result<Vec<Vec<f32>>, Overflow>, Failure> {
        let answer = match self.connection.embeddings(stop, &self.model, texts).await? {
            Ok(answer) => answer,
            Err(overflow) => return Ok(Err(overflow)),
        };
        in_order(&answer).filter(|vectors| vectors.len() == texts.len()).map(Ok).ok_or_else(|| {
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
