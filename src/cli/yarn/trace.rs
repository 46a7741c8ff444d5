//! `heddle trace`

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use heddle_api::text::counted;
use heddle_simulate::trace::Record;
use tokio::signal::unix::{SignalKind, signal};

use super::Done;
use super::client::{Failure, Server, refused};
use crate::cli::values::read_seconds;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write. It must not exist yet
    file: PathBuf,
    /// For how long to record, such as 90s or 24h [default: until interrupted]
    #[arg(long, value_name = "TIME", value_parser = read_seconds)]
    duration: Option<u32>,
    #[command(flatten)]
    server: Server,
}

/// A flag that Ctrl-C or `kill` raises.
fn interruption() -> std::io::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let flag = Arc::new(AtomicBool::new(false));
    let raised = flag.clone();
    thread::spawn(move || {
        runtime.block_on(async { tokio::select!(_ = interrupt.recv() => {}, _ = terminate.recv() => {}) });
        raised.store(true, Ordering::Relaxed);
    });
    Ok(flag)
}

pub fn run(Arguments { file, duration, server }: Arguments) -> Done {
    let unwritable = |cause: std::io::Error| refused(format!("{}: {cause}", file.display()));
    let seconds = duration.map(|seconds| seconds.to_string());
    let query = Vec::from_iter(seconds.as_deref().map(|seconds| ("seconds", seconds)));
    let mut stream = BufReader::new(server.connect()?.api.follow(&["trace"], &query)?);
    // It names every user and application.
    let created = File::options().write(true).create_new(true).mode(0o600).open(&file);
    let (mut out, is_interrupted) =
        (BufWriter::new(created.map_err(unwritable)?), interruption().map_err(refused)?);
    eprintln!("Recording to {}. Ctrl-C ends the trace.", file.display());

    // Records come in batches, each closed by the time. Only whole batches are kept.
    let (mut batch, mut line, mut until, mut records) = (String::new(), String::new(), 0, 0);
    let cut_short = loop {
        line.clear();
        if stream.read_line(&mut line).is_err() || !line.ends_with('\n') {
            break Some("the server went away".to_owned());
        }
        let Some(batch_end) = Record::batch_end(&line) else {
            batch += &line;
            continue;
        };
        records += batch.lines().count();
        out.write_all(std::mem::take(&mut batch).as_bytes()).map_err(unwritable)?;
        until = batch_end.at;
        if batch_end.is_last || is_interrupted.load(Ordering::Relaxed) {
            break batch_end.why;
        }
    };
    let mut last = Vec::new();
    Record::Stop { at: until, why: cut_short.clone() }.write(&mut last);
    out.write_all(&last).and_then(|()| out.flush()).map_err(unwritable)?;
    eprintln!("Wrote {}.", counted(records + 1, "record"));
    cut_short.map_or(Ok(()), |why| Err(Failure::Incomplete(format!("the trace ends early: {why}."))))
}
