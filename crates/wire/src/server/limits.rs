//! What one port lets its clients use.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes in one frame.
    pub frame: usize,
    /// Bytes in one frame from a client that has yet to say who it is.
    pub handshake_frame: usize,
    /// List entries in one request.
    pub entries: usize,
    /// Bytes of unfinished large frames, over all connections.
    pub buffered: usize,
    /// Unanswered calls on one connection. Beyond it, the connection is not read.
    pub calls_in_flight: usize,
    pub connections: usize,
    /// How long the handshake, one frame or a blocked reply may take.
    pub stall: Duration,
    /// How long a silent connection is kept, at least.
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame: 128 << 20,
            handshake_frame: 16 << 10,
            entries: 1_000_000,
            buffered: 256 << 20,
            calls_in_flight: 256,
            connections: 100_000,
            stall: Duration::from_secs(60),
            idle: Duration::from_secs(600),
        }
    }
}

impl Limits {
    /// A `handshake_frame` for Kerberos. Active Directory's tickets may have 64 KiB.
    pub const HANDSHAKE_WITH_TICKET: usize = 80 << 10;

    /// The usual limits with another size of frame. It also raises the process's limit on open files to suit them.
    pub fn with_frame(frame: usize) -> Self {
        // Each node and AM keeps a connection, and the usual soft limit is 1,024. Java raises it too.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "could not raise the limit on open files");
        }
        let default = Self::default();
        Self { frame, buffered: default.buffered.max(frame.saturating_mul(2)), ..default }
    }
}
