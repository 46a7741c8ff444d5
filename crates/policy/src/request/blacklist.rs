//! The hosts and racks that an app will not run on.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::Name;

/// Cheap to clone. The usual empty list is known to be so without following a pointer.
#[derive(Clone, Debug, Default)]
pub struct Blacklist(Option<Arc<FxHashSet<Name>>>);

impl Blacklist {
    /// A place that is both added and removed ends up off the list.
    pub fn update(&mut self, additions: Vec<Name>, removals: &[Name]) {
        if additions.is_empty() && removals.is_empty() {
            return;
        }
        let mut places = self.0.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        places.extend(additions);
        for place in removals {
            places.remove(place);
        }
        self.0 = (!places.is_empty()).then(|| Arc::new(places));
    }

    #[inline]
    pub fn lists(&self, place: &str) -> bool {
        self.0.as_ref().is_some_and(|places| places.contains(place))
    }

    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |places| places.len())
    }

    pub fn places(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().flat_map(|places| places.iter())
    }
}
