//! The top level of an allocation file, and the reading of single elements.

use std::sync::Arc;

use heddle_policy::config::{FairAmount, FairConfig, FairPolicy, FairQueueSpec, SchedulerConfig};
use heddle_policy::{Millis, Resources};
use roxmltree::Node;

use super::{amounts, queue};
use crate::reader::ConfReader;
use crate::report::{Problem, SourceFile, problem, quoted};
use crate::spelling::did_you_mean;
use crate::{values, xml};

const TOP_ELEMENTS: [&str; 12] = [
    "defaultFairSharePreemptionThreshold",
    "defaultFairSharePreemptionTimeout",
    "defaultMinSharePreemptionTimeout",
    "defaultQueueSchedulingMode",
    "defaultQueueSchedulingPolicy",
    "queue",
    "queueMaxAMShareDefault",
    "queueMaxAppsDefault",
    "queueMaxResourcesDefault",
    "queuePlacementPolicy",
    "user",
    "userMaxAppsDefault",
];

/// Elements of MapReduce 1's pool file, and other near misses, with what is meant.
const OTHER_NAMES: [(&str, &str); 9] = [
    ("defaultPoolSchedulingMode", "defaultQueueSchedulingPolicy"),
    ("defaultSchedulingMode", "defaultQueueSchedulingPolicy"),
    ("maxMaps", "maxResources"),
    ("maxReduces", "maxResources"),
    ("maxRunningJobs", "maxRunningApps"),
    ("minMaps", "minResources"),
    ("minReduces", "minResources"),
    ("poolMaxJobsDefault", "queueMaxAppsDefault"),
    ("userMaxJobsDefault", "userMaxAppsDefault"),
];

pub(super) type Element<'a> = Node<'a, 'a>;

pub(super) struct AllocationFile<'a> {
    pub reader: &'a ConfReader,
    pub file: &'a Arc<SourceFile>,
    pub site: &'a SchedulerConfig,
}

impl AllocationFile<'_> {
    pub fn read_into(&self, config: &mut FairConfig, may_stop_early: bool) {
        let document = match xml::parse(self.file) {
            Ok(document) => document,
            Err(error) => return self.reader.note_error(*error),
        };
        let top = document.root_element();
        if xml::tag(top) != "allocations" {
            let fix = "Put queues in <allocations>, and yarn.scheduler.fair.* keys in yarn-site.xml.";
            return self
                .error(top, problem("The top element of an allocation file is not <allocations>.", fix));
        }
        let (mut root, mut queues, mut placement) = (FairQueueSpec::root(), Vec::new(), None);
        let mut older_timeout = None;
        self.note_repeats(
            xml::elements(top).filter(|it| !matches!(xml::tag(*it), "queue" | "user")),
            &TOP_ELEMENTS,
        );
        for element in xml::elements(top) {
            let defaults = &mut config.queue_defaults;
            match xml::tag(element) {
                "queue" | "pool" => queues.push(element),
                "user" => self.user(element, config),
                "queuePlacementPolicy" => placement = Some(element),
                "userMaxAppsDefault" => config.default_user_max_apps = self.limit(element),
                "queueMaxAppsDefault" => defaults.max_running_apps = self.limit(element),
                "queueMaxResourcesDefault" => defaults.max_resources = self.maximum(element),
                "queueMaxAMShareDefault" => defaults.max_am_share = self.am_share(element),
                "defaultQueueSchedulingPolicy" | "defaultQueueSchedulingMode" => match self.policy(element) {
                    FairPolicy::Fifo => {
                        self.error(
                            element,
                            problem("fifo is for leaves, so it cannot be the default.", "Use fair or drf."),
                        );
                    }
                    policy => defaults.policy = policy,
                },
                "defaultMinSharePreemptionTimeout" => root.min_share_timeout = self.timeout(element),
                "defaultFairSharePreemptionTimeout" => root.fair_share_timeout = self.timeout(element),
                "fairSharePreemptionTimeout" => older_timeout = self.timeout(element),
                "defaultFairSharePreemptionThreshold" => root.fair_share_threshold = self.threshold(element),
                "reservation-agent" | "reservation-planner" | "reservation-policy" => {
                    self.no_reservations(element)
                }
                _ => self.ignored(element),
            }
        }
        root.fair_share_timeout = root.fair_share_timeout.or(older_timeout);
        config.root = queue::tree(self, config, root, &queues);
        if let Some(rules) =
            placement.and_then(|placement| self.rules(placement, &config.root, may_stop_early))
        {
            config.placement_rules = rules;
        }
    }

    fn user(&self, user: Element<'_>, config: &mut FairConfig) {
        let name = user.attribute("name").unwrap_or_default().trim();
        for field in xml::elements(user) {
            if xml::tag(field) != "maxRunningApps" {
                self.ignored(field);
            } else if config
                .user_max_apps
                .insert(name.into(), self.limit(field).unwrap_or(u32::MAX))
                .is_some()
            {
                self.warn(
                    field,
                    problem(format!("This replaces an earlier limit for {}.", quoted(name)), "Keep one."),
                );
            }
        }
        if name.is_empty() {
            self.warn(user, problem("This limit applies to nobody.", "Add name=\"…\"."));
        }
    }

    pub fn error(&self, element: Element<'_>, problem: Problem) {
        self.reader.note_error(problem.at(&xml::place(self.file, element), Some(xml::tag(element))));
    }

    pub fn warn(&self, element: Element<'_>, problem: Problem) {
        self.reader.note_warning(problem.at(&xml::place(self.file, element), Some(xml::tag(element))));
    }

    pub fn no_reservations(&self, element: Element<'_>) {
        self.warn(element, problem("Heddle does not serve advance reservations.", "Remove the element."));
    }

    /// Says why Hadoop would pass over an element in silence.
    pub fn ignored(&self, element: Element<'_>) {
        let (tag, inside) = (xml::tag(element), element.parent_element().map_or("", xml::tag));
        let other_name = OTHER_NAMES.iter().find(|(other, _)| *other == tag).map(|(_, meant)| *meant);
        let fix = match other_name.or(did_you_mean(tag, TOP_ELEMENTS.into_iter().chain(queue::ELEMENTS))) {
            Some(meant) if meant != tag => format!("Write <{meant}>."),
            Some(_) if TOP_ELEMENTS.contains(&tag) => "Move it directly under <allocations>.".to_owned(),
            Some(_) => "Move it into a <queue>.".to_owned(),
            None if tag == "property" => "Move it to yarn-site.xml.".to_owned(),
            None => "Remove it.".to_owned(),
        };
        self.warn(element, problem(format!("<{tag}> means nothing inside <{inside}>, and is ignored."), fix));
    }

    pub fn note_repeats<'a>(&self, elements: impl Iterator<Item = Element<'a>>, settings: &[&str]) {
        let mut seen = std::collections::BTreeMap::new();
        for element in elements.filter(|element| settings.contains(&xml::tag(*element))) {
            if let Some(earlier) = seen.insert(xml::tag(element), element) {
                let message = format!(
                    "The element is repeated, and replaces the one at {}.",
                    xml::place(self.file, earlier)
                );
                self.warn(element, problem(message, "Keep only one of them."));
            }
        }
    }

    /// An element's text, untrimmed. On an error, which refuses the file anyway, callers make do with any value.
    pub fn value<T>(
        &self,
        element: Element<'_>,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) -> Option<T> {
        let text = xml::text(element);
        let parsed = match text.as_str() {
            "" => Err(problem(
                "The element is empty.",
                "Give it a value (for an ACL of nobody, one space), or remove it.",
            )),
            text => parse(text),
        };
        parsed.map_err(|problem| self.error(element, problem)).ok()
    }

    pub fn limit(&self, element: Element<'_>) -> Option<u32> {
        let count = self.value(element, values::int)?;
        if count < 0 {
            self.warn(
                element,
                problem("A negative limit lets no app run.", "For no limit, remove the element."),
            );
        }
        values::limit(count)
    }

    pub fn timeout(&self, element: Element<'_>) -> Option<Millis> {
        self.value(element, values::long).map(|seconds| seconds.max(0).unsigned_abs().saturating_mul(1000))
    }

    pub fn threshold(&self, element: Element<'_>) -> f32 {
        self.fraction(element).max(0.0)
    }

    pub fn am_share(&self, element: Element<'_>) -> f32 {
        let share = self.fraction(element);
        if share <= 0.0 && share != -1.0 {
            self.warn(
                element,
                problem("No ApplicationMaster can start under this share.", "For no limit, write -1."),
            );
        }
        share
    }

    fn fraction(&self, element: Element<'_>) -> f32 {
        let fraction = self.value(element, values::float).unwrap_or(1.0);
        if fraction > 1.0 {
            self.warn(
                element,
                problem(format!("This is a fraction, so {fraction} counts as 1."), "Use 0 to 1."),
            );
        }
        fraction.min(1.0)
    }

    pub fn policy(&self, element: Element<'_>) -> FairPolicy {
        let parse = |text: &str| match values::class_name(text) {
            "FairSharePolicy" => Ok(FairPolicy::Fair),
            "DominantResourceFairnessPolicy" => Ok(FairPolicy::Drf),
            "FifoPolicy" => Ok(FairPolicy::Fifo),
            _ => values::word(
                &text.trim().to_lowercase(),
                "a policy",
                &FairPolicy::ALL.map(|it| (it.name(), it)),
            ),
        };
        self.value(element, parse).unwrap_or_default()
    }

    fn amount(&self, element: Element<'_>, omitted: Resources) -> FairAmount {
        let amount = self.value(element, |text| amounts::parse(text.trim(), omitted, self.site));
        if amount.is_some() && amounts::has_grouped_digits(&xml::text(element)) {
            self.warn(
                element,
                problem("The digits before a comma in a number are dropped.", "Remove the comma."),
            );
        }
        amount.unwrap_or(FairAmount::Fixed(omitted))
    }

    pub fn maximum(&self, element: Element<'_>) -> FairAmount {
        let (maximum, types) = (self.amount(element, Resources::UNLIMITED), &self.site.types);
        let most = maximum.resolve(Resources::UNLIMITED);
        let shuts_out = (0..types.count()).find(|&kind| most[kind] == 0).filter(|_| most.mb() > 0);
        if let Some(kind) = shuts_out {
            let message = format!("This allows no {} at all.", types.name(kind));
            self.warn(element, problem(message, "Write it as memory-mb=…, which leaves the rest unlimited."));
        } else if (1..self.site.min_allocation.mb()).contains(&most.mb()) {
            let message = format!(
                "The smallest container, {} MiB, does not fit in this.",
                self.site.min_allocation.mb()
            );
            self.warn(element, problem(message, "Raise it."));
        }
        maximum
    }

    /// An amount in a place where Hadoop reads a percentage and then drops it.
    pub fn fixed(&self, element: Element<'_>, omitted: Resources) -> Option<Resources> {
        let FairAmount::Fixed(amount) = self.amount(element, omitted) else {
            self.warn(
                element,
                problem("A percentage has no effect here.", "Write it as in \"1024 mb, 2 vcores\"."),
            );
            return None;
        };
        Some(amount)
    }
}
