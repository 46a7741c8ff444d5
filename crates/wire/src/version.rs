//! The Hadoop release that Heddle stands in for.

/// The Hadoop release whose protocols are served. Clients compare it to choose features, and a node may refuse a
/// ResourceManager older than its `yarn.nodemanager.resourcemanager.minimum.version`.
pub const HADOOP_VERSION: &str = "3.4.2";
