//! The audit log: one line of JSON for each write, granted or refused. A thread of its own writes it.

mod file;

use std::fmt::Write;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender};
use file::RollingFile;
use heddle_api::time::iso8601;
use heddle_policy::AppId;
use serde::Serialize;

const DEFAULT_FILE: &str = "audit.log";
/// Room for every node of a large cluster to register at once.
const MAX_WAITING: usize = 100_000;
const MAX_TEXT_BYTES: usize = 1000;
/// The writer's rest when it has caught up, so that a wave of records does not wake it once for each.
const BATCHING_PAUSE: Duration = Duration::from_millis(5);
const LAST_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub outcome: Outcome,
    /// `None` if the caller named nobody, or its token was not taken.
    pub user: Option<String>,
    /// Who acted for `user`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_user: Option<String>,
    /// Whether a token or the kernel showed who called, or showed an account that may name anyone.
    pub proved: bool,
    /// The account on this machine that owns the calling socket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    pub from: Option<IpAddr>,
    /// An HTTP method and path, or an RPC method.
    pub action: String,
    /// What was to change, where the action does not say.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Granted,
    Refused,
    /// The caller hung up first. The write may have been made.
    #[default]
    Unknown,
}

impl Entry {
    pub fn decided(self, refusal: Option<String>) -> Self {
        let outcome = if refusal.is_some() { Outcome::Refused } else { Outcome::Granted };
        Self { outcome, reason: refusal, ..self }
    }

    fn clip(&mut self) {
        let optional = [&mut self.user, &mut self.real_user, &mut self.reason].into_iter().flatten();
        for text in optional.chain([&mut self.action, &mut self.subject]) {
            if text.len() > MAX_TEXT_BYTES {
                *text = format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
            }
        }
    }
}

/// The subject of a submission or a move.
pub fn app_to_queue(app: AppId, queue: &str) -> String {
    if queue.is_empty() { app.to_string() } else { format!("{app} to {queue}") }
}

/// The subject of a renewal or a cancellation. It is no secret.
pub fn delegation_token(token: &heddle_wire::messages::Token) -> String {
    let identifier = token.delegation().and_then(Result::ok);
    identifier.map(|it| format!("token {} of {}", it.sequence_number, it.owner)).unwrap_or_default()
}

enum Message {
    Record(SystemTime, Box<Entry>),
    Flush(Sender<()>),
}

pub struct AuditLog {
    writer: Sender<Message>,
    /// Records that wait for the writer.
    waiting: Arc<AtomicU64>,
    lost: AtomicU64,
}

impl AuditLog {
    /// Records go to `file`, or else into `data_dir`, or else to the log.
    pub fn open(file: Option<&Path>, data_dir: Option<&Path>) -> io::Result<Self> {
        let file = match file {
            Some(path) => Some(RollingFile::at(path.to_owned()).opened()?),
            None => data_dir.map(|dir| RollingFile::at(dir.join(DEFAULT_FILE))),
        };
        // A bounded channel would take the memory for all its places at start-up.
        let ((writer, inbox), waiting) = (crossbeam_channel::unbounded(), Arc::new(AtomicU64::new(0)));
        let count = waiting.clone();
        thread::Builder::new().name("audit".into()).spawn(move || write(&inbox, &count, file))?;
        Ok(Self { writer, waiting, lost: AtomicU64::new(0) })
    }

    /// It never waits: a disk that hangs must not hold up heartbeats.
    pub fn record(&self, mut entry: Entry) {
        if self.waiting.load(Ordering::Relaxed) >= MAX_WAITING as u64 {
            self.lost.fetch_add(1, Ordering::Relaxed);
            return;
        }
        entry.clip();
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let _ = self.writer.send(Message::Record(SystemTime::now(), Box::new(entry)));
    }

    /// How many records found no room to wait in.
    pub fn lost(&self) -> u64 {
        self.lost.load(Ordering::Relaxed)
    }

    /// Waits a moment for what has been recorded to be written, before the process ends.
    pub fn flush(&self) {
        let (done, wait) = crossbeam_channel::bounded(1);
        let _ = self.writer.send(Message::Flush(done));
        let _ = wait.recv_timeout(LAST_WAIT);
    }
}

fn write(inbox: &Receiver<Message>, waiting: &AtomicU64, mut file: Option<RollingFile>) {
    for message in inbox {
        match message {
            Message::Flush(done) => drop(done),
            Message::Record(time, entry) => {
                let line = line(time, &entry);
                match file.as_mut().map(|file| file.append(&line)) {
                    Some(Ok(())) => {}
                    Some(Err(cause)) => tracing::error!(target: "heddle::audit", "{cause}: {line}"),
                    None => tracing::info!(target: "heddle::audit", "{line}"),
                }
                if waiting.fetch_sub(1, Ordering::Relaxed) == 1 {
                    thread::sleep(BATCHING_PAUSE);
                }
            }
        }
    }
}

/// JSON leaves alone some characters that end a line, steer a terminal or reverse the text.
fn line(time: SystemTime, entry: &Entry) -> String {
    #[derive(Serialize)]
    struct Record<'a> {
        time: String,
        #[serde(flatten)]
        entry: &'a Entry,
    }
    let millis = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
    let json = serde_json::to_string(&Record { time: iso8601(millis as u64), entry }).unwrap_or_default();
    json.chars().fold(String::with_capacity(json.len()), |mut line, c| {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            let _ = write!(line, "\\u{:04x}", c as u32);
        } else {
            line.push(c);
        }
        line
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_one_value_on_one_line() {
        let text = "a\"}\n{\"user\":\"root\u{1b}[2J\u{85}\u{9b}\u{2028}\u{202e}";
        let line = line(SystemTime::UNIX_EPOCH, &Entry { subject: text.into(), ..Entry::default() });
        assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["subject"], text);
    }

    #[test]
    fn records_beyond_the_room_are_counted_and_hold_nobody_up() {
        let (writer, stuck) = crossbeam_channel::unbounded();
        let log = AuditLog { writer, waiting: Arc::default(), lost: AtomicU64::new(0) };
        (0..MAX_WAITING + 3).for_each(|_| log.record(Entry::default()));
        assert_eq!((stuck.len(), log.lost()), (MAX_WAITING, 3));
    }
}
