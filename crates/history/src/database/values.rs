//! What goes into a statement, and comes out of a query.

use std::vec;

use heddle_policy::{AppId, Name};
pub(crate) use rusqlite::types::Value;

pub(crate) trait IntoValue {
    fn into_value(self) -> Value;
}

macro_rules! convert {
    ($($kind:ty: $make:expr,)*) => {$(
        impl IntoValue for $kind {
            fn into_value(self) -> Value {
                $make(self)
            }
        }
    )*};
}

convert! {
    i64: Value::Integer,
    u64: |it: u64| Value::Integer(it.try_into().unwrap_or(i64::MAX)),
    bool: |it: bool| Value::Integer(it.into()),
    f64: Value::Real,
    Vec<u8>: Value::Blob,
    // PostgreSQL's text cannot hold a NUL.
    &str: |it: &str| Value::Text(it.replace('\0', "\u{fffd}")),
    &Name: |it: &Name| (&**it).into_value(),
    String: |it: String| it.as_str().into_value(),
    AppId: |it: AppId| Value::Text(it.to_string()),
}

impl<T: IntoValue> IntoValue for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
    }
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { Vec::from([$($crate::database::IntoValue::into_value($value)),*]) };
}
pub(crate) use values;

/// Its columns are taken from left to right. People may edit the tables, so one of another type reads as null.
pub(crate) struct Row(pub vec::IntoIter<Value>);

impl Row {
    pub(crate) fn optional_integer(&mut self) -> Option<i64> {
        if let Value::Integer(number) = self.0.next()? { Some(number) } else { None }
    }

    pub(crate) fn optional_text(&mut self) -> Option<String> {
        if let Value::Text(text) = self.0.next()? { Some(text) } else { None }
    }

    pub(crate) fn integer(&mut self) -> i64 {
        self.optional_integer().unwrap_or(0)
    }

    pub(crate) fn millis(&mut self) -> u64 {
        self.integer().max(0) as u64
    }

    pub(crate) fn real(&mut self) -> f64 {
        if let Some(Value::Real(number)) = self.0.next() { number } else { 0.0 }
    }

    pub(crate) fn text(&mut self) -> String {
        self.optional_text().unwrap_or_default()
    }

    pub(crate) fn bytes(&mut self) -> Vec<u8> {
        if let Some(Value::Blob(bytes)) = self.0.next() { bytes } else { Vec::new() }
    }
}
