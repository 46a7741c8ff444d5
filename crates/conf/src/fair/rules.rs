//! `<queuePlacementPolicy>`.

use heddle_policy::config::{DEFAULT_QUEUE_PATH, FairQueueSpec, FairRule};
use heddle_policy::placement::with_root;

use super::allocations::{AllocationFile, Element};
use crate::report::{problem, quoted};
use crate::spelling::one_of;
use crate::{values, xml};

const NAMES: [&str; 7] = [
    "specified",
    "user",
    "primaryGroup",
    "secondaryGroupExistingQueue",
    "nestedUserQueue",
    "default",
    "reject",
];

impl AllocationFile<'_> {
    /// Anything but `true` is false, as in Hadoop.
    pub fn flag(&self, element: Element<'_>, text: &str) -> bool {
        values::flag(text).unwrap_or_else(|| {
            self.warn(element, problem(format!("{} counts as false.", quoted(text)), "Write true or false."));
            false
        })
    }

    pub fn rules(
        &self,
        policy: Element<'_>,
        root: &FairQueueSpec,
        may_stop_early: bool,
    ) -> Option<Vec<FairRule>> {
        let elements = self.rule_elements(policy);
        let rules: Vec<_> = elements.iter().map(|element| self.rule(*element, root, true)).collect();
        let rules: Vec<FairRule> = rules.into_iter().collect::<Option<_>>()?;
        let Some((last, earlier)) = rules.split_last() else {
            self.error(policy, problem("The policy has no rules.", "Add some, or remove the element."));
            return None;
        };
        // A nested rule passes an app on when its inner rule names a leaf, so the next can be reached.
        let is_nested = |rule: &FairRule| matches!(rule, FairRule::User { parent: Some(_), .. });
        if let Some(at) = earlier.iter().position(|rule| rule.is_terminal() && !is_nested(rule)) {
            let unreachable = problem(
                "No app gets past this rule to those after it.",
                "Add create=\"false\", or make it the last.",
            );
            if may_stop_early {
                self.warn(elements[at], unreachable)
            } else {
                self.error(elements[at], unreachable)
            }
        }
        // Hadoop 3.2.0 lets `default` end the list even if it may not create its queue.
        if !last.is_terminal() && !matches!(last, FairRule::Default { .. }) {
            let fix = "End with <rule name=\"default\"/> or <rule name=\"reject\"/>.";
            self.error(elements[earlier.len()], problem("An app could get past the last rule.", fix));
        }
        Some(rules)
    }

    fn rule_elements<'e>(&self, parent: Element<'e>) -> Vec<Element<'e>> {
        let (rules, others): (Vec<_>, Vec<_>) =
            xml::elements(parent).partition(|it| xml::tag(*it).eq_ignore_ascii_case("rule"));
        others.into_iter().for_each(|other| self.ignored(other));
        rules
    }

    fn rule(&self, element: Element<'_>, root: &FairQueueSpec, is_outer: bool) -> Option<FairRule> {
        let attribute = |name| element.attribute(name).map(str::trim).filter(|text| !text.is_empty());
        let name = attribute("name").unwrap_or_default();
        let create = attribute("create").is_none_or(|text| self.flag(element, text));
        let refuse = |problem| {
            self.error(element, problem);
            None
        };
        if !is_outer && matches!(name, "reject" | "nestedUserQueue") {
            return refuse(problem(
                format!("{name} cannot be an inner rule."),
                "Use a rule that names a parent queue.",
            ));
        }
        let takes_inner = is_outer && NAMES[1..5].contains(&name);
        let mut inner = self.rule_elements(element);
        let parent = match inner.pop_if(|_| takes_inner) {
            Some(last) => Some(Box::new(self.rule(last, root, false)?)),
            None => None,
        };
        for spare in inner {
            self.warn(
                spare,
                problem(
                    "This inner rule is ignored.",
                    "Give nestedUserQueue one inner rule, and others none.",
                ),
            );
        }
        Some(match name {
            "specified" => FairRule::Specified { create },
            "nestedUserQueue" if parent.is_none() => {
                return refuse(problem(
                    "nestedUserQueue has no inner rule.",
                    "Add one, such as <rule name=\"primaryGroup\"/>.",
                ));
            }
            "user" | "nestedUserQueue" => FairRule::User { create, parent },
            "primaryGroup" => FairRule::PrimaryGroup { create, parent },
            "secondaryGroupExistingQueue" => FairRule::SecondaryGroupExisting { parent },
            "default" => {
                let queue = attribute("queue").map_or(DEFAULT_QUEUE_PATH.to_owned(), with_root);
                match root.find(&queue) {
                    Some(found) if is_outer && found.is_parent => {
                        self.warn(
                            element,
                            problem(
                                format!("{queue} is a parent, so these apps are refused."),
                                "Name a leaf.",
                            ),
                        );
                    }
                    None if !create => self.warn(
                        element,
                        problem(
                            format!("{queue} is not declared, so this rule places nothing."),
                            "Declare it.",
                        ),
                    ),
                    _ => {}
                }
                FairRule::Default { create, queue: queue.into() }
            }
            "reject" => FairRule::Reject,
            _ => {
                return refuse(problem(
                    format!("{} is not a placement rule.", quoted(name)),
                    one_of(name, &NAMES),
                ));
            }
        })
    }
}
