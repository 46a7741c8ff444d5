//! The tree of queues in an allocation file.

use std::collections::HashMap;

use heddle_policy::Resources;
use heddle_policy::acl::Acl;
use heddle_policy::config::{
    DEFAULT_QUEUE, FairAmount, FairConfig, FairPolicy, FairQueueSpec, MAX_QUEUE_DEPTH, ROOT,
};

use super::allocations::{AllocationFile, Element};
use crate::limits::MAX_QUEUES;
use crate::report::{problem, quoted};
use crate::{acls, values, xml};

pub(super) const ELEMENTS: [&str; 15] = [
    "aclAdministerApps",
    "aclSubmitApps",
    "allowPreemptionFrom",
    "fairSharePreemptionThreshold",
    "fairSharePreemptionTimeout",
    "maxAMShare",
    "maxChildResources",
    "maxContainerAllocation",
    "maxResources",
    "maxRunningApps",
    "minResources",
    "minSharePreemptionTimeout",
    "schedulingMode",
    "schedulingPolicy",
    "weight",
];

fn is_queue(element: &Element<'_>) -> bool {
    matches!(xml::tag(*element), "queue" | "pool")
}

fn name_of<'a>(queue: Element<'a>) -> &'a str {
    queue.attribute("name").unwrap_or_default().trim()
}

/// `root` comes with the file's defaults for preemption. `top` holds the queues directly under `<allocations>`.
pub(super) fn tree(
    file: &AllocationFile<'_>,
    config: &FairConfig,
    root: FairQueueSpec,
    top: &[Element<'_>],
) -> FairQueueSpec {
    let tree = TreeReader { file, config };
    let defaults = &config.queue_defaults;
    let mut root = FairQueueSpec {
        max_resources: defaults.max_resources,
        max_running_apps: defaults.max_running_apps,
        max_am_share: defaults.max_am_share,
        policy: defaults.policy,
        ..root
    };
    if let Some(first) =
        top.first().filter(|it| it.document().descendants().filter(is_queue).count() > MAX_QUEUES)
    {
        file.error(*first, problem(format!("There are over {MAX_QUEUES} queues."), "Make them on demand."));
        return root;
    }
    let explicit = top.iter().copied().find(|queue| name_of(*queue).eq_ignore_ascii_case(ROOT));
    let children = match explicit {
        Some(explicit) => {
            if top.len() > 1 {
                file.error(explicit, problem("Root has other queues beside it.", "Move them inside it."));
            }
            tree.read_fields(&mut root, &[explicit]);
            xml::elements(explicit).filter(is_queue).collect()
        }
        None => top.to_vec(),
    };
    let mut declared = tree.children(&root, &children);
    let mut default = config.plain_child(&root, DEFAULT_QUEUE, false);
    let (own, element) =
        declared.iter_mut().find(|(queue, _)| queue.name == default.name).map(|(own, at)| (own, *at)).unzip();

    // These two exist before the file is read, so a clash between them leaves both as they began.
    let below = own.as_ref().map_or(default.policy, |own| own.policy);
    if !root.policy.allows_child(below) {
        let (above, below) = (root.policy.name(), below.name());
        let message = format!("root.default cannot use {below} under {above}, so both it and root use fair.");
        if let Some(element) = element.or(explicit) {
            file.warn(element, problem(message, "Give root the policy drf, or give both fair."));
        }
        own.into_iter().filter(|own| !own.is_parent).for_each(|own| own.policy = FairPolicy::Fair);
        (root.policy, default.policy) = (FairPolicy::Fair, FairPolicy::Fair);
    }
    root.children = tree.allowed(&root, declared);
    match root.children.iter().position(|queue| queue.name == default.name) {
        Some(at) => root.children[..=at].rotate_right(1),
        None => root.children.insert(0, default),
    }
    warn_of_ineffective_acls(file, &root, top);
    root
}

fn warn_of_ineffective_acls(file: &AllocationFile<'_>, root: &FairQueueSpec, top: &[Element<'_>]) {
    let mut lists =
        top.iter().flat_map(|queue| queue.descendants()).filter(|it| xml::tag(*it) == "aclSubmitApps");
    let roots = [&root.submit_acl, &root.admin_acl];
    let idle =
        lists.find_map(|list| Some((list, acls::overridden_by_root(&Acl::parse(&xml::text(list)), roots)?)));
    idle.into_iter().for_each(|(list, warning)| file.warn(list, warning));
}

struct TreeReader<'a> {
    file: &'a AllocationFile<'a>,
    config: &'a FairConfig,
}

impl TreeReader<'_> {
    /// Each child with its first element. Elements of one name describe one queue.
    fn children<'e>(
        &self,
        parent: &FairQueueSpec,
        elements: &[Element<'e>],
    ) -> Vec<(FairQueueSpec, Element<'e>)> {
        let (mut groups, mut positions) = (Vec::<Vec<Element<'e>>>::new(), HashMap::new());
        for &element in elements.iter().filter(|element| self.is_well_named(parent, **element)) {
            let at = *positions.entry(name_of(element)).or_insert(groups.len());
            match groups.get_mut(at) {
                Some(group) => {
                    let message = format!(
                        "{}.{} is declared again, and the two are merged.",
                        parent.path,
                        name_of(element)
                    );
                    self.file.warn(element, problem(message, "Declare it once."));
                    group.push(element);
                }
                None => groups.push(vec![element]),
            }
        }
        groups.iter().map(|group| (self.queue(parent, group), group[0])).collect()
    }

    fn is_well_named(&self, parent: &FairQueueSpec, queue: Element<'_>) -> bool {
        let name = name_of(queue);
        let refusal = if name.is_empty() {
            problem("The queue has no name.", "Add name=\"…\".")
        } else if name.contains('.') {
            problem(
                format!("The queue name {} has a dot.", quoted(name)),
                "Nest one <queue> in another instead.",
            )
        } else if name.contains(char::is_control) {
            problem(format!("The queue name {} has a control character.", quoted(name)), "Remove it.")
        } else if parent.path.split('.').count() >= MAX_QUEUE_DEPTH {
            problem(format!("Queues nest more than {MAX_QUEUE_DEPTH} deep."), "Flatten the tree.")
        } else {
            return true;
        };
        self.file.error(queue, refusal);
        false
    }

    fn queue(&self, parent: &FairQueueSpec, elements: &[Element<'_>]) -> FairQueueSpec {
        let fields = || elements.iter().flat_map(|element| xml::elements(*element));
        let children: Vec<_> = fields().filter(is_queue).collect();
        let is_parent =
            !children.is_empty() || elements.iter().any(|it| it.attribute("type") == Some("parent"));
        let mut spec = self.config.plain_child(parent, name_of(elements[0]), is_parent);
        self.read_fields(&mut spec, elements);
        spec.children = self.allowed(&spec, self.children(&spec, &children));
        spec
    }

    /// Hadoop loads a file whose policies clash, and leaves out the queues concerned.
    fn allowed(
        &self,
        parent: &FairQueueSpec,
        children: Vec<(FairQueueSpec, Element<'_>)>,
    ) -> Vec<FairQueueSpec> {
        let keep = |(child, element): (FairQueueSpec, Element<'_>)| {
            let (why, fix) = if child.is_parent && child.policy == FairPolicy::Fifo {
                ("fifo is only for leaves".to_owned(), "Use fair or drf.")
            } else if parent.policy == FairPolicy::Fifo || parent.policy.allows_child(child.policy) {
                return Some(child);
            } else {
                (
                    format!("drf cannot sit under {}, which uses fair", parent.path),
                    "Give every queue above it drf too.",
                )
            };
            self.file.warn(element, problem(format!("{} is not created: {why}.", child.path), fix));
            None
        };
        children.into_iter().filter_map(keep).collect()
    }

    fn read_fields(&self, spec: &mut FairQueueSpec, elements: &[Element<'_>]) {
        let file = self.file;
        let fields = || elements.iter().flat_map(|element| xml::elements(*element));
        let acl = |field| {
            let (acl, warning) = file.value(field, |text| Ok(acls::parse(text))).unwrap_or_default();
            warning.into_iter().for_each(|warning| file.warn(field, warning));
            acl
        };
        let was_parent = spec.is_parent;
        file.note_repeats(fields(), &ELEMENTS);
        for field in fields() {
            match xml::tag(field) {
                "queue" | "pool" => {}
                "weight" => spec.weight = file.value(field, values::float).unwrap_or(spec.weight),
                "minResources" => spec.min_resources = file.fixed(field, Resources::NONE).unwrap_or_default(),
                "maxResources" => spec.max_resources = file.maximum(field),
                "maxChildResources" => spec.max_child_resources = Some(file.maximum(field)),
                "maxContainerAllocation" => {
                    let most = file.fixed(field, Resources::UNLIMITED);
                    spec.max_allocation =
                        most.map(|most| most.min_each(file.site.max_allocation)).or(spec.max_allocation);
                }
                "maxRunningApps" => spec.max_running_apps = file.limit(field),
                "maxAMShare" => {
                    spec.max_am_share = file.am_share(field);
                    if was_parent {
                        let fix = "Set it on the leaves, or use queueMaxAMShareDefault.";
                        file.warn(field, problem("This has no effect on a parent queue.", fix));
                    }
                }
                "schedulingPolicy" | "schedulingMode" => spec.policy = file.policy(field),
                "minSharePreemptionTimeout" => spec.min_share_timeout = file.timeout(field),
                "fairSharePreemptionTimeout" => spec.fair_share_timeout = file.timeout(field),
                "fairSharePreemptionThreshold" => spec.fair_share_threshold = file.threshold(field),
                "allowPreemptionFrom" => {
                    spec.preemptable &= file.value(field, |text| Ok(file.flag(field, text))) == Some(true)
                }
                "aclSubmitApps" => spec.submit_acl = acl(field),
                "aclAdministerApps" => spec.admin_acl = acl(field),
                "reservation" if was_parent && (&*spec.path != ROOT || fields().any(|it| is_queue(&it))) => {
                    file.error(field, problem("A parent queue cannot be reservable.", "Remove the element."));
                }
                "reservation" => {
                    spec.is_parent = true;
                    let message =
                        "Heddle does not serve advance reservations. This makes the queue a parent.";
                    file.warn(field, problem(message, "Remove the element to make it a plain leaf."));
                }
                "aclAdministerReservations" | "aclListReservations" | "aclSubmitReservations" => {
                    file.no_reservations(field)
                }
                _ => file.ignored(field),
            }
        }
        let written = fields().filter(|field| xml::tag(*field) == "maxResources").last();
        if let (FairAmount::Fixed(most), Some(field)) = (spec.max_resources, written)
            && !spec.min_resources.fits_in(&most)
        {
            let message = format!("The maximum of {} is below its minimum, and is raised to it.", spec.path);
            file.warn(field, problem(message, "Raise it, or lower minResources."));
        }
    }
}
