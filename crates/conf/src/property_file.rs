//! The properties of one `<configuration>` file and of the files that it includes.

use std::mem;
use std::path::Path;
use std::sync::Arc;

use roxmltree::Node;

use crate::file_access::FileAccess;
use crate::properties::{Layer, Property};
use crate::report::{Place, Problem, Report, SourceFile, problem, quoted};
use crate::spelling::did_you_mean;
use crate::xml;

const MAX_INCLUDE_DEPTH: usize = 8;
const MAX_INCLUDES: usize = 1000;
const MAX_TOTAL_BYTES: usize = 128 << 20;
const PARTS: [&str; 7] = ["name", "value", "final", "description", "source", "tag", "on-ambari-upgrade"];

/// The properties in the order written. `folder` stands for Hadoop's class path.
pub(super) fn read(
    file: &Arc<SourceFile>,
    folder: &Path,
    file_access: &FileAccess,
    layer: Layer,
) -> (Vec<(String, Property)>, Report) {
    let mut parser = Parser {
        folder,
        file_access,
        layer,
        open: OpenProperty::default(),
        found: Vec::new(),
        report: Report::default(),
        includes: 0,
        bytes: 0,
    };
    parser.file(file, 0);
    (parser.found, parser.report)
}

/// The property being read. Hadoop keeps just one, however the elements nest.
#[derive(Default)]
struct OpenProperty {
    name: Option<(String, Place)>,
    value: Option<String>,
    is_final: bool,
}

struct Parser<'a> {
    folder: &'a Path,
    file_access: &'a FileAccess,
    layer: Layer,
    open: OpenProperty,
    found: Vec<(String, Property)>,
    report: Report,
    includes: usize,
    bytes: usize,
}

impl Parser<'_> {
    fn file(&mut self, file: &Arc<SourceFile>, depth: usize) {
        self.bytes += file.text.len();
        let first = self.found.len();
        match xml::parse(file) {
            Ok(document) => self.element(file, document.root_element(), depth),
            Err(error) => self.report.errors.push(*error),
        }
        if self.file_access.is_sent(file) {
            self.found[first..].iter_mut().for_each(|(_, property)| property.layer = Layer::Request);
        }
    }

    fn warn(&mut self, file: &Arc<SourceFile>, element: Node<'_, '_>, problem: Problem) {
        let key = self.open.name.as_ref().map(|(name, _)| name.as_str());
        self.report.warnings.push(problem.at(&xml::place(file, element), key));
    }

    fn children(&mut self, file: &Arc<SourceFile>, parent: Node<'_, '_>, depth: usize) {
        xml::elements(parent).for_each(|child| self.element(file, child, depth));
    }

    fn element(&mut self, file: &Arc<SourceFile>, element: Node<'_, '_>, depth: usize) {
        let tag = xml::tag(element);
        match tag {
            "property" => self.property(file, element, depth),
            "include" => self.include(file, element, depth),
            "name" | "value" | "final" => self.part(file, element),
            "description" => {}
            _ => {
                let meant =
                    did_you_mean(tag, PARTS.into_iter().chain(["property"])).filter(|meant| *meant != tag);
                if let Some(meant) = meant {
                    self.warn(
                        file,
                        element,
                        problem(format!("<{tag}> is ignored."), format!("Write <{meant}>.")),
                    );
                }
                self.children(file, element, depth);
            }
        }
    }

    fn part(&mut self, file: &Arc<SourceFile>, element: Node<'_, '_>) {
        let (tag, text) = (xml::tag(element), xml::text(element));
        if !element.ancestors().any(|ancestor| xml::tag(ancestor) == "property") {
            if tag == "name" {
                let message =
                    format!("{} is ignored, because it is not in a <property>.", quoted(text.trim()));
                self.warn(file, element, problem(message, "Put each <name> and <value> in a <property>."));
            }
            return;
        }
        let follows_own_kind = element.prev_siblings().skip(1).any(|earlier| xml::tag(earlier) == tag);
        if follows_own_kind {
            let message = format!("The property has more than one <{tag}>, and only the last counts.");
            self.warn(file, element, problem(message, "Give each setting a <property> of its own."));
        }
        match tag {
            "final" => self.open.is_final = text == "true",
            _ if text.is_empty() => {}
            "name" => self.open.name = Some((text.trim().to_owned(), xml::place(file, element))),
            _ => {
                self.open.value = Some(text);
                // A message quotes the name and the value together when they are neighbours.
                if let Some((_, Place::Span(_, span))) = &mut self.open.name
                    && element.prev_sibling_element().is_some_and(|before| before.range() == *span)
                {
                    span.end = span.end.max(element.range().end);
                }
            }
        }
    }

    fn property(&mut self, file: &Arc<SourceFile>, element: Node<'_, '_>, depth: usize) {
        if self.open.name.is_some() {
            let message = "The setting is lost, because another <property> begins inside its own.";
            self.warn(file, element, problem(message, "Close each <property> before the next."));
        }
        self.open = OpenProperty {
            name: element.attribute("name").map(|name| (name.trim().to_owned(), xml::place(file, element))),
            value: element.attribute("value").map(str::to_owned),
            is_final: element.attribute("final") == Some("true"),
        };
        self.children(file, element, depth);
        let OpenProperty { name, value, is_final } = mem::take(&mut self.open);
        match name {
            Some((name, place))
                if name.contains('\u{fffd}') || value.iter().any(|it| it.contains('\u{fffd}')) =>
            {
                let fix = "Save the file as UTF-8, or name its encoding in <?xml … ?>.";
                self.report
                    .warnings
                    .push(problem("Some of its bytes are not valid text.", fix).at(&place, Some(&name)));
                self.found.push((name, Property { value, is_final, layer: self.layer, place }));
            }
            Some((name, place)) => {
                self.found.push((name, Property { value, is_final, layer: self.layer, place }))
            }
            None if value.is_some() => {
                self.warn(file, element, problem("A property has no name.", "Add its <name>."))
            }
            None => {}
        }
    }

    fn include(&mut self, file: &Arc<SourceFile>, element: Node<'_, '_>, depth: usize) {
        let Some(href) = element.attribute("href") else { return };
        let beside = Path::new(&file.name).parent().unwrap_or(self.folder);
        let candidates = [self.folder, beside].map(|folder| xml::local_path(href, folder));
        let fallback = xml::elements(element).find(|child| xml::tag(*child) == "fallback");
        self.includes += 1;
        let refusal = if self.layer == Layer::Request {
            problem("A configuration sent in a request cannot include files.", "Write the properties out.")
        } else if depth >= MAX_INCLUDE_DEPTH {
            problem(
                format!("Includes nest more than {MAX_INCLUDE_DEPTH} deep."),
                "Look for a file that includes itself.",
            )
        } else if self.includes > MAX_INCLUDES || self.bytes > MAX_TOTAL_BYTES {
            problem(
                format!("There are over {MAX_INCLUDES} includes, or over 128 MiB of them."),
                "Merge the files.",
            )
        } else if candidates[0].is_none() {
            problem(
                format!("{} is not a local file.", quoted(href)),
                "Copy it into the configuration folder.",
            )
        } else if let Some(path) = candidates.iter().flatten().find(|path| self.file_access.has(path)) {
            return match self.file_access.read(path) {
                Ok(included) => self.file(&included, depth + 1),
                Err(error) => self.report.errors.push(*error),
            };
        } else if let Some(fallback) = fallback {
            return self.children(file, fallback, depth);
        } else {
            problem(
                format!("The included file {} does not exist.", quoted(href)),
                "Create it, or add a <fallback/>.",
            )
        };
        self.report.errors.push(refusal.at(&xml::place(file, element), None));
    }
}
