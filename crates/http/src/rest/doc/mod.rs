//! Writes one reply as JSON or XML, in the notations of Hadoop's web services.

mod json;
mod xml;

use std::fmt::Debug;
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header::{Accept, Header};
use heddle_policy::config::{ResourceTypes, SchedulerConfig};
use heddle_policy::{AppId, AttemptId, ContainerId, Name, NodeId, Resources};
use json::JsonWriter;
use serde::Serialize;
use xml::XmlWriter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Xml,
}

/// The name of a reply's outermost element, and which of Hadoop's three JSON notations it uses.
#[derive(Clone, Copy, Debug)]
pub enum Root {
    /// `{"name": {…}}`
    Wrapped(&'static str),
    /// `{…}`
    Bare(&'static str),
    /// `{…}`, with numbers and booleans as strings, a list of one as that item, and an empty object as null.
    Quoted(&'static str),
}

pub struct Doc {
    writer: Writer,
    root: Root,
    /// Names the resources. A reply without amounts needs none.
    config: Option<Arc<SchedulerConfig>>,
}

enum Writer {
    Json(JsonWriter),
    Xml(XmlWriter),
}

/// Calls the method that both writers have. They write to memory, which cannot fail.
macro_rules! write_with {
    ($doc:expr, $($call:tt)+) => {
        match &mut $doc.writer {
            Writer::Json(writer) => writer.$($call)+,
            Writer::Xml(writer) => writer.$($call)+,
        }
        .expect("memory takes every write")
    };
}

/// Writes `name => value` pairs in order. A `None` is left out.
macro_rules! fields {
    ($doc:expr; $($name:expr => $value:expr),+ $(,)?) => {{ $($doc.put($name, &$value);)+ }};
}
pub(crate) use fields;

impl Format {
    /// JSON, unless the client prefers XML. A browser asks for XML too, and Hadoop gives it that.
    pub fn accepted_by(request: &HttpRequest) -> Self {
        let ranked = Accept::parse(request).map(|accept| accept.ranked()).unwrap_or_default();
        let known = ranked.iter().find_map(|kind| match kind.subtype().as_str() {
            "json" | "*" => Some(Self::Json),
            "xml" => Some(Self::Xml),
            _ => None,
        });
        known.unwrap_or(Self::Json)
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json; charset=utf-8",
            Self::Xml => "application/xml; charset=utf-8",
        }
    }
}

impl Doc {
    pub fn new(format: Format, root: Root, config: Option<Arc<SchedulerConfig>>) -> Self {
        let writer = match format {
            Format::Json => Writer::Json(JsonWriter::new(matches!(root, Root::Quoted(_)))),
            Format::Xml => Writer::Xml(XmlWriter::new()),
        };
        let mut doc = Self { writer, root, config };
        doc.root_name().into_iter().for_each(|name| doc.enter(name));
        doc
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.root_name().into_iter().for_each(|name| self.leave(name));
        if let Writer::Json(writer) = &mut self.writer {
            writer.finish().expect("memory takes every write");
        }
        self.take()
    }

    /// `None` if the outermost element has no name in this notation.
    fn root_name(&self) -> Option<&'static str> {
        match (&self.writer, self.root) {
            (_, Root::Wrapped(name)) | (Writer::Xml(_), Root::Bare(name) | Root::Quoted(name)) => Some(name),
            (Writer::Json(_), _) => None,
        }
    }

    /// The bytes written and not yet taken.
    pub fn buffered(&mut self) -> &mut Vec<u8> {
        match &mut self.writer {
            Writer::Json(writer) => &mut writer.out,
            Writer::Xml(writer) => writer.out(),
        }
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.buffered())
    }

    pub fn put(&mut self, name: &str, value: &(impl Field + ?Sized)) {
        value.write(name, self);
    }

    pub fn object(&mut self, name: &str, fill: impl FnOnce(&mut Self)) {
        self.enter(name);
        fill(self);
        self.leave(name);
    }

    pub fn empty(&mut self, name: &str) {
        self.object(name, |_| {});
    }

    /// Names the open object's subtype. It must come before the object's fields.
    pub fn subtype(&mut self, name: &str) {
        write_with!(self, subtype(name));
    }

    /// An array of objects, or a repeated element. Like Hadoop, this leaves an empty one out.
    pub fn list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Self, T),
    ) {
        self.repeated(name, items, |doc, item| doc.object(name, |doc| fill(doc, item)));
    }

    pub fn texts<T: AsRef<str>>(&mut self, name: &str, items: impl IntoIterator<Item = T>) {
        self.repeated(name, items, |doc, text| doc.text(name, text.as_ref()));
    }

    fn repeated<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let (mut items, mut count) = (items.into_iter().peekable(), 0);
        while let Some(item) = items.next() {
            if count == 0 {
                if items.peek().is_none() && matches!(self.root, Root::Quoted(_)) {
                    return write(self, item);
                }
                write_with!(self, begin_list(name));
            }
            write(self, item);
            count += 1;
        }
        self.end_list(count);
    }

    /// Opens an object that is written piece by piece, up to [`Self::leave`].
    pub fn enter(&mut self, name: &str) {
        write_with!(self, begin_object(name));
    }

    /// The same for one object of a list. [`Self::end_list`] follows the last.
    pub fn enter_item(&mut self, name: &str, position: usize) {
        if position == 0 {
            write_with!(self, begin_list(name));
        }
        self.enter(name);
    }

    pub fn leave(&mut self, name: &str) {
        write_with!(self, end_object(name));
    }

    pub fn end_list(&mut self, count: usize) {
        if count > 0 {
            write_with!(self, end_list());
        }
    }

    fn text(&mut self, name: &str, text: &str) {
        write_with!(self, text(name, text));
    }

    /// A number or a boolean.
    fn scalar(&mut self, name: &str, value: impl Serialize + Debug) {
        match (&mut self.writer, self.root) {
            (Writer::Json(writer), Root::Wrapped(_) | Root::Bare(_)) => {
                writer.value(name, value).expect("memory takes every write");
            }
            _ => self.text(name, &format!("{value:?}")),
        }
    }

    /// The fields of Hadoop's `ResourceInfo`, in the open object.
    pub fn amount(&mut self, amount: Resources) {
        // Java clients read vcores into an int.
        let amount = amount.with(heddle_policy::resources::VCORES, amount.vcores().min(i32::MAX.into()));
        fields!(self; "memory" => amount.mb(), "vCores" => amount.vcores());
        let Some(config) = self.config.clone() else { return };
        let ResourceTypes { kinds } = &config.types;
        self.object("resourceInformations", |doc| {
            doc.list("resourceInformation", kinds.iter().zip(amount.0), |doc, (kind, value)| {
                doc.empty("attributes");
                fields!(doc;
                    "maximumAllocation" => i64::MAX,
                    "minimumAllocation" => 0,
                    "name" => kind.name,
                    "resourceType" => "COUNTABLE",
                    "units" => kind.unit,
                    "value" => value,
                );
            });
        });
    }
}

pub trait Field {
    fn write(&self, name: &str, doc: &mut Doc);
}

macro_rules! field {
    ($($kind:ty),+ => |$value:ident, $name:ident, $doc:ident| $body:expr) => {$(
        impl Field for $kind {
            fn write(&self, $name: &str, $doc: &mut Doc) {
                let $value = self;
                $body
            }
        }
    )+};
}

field!(bool, i32, i64, u32, u64, usize => |value, name, doc| doc.scalar(name, value));
field!(f32 => |value, name, doc| doc.scalar(name, if value.is_finite() { *value } else { 0.0 }));
field!(str, String, Name => |value, name, doc| doc.text(name, value));
field!(AppId, AttemptId, ContainerId, NodeId => |value, name, doc| doc.text(name, &value.to_string()));
field!(Resources => |value, name, doc| doc.object(name, |doc| doc.amount(*value)));

impl<T: Field + ?Sized> Field for &T {
    fn write(&self, name: &str, doc: &mut Doc) {
        (**self).write(name, doc);
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, name: &str, doc: &mut Doc) {
        if let Some(value) = self {
            value.write(name, doc);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(format: Format, root: Root) -> String {
        let mut doc = Doc::new(format, root, None);
        doc.list("none", [0; 0], |_, _| {});
        doc.list("item", [1, 2], |doc, number| doc.put("n", &number));
        doc.empty("blank");
        doc.texts("tag", ["<a&\u{1b}\r"]);
        fields!(doc; "gone" => None::<bool>, "share" => f32::NAN);
        String::from_utf8(doc.finish()).unwrap()
    }

    #[test]
    fn json_comes_in_hadoops_three_notations() {
        let bare = r#"{"item":[{"n":1},{"n":2}],"blank":{},"tag":["<a&\u001b\r"],"share":0.0}"#;
        assert_eq!(sample(Format::Json, Root::Bare("top")), bare);
        assert_eq!(sample(Format::Json, Root::Wrapped("top")), format!(r#"{{"top":{bare}}}"#));
        let quoted = r#"{"item":[{"n":"1"},{"n":"2"}],"blank":null,"tag":"<a&\u001b\r","share":"0.0"}"#;
        assert_eq!(sample(Format::Json, Root::Quoted("top")), quoted);
    }

    #[test]
    fn xml_stays_well_formed_whatever_the_text() {
        let xml = sample(Format::Xml, Root::Bare("top"));
        let tree = roxmltree::Document::parse(&xml).unwrap();
        let names: Vec<_> = tree.root_element().children().map(|child| child.tag_name().name()).collect();
        assert_eq!(names, ["item", "item", "blank", "tag", "share"]);
        let tag = tree.descendants().find(|node| node.has_tag_name("tag")).unwrap();
        assert_eq!(tag.text(), Some("<a&\u{fffd}\r"));
    }
}
