//! Writes XML an element at a time, so that a long reply is never held whole.

use std::io;

use quick_xml::Writer;
use quick_xml::escape::partial_escape;
use quick_xml::events::{BytesDecl, BytesEnd, BytesStart, BytesText, Event};

pub struct XmlWriter {
    writer: Writer<Vec<u8>>,
    /// The last start tag, which is held back while it may still get attributes.
    pending: Option<Event<'static>>,
}

impl XmlWriter {
    pub fn new() -> Self {
        let declaration = Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), Some("yes")));
        Self { writer: Writer::new(Vec::new()), pending: Some(declaration) }
    }

    pub fn out(&mut self) -> &mut Vec<u8> {
        self.writer.get_mut()
    }

    pub fn begin_object(&mut self, name: &str) -> io::Result<()> {
        self.write_pending()?;
        self.pending = Some(Event::Start(BytesStart::new(name.to_owned())));
        Ok(())
    }

    pub fn end_object(&mut self, name: &str) -> io::Result<()> {
        self.write_pending()?;
        self.writer.write_event(Event::End(BytesEnd::new(name)))
    }

    /// A list is only its repeated element.
    pub fn begin_list(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    pub fn end_list(&mut self) -> io::Result<()> {
        Ok(())
    }

    pub fn subtype(&mut self, name: &str) -> io::Result<()> {
        if let Some(Event::Start(tag)) = &mut self.pending {
            tag.extend_attributes([
                ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
                ("xsi:type", name),
            ]);
        }
        Ok(())
    }

    pub fn text(&mut self, name: &str, text: &str) -> io::Result<()> {
        // A parser would read a bare carriage return as a line feed. XML 1.0 has no way to write the others.
        let is_unwritable = |c| matches!(c, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
        let escaped = partial_escape(text).replace('\r', "&#13;").replace(is_unwritable, "\u{fffd}");
        self.write_pending()?;
        self.writer.create_element(name).write_text_content(BytesText::from_escaped(escaped)).map(drop)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        self.pending.take().map_or(Ok(()), |event| self.writer.write_event(event))
    }
}
