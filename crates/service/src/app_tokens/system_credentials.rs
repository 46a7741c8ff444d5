//! The HDFS tokens that the server has fetched for applications, on their way to the nodes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};

use heddle_convert::Wired;
use heddle_policy::{AppId, Millis};
use heddle_wire::messages::{Credentials, SystemCredentialsForApps};
use parking_lot::RwLock;

#[derive(Default)]
pub(crate) struct SystemCredentials {
    by_app: RwLock<BTreeMap<AppId, Vec<u8>>>,
    /// 0 until there have been any.
    sequence_number: AtomicI64,
}

impl SystemCredentials {
    /// The number starts from the time, so that it differs from an earlier leader's.
    pub fn put(&self, app: AppId, credentials: &Credentials, now: Millis) {
        let mut by_app = self.by_app.write();
        by_app.insert(app, credentials.write());
        let next = self.sequence_number.load(Ordering::Relaxed) + 1;
        self.sequence_number.store(next.max(now as i64), Ordering::Relaxed);
    }

    pub fn withdraw(&self, app: AppId) {
        self.by_app.write().remove(&app);
    }

    /// A NodeManager keeps only what it was last sent, so a node that is behind gets them all.
    #[inline]
    pub fn since(&self, known: Option<i64>) -> (Option<i64>, Vec<SystemCredentialsForApps>) {
        let number = Some(self.sequence_number.load(Ordering::Relaxed)).filter(|&number| number != 0);
        if number.is_none() || number == known {
            return (number, Vec::new());
        }
        let entry = |(app, bytes): (&AppId, &Vec<u8>)| SystemCredentialsForApps {
            app_id: app.to_wire(),
            credentials_for_app: bytes.clone(),
        };
        (number, self.by_app.read().iter().map(entry).collect())
    }
}
