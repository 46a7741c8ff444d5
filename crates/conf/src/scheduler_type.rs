//! The three schedulers, as the files and the command line name them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SchedulerType {
    Fifo,
    Capacity,
    Fair,
}

impl SchedulerType {
    pub(crate) const ALL: [Self; 3] = [Self::Fifo, Self::Capacity, Self::Fair];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Capacity => "capacity",
            Self::Fair => "fair",
        }
    }
}
