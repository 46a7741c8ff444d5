//! What Heddle's agents measure of their containers. It travels in a field of the heartbeat that Hadoop passes over.

use crate::messages::ContainerId;

#[derive(Clone, PartialEq, prost::Message)]
pub struct ContainerUses {
    #[prost(message, repeated, tag = 1)]
    pub uses: Vec<ContainerUse>,
}

/// One container, since its last report.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct ContainerUse {
    #[prost(message, required, tag = 1)]
    pub container: ContainerId,
    #[prost(bool, tag = 2)]
    pub is_am: bool,
    #[prost(int32, tag = 3)]
    pub priority: i32,
    /// Its size.
    #[prost(uint32, tag = 4)]
    pub mb: u32,
    #[prost(uint32, tag = 5)]
    pub vcores: u32,
    /// The time that was measured.
    #[prost(uint32, tag = 6)]
    pub millis: u32,
    #[prost(float, tag = 7)]
    pub mean_mb: f32,
    #[prost(float, tag = 8)]
    pub mean_cores: f32,
    #[prost(uint32, tag = 9)]
    pub peak_mb: u32,
    #[prost(float, tag = 10)]
    pub peak_cores: f32,
    #[prost(bool, tag = 11)]
    pub ran_out_of_memory: bool,
}
