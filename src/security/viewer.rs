//! A reader of applications.

use heddle_actors::cluster::{Access, AppRecord};
use heddle_policy::placement::Identity;
use heddle_policy::view::SchedulerView;

#[derive(Clone, Debug)]
pub struct Viewer {
    pub who: Identity,
    /// Whether its account may see only outlines, whatever the ACLs say.
    pub is_kept_out: bool,
}

impl Viewer {
    pub fn may_view(&self, app: &AppRecord, view: &SchedulerView) -> bool {
        !self.is_kept_out && app.allows(&self.who, Access::View, view)
    }
}
