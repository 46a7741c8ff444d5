//! Standard error as the log. A log that cannot be written costs its lines, and nothing else.

use std::io::{self, IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::PIPE_BUF;
use tracing_subscriber::EnvFilter;

/// How long a reader may keep a line waiting. Once one is lost, later lines do not wait at all.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };

/// Since the last line that was written.
static LOST_LINES: AtomicU64 = AtomicU64::new(0);

pub fn start(filter: EnvFilter) {
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| Log)
        .with_ansi(stderr().is_terminal())
        .init();
}

struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut out = stderr().lock();
        let written = match LOST_LINES.load(Ordering::Relaxed) {
            0 => write_in_time(&mut out, line, PATIENCE),
            lost => {
                let note = format!("{lost} lines of the log could not be written\n");
                write_in_time(&mut out, &[note.as_bytes(), line].concat(), Timespec::default())
            }
        };
        match written {
            Ok(()) => LOST_LINES.store(0, Ordering::Relaxed),
            Err(_) => drop(LOST_LINES.fetch_add(1, Ordering::Relaxed)),
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A pipe that is ready takes `PIPE_BUF` bytes without blocking.
fn write_in_time(out: &mut io::StderrLock<'_>, text: &[u8], patience: Timespec) -> io::Result<()> {
    for piece in text.chunks(PIPE_BUF) {
        if poll(&mut [PollFd::new(out, PollFlags::OUT)], Some(&patience))? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        out.write_all(piece)?;
    }
    Ok(())
}
