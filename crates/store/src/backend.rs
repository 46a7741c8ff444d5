//! Where records are kept. Every call blocks.

use std::collections::BTreeMap;
use std::io;

/// By key. `None` removes the record.
pub type Batch = BTreeMap<String, Option<Vec<u8>>>;

pub trait Backend: Send {
    /// For messages, as in "in /var/lib/heddle/store".
    fn place(&self) -> String;

    /// The most bytes in one record.
    fn max_record(&self) -> usize;

    fn load(&mut self) -> io::Result<Vec<(String, Vec<u8>)>>;

    /// After a failure any of the records may have been written, each whole or not at all.
    fn commit(&mut self, batch: &Batch) -> io::Result<()>;

    /// Sets space aside for later commits. False if there was too little, so that the store is living on what
    /// it had set aside before.
    fn reserve_space(&mut self) -> bool {
        true
    }
}
