//! Splits a file into JSON values, so that an error can name its record.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::StreamDeserializer;
use serde_json::de::StrRead;

pub struct Records<'a> {
    text: &'a str,
    values: StreamDeserializer<'a, StrRead<'a>, IgnoredAny>,
    count: usize,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    number: usize,
    /// All the text before it.
    before: &'a str,
    text: &'a str,
}

impl<'a> Records<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, values: serde_json::Deserializer::from_str(text).into_iter(), count: 0 }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.text.len() - self.text[self.values.byte_offset()..].trim_ascii_start().len();
        let outcome = self.values.next()?;
        self.count += 1;
        let record = Record { number: self.count, before: &self.text[..start], text: "" };
        Some(match outcome {
            Ok(_) => Ok(Record { text: &self.text[start..self.values.byte_offset()], ..record }),
            Err(cause) if cause.is_eof() => {
                Err(record.fault("The file is truncated: it ends inside this record."))
            }
            Err(cause) => Err(record.fault(format!("This is not JSON: {cause}."))),
        })
    }
}

impl Record<'_> {
    pub fn fault(&self, why: impl std::fmt::Display) -> String {
        format!("record {}, at line {}: {why}", self.number, self.before.matches('\n').count() + 1)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        // The parser's own line would count from the record's start.
        let without_place =
            |why: String| why.rsplit_once(" at line ").map_or(why.clone(), |(why, _)| format!("{why}."));
        heddle_api::json::parse(self.text).map_err(|why| self.fault(without_place(why.to_string())))
    }
}
