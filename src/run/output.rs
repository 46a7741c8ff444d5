//! Passes a container's `stdout` and `stderr` on to this process's own.

use std::io::{self, Read, Write};

use console::style;
use heddle_api::logs::{NodeFault, NodeLogs};
use heddle_policy::ContainerId;

use super::Job;

const CHUNK: usize = 64 << 10;
/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 1 << 20;

pub enum OutputError {
    Node(NodeFault),
    Unwritable(io::Error),
}

pub struct Output {
    node: NodeLogs,
    container: ContainerId,
    streams: [Stream; 2],
}

struct Stream {
    name: &'static str,
    write: fn(&[u8]) -> io::Result<()>,
    fetched: u64,
    /// `None` passes bytes on as they come.
    lines: Option<Lines>,
}

impl Output {
    pub fn new(node: NodeLogs, container: ContainerId, job: &Job, copy: u32) -> Self {
        let width = (job.copies - 1).to_string().len();
        let label = || style(format!("[{copy:>width$}] ")).dim();
        let stream = |name, write, label: String| {
            let prefix = if job.prefix { label } else { String::new() };
            let lines = (job.prefix || job.copies > 1).then(|| Lines { prefix, held: Vec::new() });
            Stream { name, write, fetched: 0, lines }
        };
        let streams = [
            stream("stdout", |bytes| flushed(io::stdout().lock(), bytes), label().to_string()),
            stream("stderr", |bytes| flushed(io::stderr().lock(), bytes), label().for_stderr().to_string()),
        ];
        Self { node, container, streams }
    }

    /// Ends the lines that are held. It blocks.
    pub fn finish(&mut self) -> Result<(), OutputError> {
        for stream in &mut self.streams {
            let rest = stream.lines.as_mut().map(Lines::finish).unwrap_or_default();
            (stream.write)(&rest).map_err(OutputError::Unwritable)?;
        }
        Ok(())
    }

    /// Returns whether there was anything new. It blocks.
    pub fn forward(&mut self) -> Result<bool, OutputError> {
        let files = self.node.files(self.container).map_err(OutputError::Node)?;
        let (mut chunk, mut has_changes) = (vec![0; CHUNK], false);
        for stream in &mut self.streams {
            let Some(file) = files.iter().find(|file| file.name == stream.name) else { continue };
            let mut reader = self.node.read(self.container, file, stream.fetched..file.bytes);
            while let count @ 1.. = reader
                .read(&mut chunk)
                .map_err(|cause| OutputError::Node(NodeFault::Silent(cause.to_string())))?
            {
                (stream.fetched, has_changes) = (stream.fetched + count as u64, true);
                let lines = stream.lines.as_mut().map(|lines| lines.take(&chunk[..count]));
                (stream.write)(lines.as_deref().unwrap_or(&chunk[..count]))
                    .map_err(OutputError::Unwritable)?;
            }
        }
        Ok(has_changes)
    }
}

fn flushed(mut out: impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(bytes).and_then(|()| out.flush())
}

/// Keeps the lines of several copies from running into each other.
struct Lines {
    prefix: String,
    held: Vec<u8>,
}

impl Lines {
    /// The lines that `bytes` completes.
    fn take(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.held.extend(piece);
            if piece.ends_with(b"\n") || self.held.len() >= LONGEST_LINE {
                out.extend(self.prefix.as_bytes());
                out.append(&mut self.held);
            }
        }
        out
    }

    fn finish(&mut self) -> Vec<u8> {
        if self.held.is_empty() { Vec::new() } else { self.take(b"\n") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_held_until_it_is_whole() {
        let mut lines = Lines { prefix: "[1] ".into(), held: Vec::new() };
        assert_eq!(lines.take(b"one\ntw"), b"[1] one\n");
        assert_eq!(lines.take(b"o\n\nthree"), b"[1] two\n[1] \n");
        assert_eq!(lines.finish(), b"[1] three\n");
        assert_eq!(lines.finish(), b"");
    }
}
