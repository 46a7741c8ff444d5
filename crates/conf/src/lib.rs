//! From Hadoop's configuration files to validated settings. Start-up, refresh and `heddle check` all come
//! through here. It knows the scheduler's configuration types, and nothing of a running server.

mod acls;
mod address;
mod agent;
mod capacity;
pub mod edit;
mod fair;
mod file_access;
mod file_systems;
mod ha;
pub mod hadoop_keys;
mod hadoop_stores;
mod history;
pub mod key_stores;
pub mod last_valid;
mod layers;
mod limits;
mod load;
mod log_aggregation;
pub mod login;
mod nodes;
mod properties;
mod property_file;
mod proposal;
mod reader;
mod report;
mod rm_keys;
mod scheduler_type;
pub mod security;
mod server;
mod site;
mod source;
mod spelling;
mod timeline;
mod unused;
mod values;
pub mod web;
mod xml;

pub use address::Address;
pub use agent::{
    AgentSettings, CgroupSettings, DiskLimits, DockerSettings, GPU, Gpu, GpuDiscovery, JavaServiceSettings,
    LogSettings, MonitorSettings, NodeScript, PrivilegedSettings, ShuffleSettings, UploadSettings,
    UserSettings,
};
pub use file_access::FileOverlay;
pub use file_systems::FileSystemSettings;
pub use ha::{HaPeer, HaSettings, ZooKeeperSasl, ZooKeeperSettings, ZooKeeperTls};
pub use hadoop_stores::{HadoopStores, LabelFolder, StateStore};
pub use history::HistorySettings;
pub use load::{ClientSettings, Loaded, load, load_agent, load_client, load_path};
pub use log_aggregation::{LogAggregationSettings, LogFormat, RemoteLogDir};
pub use nodes::{NodeSettings, RackMapping};
pub use properties::Properties;
pub use proposal::Proposal;
pub use report::{Finding, Half, Report, Unserved};
pub use rm_keys::HA_ID;
pub use scheduler_type::SchedulerType;
pub use server::{FORGET_SCHEDULER_CONF, ServerSettings};
pub use source::{ConfChange, InvalidOverride, Source, parse_override};
