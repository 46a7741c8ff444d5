//! Reads the whole store: Heddle's records, and Hadoop's znodes.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use futures_util::{StreamExt, TryStreamExt, stream};
use zookeeper_client::{Client, Error};

use super::checksum::{CHECKSUM, Digests};
use super::znodes::Znodes;
use crate::hadoop::{HadoopRecords, LastLeader};
use crate::records::RUN;

/// A server with a thousand requests outstanding stops reading from all of its clients.
pub const CALLS_AT_ONCE: usize = 256;

/// After a failure, reading goes on from where it was.
#[derive(Default)]
pub struct Snapshot {
    unread: VecDeque<String>,
    /// By full path.
    znodes: BTreeMap<String, Vec<u8>>,
    /// The transactions in which Hadoop's epoch, and Heddle's own, were last written.
    epoch_zxid: Option<i64>,
    run_zxid: Option<i64>,
    /// That of the last write of any records.
    pub checksum_zxid: Option<i64>,
    pub digests: Digests,
}

impl Snapshot {
    pub fn of(znodes: &Znodes) -> Self {
        let roots = [&znodes.records, &znodes.hadoop.root].into_iter().chain(&znodes.hadoop.queue_store);
        Self { unread: roots.cloned().collect(), ..Self::default() }
    }

    /// Neither the server nor this client limits the size of a reply, as Java's client does.
    pub async fn read_rest(
        &mut self,
        client: &Client,
        znodes: &Znodes,
        mut note_progress: impl FnMut(),
    ) -> Result<(), Error> {
        let read = async |path: String| {
            let (bytes, stat) = client.get_data(&path).await?;
            let children =
                if stat.num_children > 0 { client.list_children(&path).await? } else { Vec::new() };
            Ok::<_, Error>((bytes, stat.mzxid, children))
        };
        // Only a reader that does not lead can see one vanish.
        let read = async |path| {
            read(path).await.map(Some).or_else(|why| if why == Error::NoNode { Ok(None) } else { Err(why) })
        };
        let (epoch, prefix) = (znodes.hadoop.epoch(), znodes.record(""));
        while !self.unread.is_empty() {
            let mut replies = stream::iter(self.unread.clone()).map(&read).buffered(CALLS_AT_ONCE);
            while let Some(reply) = replies.try_next().await? {
                note_progress();
                let Some((path, (bytes, zxid, children))) = self.unread.pop_front().zip(reply) else {
                    continue;
                };
                self.unread.extend(children.iter().map(|name| format!("{path}/{name}")));
                self.epoch_zxid = self.epoch_zxid.or((path == epoch).then_some(zxid));
                let key = path.strip_prefix(&prefix).unwrap_or(&path);
                self.run_zxid = self.run_zxid.or((key == RUN).then_some(zxid));
                self.checksum_zxid = self.checksum_zxid.or((key == CHECKSUM).then_some(zxid));
                self.digests.set(key, (path != znodes.records).then_some(&*bytes));
                self.znodes.insert(path, bytes);
            }
        }
        Ok(())
    }

    /// Heddle writes both epochs in one transaction. Hadoop writes only its own, as did Heddle's first format.
    pub fn last_leader(&self) -> LastLeader {
        match self.epoch_zxid.cmp(&self.run_zxid) {
            Ordering::Greater => LastLeader::Hadoop,
            Ordering::Equal if self.run_zxid.is_some() => LastLeader::Heddle,
            _ => LastLeader::HeddleAlone,
        }
    }

    pub fn stated_checksum(&self, znodes: &Znodes) -> Option<&[u8]> {
        self.znodes.get(&znodes.record(CHECKSUM)).map(Vec::as_slice)
    }

    /// Heddle's records go by their names, and Hadoop's by their paths.
    pub fn into_records(mut self, znodes: &Znodes) -> (Vec<(String, Vec<u8>)>, HadoopRecords) {
        self.znodes.remove(&znodes.record(CHECKSUM));
        let prefix = znodes.record("");
        let own = self.znodes.extract_if(.., |path, _| path.starts_with(&prefix));
        let own = own.map(|(path, bytes)| (path[prefix.len()..].to_owned(), bytes)).collect();
        self.znodes.remove(&znodes.records);
        (
            own,
            HadoopRecords {
                layout: znodes.hadoop.clone(),
                last_leader: self.last_leader(),
                znodes: self.znodes,
            },
        )
    }
}
