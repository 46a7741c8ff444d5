//! Standard error as the log. A log that cannot be written costs its lines, and nothing else.
//!
//! A thread of its own writes, since a write to a full pipe or a hung disk may never return.

use std::fs::File;
use std::io::{self, IsTerminal, Write, stderr};
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use tracing_subscriber::EnvFilter;

/// How long a line is waited for, so that none is lost at an exit. While it stays unwritten, later lines are dropped.
const PATIENCE: Duration = Duration::from_millis(250);

pub fn start(filter: EnvFilter) -> io::Result<()> {
    // A write that hangs must not hold the lock of standard error.
    let log = Log::to(File::from(stderr().as_fd().try_clone_to_owned()?))?;
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(stderr().is_terminal());
    subscriber.with_writer(Mutex::new(log)).init();
    Ok(())
}

struct Log {
    lines: Sender<Vec<u8>>,
    outcomes: Receiver<io::Result<()>>,
    is_writing: bool,
    /// Since the last line that was written.
    lost_lines: u64,
}

impl Log {
    fn to(mut out: impl Write + Send + 'static) -> io::Result<Self> {
        let ((lines, unwritten), (report, outcomes)) = (channel::<Vec<u8>>(), channel());
        let write_each = move || unwritten.iter().try_for_each(|line| report.send(out.write_all(&line)));
        thread::Builder::new().name("log".into()).spawn(write_each)?;
        Ok(Self { lines, outcomes, is_writing: false, lost_lines: 0 })
    }

    fn is_written(&mut self, line: &[u8]) -> bool {
        if self.is_writing && self.outcomes.try_recv().is_err() {
            return false;
        }
        let note = match self.lost_lines {
            0 => String::new(),
            lost => format!("{lost} lines of the log could not be written\n"),
        };
        let _ = self.lines.send([note.as_bytes(), line].concat());
        let outcome = self.outcomes.recv_timeout(PATIENCE);
        self.is_writing = outcome.is_err();
        !matches!(outcome, Ok(Err(_)))
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.lost_lines = if self.is_written(line) { 0 } else { self.lost_lines + 1 };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Passes each write on, and ends it when told to.
    struct HungDisk(Sender<Vec<u8>>, Receiver<()>);

    impl Write for HungDisk {
        fn write(&mut self, text: &[u8]) -> io::Result<usize> {
            self.0.send(text.into()).unwrap();
            self.1.recv().map(|()| text.len()).map_err(io::Error::other)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn lines_are_dropped_and_counted_while_a_write_hangs() {
        let ((write, writes), (end, ends)) = (channel(), channel());
        let mut log = Log::to(HungDisk(write, ends)).unwrap();
        ["hangs\n", "lost\n", "lost\n"].iter().for_each(|line| log.write_all(line.as_bytes()).unwrap());
        assert_eq!((writes.recv().unwrap(), log.lost_lines), (b"hangs\n".into(), 2));

        (0..2).for_each(|_| end.send(()).unwrap());
        while log.lost_lines > 0 {
            log.write_all(b"later\n").unwrap();
        }
        assert!(writes.recv().unwrap().ends_with(b" lines of the log could not be written\nlater\n"));
    }
}
