//! Splits a file into JSON values, so that an error can name its record.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::StreamDeserializer;
use serde_json::de::StrRead;

use super::WorkloadError;

pub struct JsonRecords<'a> {
    text: &'a str,
    values: StreamDeserializer<'a, StrRead<'a>, IgnoredAny>,
    count: usize,
}

#[derive(Clone, Copy)]
pub struct JsonRecord<'a> {
    number: usize,
    /// All the text before it.
    before: &'a str,
    text: &'a str,
}

impl<'a> JsonRecords<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, values: serde_json::Deserializer::from_str(text).into_iter(), count: 0 }
    }
}

impl<'a> Iterator for JsonRecords<'a> {
    type Item = Result<JsonRecord<'a>, WorkloadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.text.len() - self.text[self.values.byte_offset()..].trim_ascii_start().len();
        let outcome = self.values.next()?;
        self.count += 1;
        let record = JsonRecord { number: self.count, before: &self.text[..start], text: "" };
        Some(match outcome {
            Ok(_) => Ok(JsonRecord { text: &self.text[start..self.values.byte_offset()], ..record }),
            Err(cause) if cause.is_eof() => Err(record.locate(WorkloadError::TruncatedRecord)),
            Err(cause) => Err(record.locate(WorkloadError::NotJson(cause))),
        })
    }
}

impl JsonRecord<'_> {
    pub fn locate(&self, cause: WorkloadError) -> WorkloadError {
        let line = self.before.matches('\n').count() + 1;
        WorkloadError::InRecord { number: self.number, line, cause: Box::new(cause) }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, WorkloadError> {
        heddle_api::json::parse(self.text).map_err(|why| self.locate(WorkloadError::BadField(why)))
    }
}
