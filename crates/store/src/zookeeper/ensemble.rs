//! Makes sure that a new leader has the whole store, though the ZooKeeper server that it read may have lost a write.

use std::future::ready;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use heddle_conf::ZooKeeperSettings;
use zookeeper_client::Error;

use super::checksum::CHECKSUM;
use super::session;
use super::snapshot::Snapshot;
use super::znodes::Znodes;
use crate::hadoop::LastLeader;

#[derive(Debug, thiserror::Error)]
#[error(
    "it lacks a write or was changed by hand, no ZooKeeper server that answers has a whole copy, \
     and no majority of them has the same one"
)]
pub struct NoWholeCopy;

pub struct Ensemble<'a> {
    pub settings: &'a ZooKeeperSettings,
    /// It has the servers' names. The address in `settings` may be the relay's.
    pub configured_address: &'a str,
    pub znodes: &'a Znodes,
    pub fence: i32,
}

/// What tells one server's copy from another's.
struct Summary {
    content: Vec<u8>,
    matches_checksum: bool,
    last_write: Option<i64>,
}

impl Summary {
    fn is_whole(&self, last_write: Option<i64>) -> bool {
        self.matches_checksum && self.last_write >= last_write
    }

    fn has_majority(&self, copies: &[Self], servers: usize) -> bool {
        copies.iter().filter(|other| other.content == self.content).count() >= majority_of(servers)
    }
}

fn majority_of(servers: usize) -> usize {
    servers / 2 + 1
}

/// A whole copy. Failing that, one that a majority has, which is how a change by hand looks.
fn choose(copies: &[Summary], last_write: Option<i64>, servers: usize) -> Option<usize> {
    let whole = copies.iter().position(|copy| copy.is_whole(last_write));
    whole.or_else(|| copies.iter().position(|copy| copy.has_majority(copies, servers)))
}

impl Ensemble<'_> {
    /// Returns `first`, which is from any one server, or a better copy.
    pub async fn verify(&self, first: Snapshot) -> Result<Snapshot, NoWholeCopy> {
        // Hadoop keeps no checksum.
        if first.last_leader() == LastLeader::Hadoop {
            return Ok(first);
        }
        let (servers, chroot) = session::servers(&self.settings.address);
        let addresses: Vec<_> = servers.iter().map(|server| format!("{server}{chroot}")).collect();
        let last_write = self.last_write(&addresses).await.max(first.checksum_zxid);
        if self.summary(&first).is_whole(last_write) {
            return Ok(first);
        }
        let (names, mut copies) = match addresses.len() {
            1 => (vec![self.configured_address], vec![first]),
            _ => self.read_each(&addresses).await,
        };
        let summaries: Vec<_> = copies.iter().map(|copy| self.summary(copy)).collect();
        let last_write = summaries.iter().map(|copy| copy.last_write).fold(last_write, Option::max);
        let at = choose(&summaries, last_write, addresses.len()).ok_or(NoWholeCopy)?;

        let chosen = &summaries[at];
        if !chosen.is_whole(last_write) {
            tracing::warn!(
                "the store does not match its checksum, and is used as it is. \
                 Either something other than Heddle has changed it, or ZooKeeper has lost a write."
            );
        }
        // Emptying a server is safe only while a majority has what it should.
        let advice = match chosen.has_majority(&summaries, addresses.len()) {
            true => "While the others run, stop it, empty its version-2 folders, and start it again.",
            false => "Do not empty it: too few of the others are known to have a whole copy.",
        };
        for (name, _) in names.iter().zip(&summaries).filter(|(_, copy)| copy.content != chosen.content) {
            tracing::error!(
                "ZooKeeper at {name} has lost a write, so the store was read from {}. {advice}",
                names[at]
            );
        }
        Ok(copies.swap_remove(at))
    }

    fn summary(&self, copy: &Snapshot) -> Summary {
        let content = copy.digests.checksum();
        // Heddle's first format had none.
        let matches_checksum = copy.stated_checksum(self.znodes).is_none_or(|stated| stated == content);
        Summary { content, matches_checksum, last_write: copy.checksum_zxid }
    }

    /// A copy without the very last write matches its older checksum. The quickest majority tells of that write.
    async fn last_write(&self, addresses: &[String]) -> Option<i64> {
        let path = self.znodes.record(CHECKSUM);
        let ask = async |address: &String| {
            let client = session::open_with_one(self.settings, address).await?;
            client.sync(&path).await?;
            Ok::<_, Error>(client.check_stat(&path).await?.map(|stat| stat.mzxid))
        };
        let answers: FuturesUnordered<_> =
            addresses.iter().filter(|_| addresses.len() > 1).map(ask).collect();
        let answers = answers.filter_map(|answer| ready(answer.ok())).take(majority_of(addresses.len()));
        answers.fold(None, |last, zxid| ready(last.max(zxid))).await
    }

    async fn read_each(&self, addresses: &[String]) -> (Vec<&str>, Vec<Snapshot>) {
        let mut copies = Vec::new();
        for (address, name) in addresses.iter().zip(session::servers(self.configured_address).0) {
            match self.read(address).await {
                Ok(copy) => copies.push((name, copy)),
                Err(why) => tracing::warn!("ZooKeeper at {name} cannot be compared with the others: {why}"),
            }
        }
        copies.into_iter().unzip()
    }

    async fn read(&self, address: &str) -> Result<Snapshot, Error> {
        let client = session::open_with_one(self.settings, address).await?;
        // Unlike `sync`, a write proves that this server is up to date.
        self.znodes.fenced(&client, self.fence)?.commit().await?;
        let mut copy = Snapshot::of(self.znodes);
        copy.read_rest(&client, self.znodes, || ()).await?;
        Ok(copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of three servers, after nine writes.
    fn chosen(copies: &[(&str, bool, i64)]) -> Option<usize> {
        let summary = |&(content, matches_checksum, last_write): &(&str, _, _)| Summary {
            content: content.into(),
            matches_checksum,
            last_write: Some(last_write),
        };
        choose(&Vec::from_iter(copies.iter().map(summary)), Some(9), 3)
    }

    #[test]
    fn a_whole_copy_is_taken_even_from_a_minority() {
        assert_eq!(chosen(&[("no fifth", false, 9), ("no fifth", false, 9), ("all", true, 9)]), Some(2));
        assert_eq!(chosen(&[("no last", true, 8), ("all", true, 9)]), Some(1));
    }

    #[test]
    fn without_one_it_takes_a_majority_to_say_that_the_store_was_edited() {
        assert_eq!(chosen(&[("no fifth", false, 9), ("edited", false, 9), ("edited", false, 9)]), Some(1));
        assert_eq!(chosen(&[("no fifth", false, 9)]), None);
        assert_eq!(chosen(&[("no fifth", false, 9), ("no last", true, 8)]), None);
    }
}
