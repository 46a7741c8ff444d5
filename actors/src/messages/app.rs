//! What an app actor hears from everyone but the allocator.

use std::sync::Arc;

use heddle_policy::acl::Identity;
use heddle_policy::container::Container;
use heddle_policy::lifecycle::app::{
    AllocateReply, AllocateRequest, AmRegistered, AmRegistration, AppChange, AppRecord, ContainerHistory,
};
use heddle_policy::{AttemptId, ContainerId, Name};

use super::Reply;
use crate::journal::StoreError;

pub(crate) type RecordReply = Reply<Arc<AppRecord>>;

pub(crate) enum AppCall {
    /// There are events in its buffer.
    ReadEvents,
    AwaitAdmission(RecordReply),
    /// The store's answer for the submission, or for a change.
    Saved(Result<(), StoreError>),
    /// The store's answer for the grants and ends in a reply to the AM.
    NewsSaved(Result<(), StoreError>),
    Launched(AttemptId),
    /// With the exit status that the attempt ends with.
    LaunchFailed(AttemptId, String, i32),
    Register(AttemptId, AmRegistration, Reply<AmRegistered>),
    Allocate(AttemptId, Box<AllocateRequest>, Reply<Arc<AllocateReply>>),
    Change(Box<ChangeRequest>),
    Containers(Reply<Vec<Arc<Container>>>),
    Container(ContainerId, Reply<Arc<Container>>),
    ContainerHistory(Option<ContainerId>, Reply<ContainerHistory>),
    TrimHistory(usize),
    Blacklist(Reply<Vec<Name>>),
    Tick,
}

impl AppCall {
    /// A tick does too, since an AM that a busy allocator keeps waiting is not silent.
    pub(crate) fn waits_for_the_allocator(&self) -> bool {
        matches!(
            self,
            Self::Register(..) | Self::Allocate(..) | Self::Change(_) | Self::Saved(_) | Self::Tick
        )
    }
}

pub(crate) struct ChangeRequest {
    pub change: AppChange,
    /// Who asks for a move or a priority, since the scheduler checks their rights to it.
    pub by: Option<Identity>,
    pub reply: RecordReply,
}
