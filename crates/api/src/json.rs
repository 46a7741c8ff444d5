//! Reads JSON with errors that name the field.

use serde::de::DeserializeOwned;

/// Keeps an error that quotes a huge value readable.
const MAX_MESSAGE: usize = 1000;

/// It names the field, the line and the column.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, JsonError> {
    // Tracking the path costs time, so only text that has failed is read with it.
    serde_json::from_str(text).map_err(|plain| {
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let message = traced.err().map_or_else(|| plain.to_string(), |traced| traced.to_string());
        JsonError(message.chars().take(MAX_MESSAGE).collect())
    })
}
