//! Changes one setting in the text of a scheduler's file, and leaves the rest as it was written.

use std::ops::Range;

use quick_xml::escape::escape;
use roxmltree::{Document, Node, ParsingOptions};

use crate::xml::{elements, tag, text};

fn parse(text: &str) -> Option<Document<'_>> {
    Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() }).ok()
}

fn spliced(text: &str, range: Range<usize>, new: &str) -> String {
    [&text[..range.start], new, &text[range.end..]].concat()
}

/// Adds `new` as the last child, on a line of its own if the closing tag has one.
fn with_child(text: &str, parent: Node<'_, '_>, new: &str) -> Option<String> {
    let Range { start, end } = parent.range();
    if text[..end].ends_with("/>") {
        return Some(spliced(text, end - 2..end, &format!(">{new}</{}>", tag(parent))));
    }
    let closing = start + text[start..end].rfind("</")?;
    let line = text[..closing].trim_end_matches([' ', '\t']).len();
    Some(match text[..line].strip_suffix('\n') {
        Some(before) => {
            let ending = if before.ends_with('\r') { "\r\n" } else { "\n" };
            spliced(text, line..line, &format!("{}  {new}{ending}", &text[line..closing]))
        }
        None => spliced(text, closing..closing, new),
    })
}

fn with_element(text: &str, parent: Node<'_, '_>, name: &str, value: &str) -> Option<String> {
    let new = format!("<{name}>{}</{name}>", escape(value));
    match elements(parent).filter(|it| tag(*it) == name).last() {
        Some(old) => Some(spliced(text, old.range(), &new)),
        None => with_child(text, parent, &new),
    }
}

/// For `capacity-scheduler.xml`. `None` if the text is not XML.
pub fn set_property(file: &str, key: &str, value: &str) -> Option<String> {
    let document = parse(file)?;
    let is_its =
        |property: &Node<'_, '_>| elements(*property).any(|it| tag(it) == "name" && text(it).trim() == key);
    match elements(document.root_element()).filter(is_its).last() {
        Some(property) => with_element(file, property, "value", value),
        None => {
            let new =
                format!("<property><name>{}</name><value>{}</value></property>", escape(key), escape(value));
            with_child(file, document.root_element(), &new)
        }
    }
}

/// For Fair's allocation file. `None` if it does not declare the queue at `path`.
pub fn set_queue_element(file: &str, path: &str, name: &str, value: &str) -> Option<String> {
    fn child<'a, 'i>(parent: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
        let is_queue = |it: &Node<'_, '_>| matches!(tag(*it), "queue" | "pool");
        elements(parent).filter(is_queue).find(|it| it.attribute("name").map(str::trim) == Some(name))
    }
    let document = parse(file)?;
    let top = child(document.root_element(), "root").unwrap_or(document.root_element());
    with_element(file, path.strip_prefix("root.")?.split('.').try_fold(top, child)?, name, value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_replaced_or_added_and_nothing_else_moves() {
        let file = "<configuration>\r\n  <!-- a --><property><name> a </name><value>1</value></property>\r\n</configuration>";
        assert_eq!(set_property(file, "a", "<2").unwrap(), file.replace(">1<", ">&lt;2<"));
        let added = "  <property><name>b</name><value>3</value></property>\r\n</conf";
        assert_eq!(set_property(file, "b", "3").unwrap(), file.replace("</conf", added));

        let file = r#"<allocations><queue name="a"><queue name="b"/></queue></allocations>"#;
        let changed = set_queue_element(file, "root.a.b", "weight", "2").unwrap();
        assert_eq!(changed, file.replace("/>", "><weight>2</weight></queue>"));
        assert_eq!(set_queue_element(file, "root.b", "weight", "2"), None);
    }
}
