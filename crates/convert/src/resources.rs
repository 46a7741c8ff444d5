//! Sizes and resource requests.

use heddle_policy::Resources;
use heddle_policy::config::ResourceTypes;
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::request::{Ask, AskKey};
use heddle_policy::resources::VCORES;
use heddle_wire::messages as pb;

use crate::values::count;

/// Java takes a declared resource that is left out for zero, so only the others are listed.
pub fn put_size(size: Resources, types: &ResourceTypes) -> pb::Resource {
    let declared = types.kinds.iter().zip(size.0).skip(VCORES + 1).filter(|&(_, value)| value != 0);
    let listed = declared.map(|(kind, value)| pb::ResourceInformation {
        key: kind.name.to_string(),
        value,
        units: kind.unit.to_string(),
        r#type: pb::ResourceTypes::Countable.into(),
    });
    pb::Resource {
        resource_value_map: listed.collect(),
        ..pb::Resource::new(size.mb(), count(size.vcores()))
    }
}

/// What a node has. Resources that this cluster does not declare are passed over.
pub fn read_size(size: &pb::Resource, types: &ResourceTypes) -> Result<Resources, CallError> {
    let mut amounts = Resources::new(size.memory, size.virtual_cores.into());
    for pb::ResourceInformation { key, value, units, .. } in &size.resource_value_map {
        // Memory and vcores are repeated in the list, and their own fields win.
        let Some(kind) = types.position(key).filter(|&kind| kind > VCORES) else { continue };
        amounts[kind] = ResourceTypes::convert(*value, units, &types.kinds[kind].unit).ok_or_else(|| {
            ErrorKind::InvalidAsk.because(format!("{value} {units:.20} is not an amount of {key}."))
        })?;
    }
    Ok(amounts)
}

/// What an application wants. A container without the GPU that it asked for would be of no use to it.
pub fn read_wanted_size(size: &pb::Resource, types: &ResourceTypes) -> Result<Resources, CallError> {
    match size
        .resource_value_map
        .iter()
        .find(|entry| entry.value != 0 && types.position(&entry.key).is_none())
    {
        Some(entry) => Err(ErrorKind::InvalidAsk.because(format!(
            "Invalid resource request: {:.300} is not declared in yarn.resource-types.",
            entry.key
        ))),
        None => read_size(size, types),
    }
}

pub fn read_ask(ask: &pb::ResourceRequest, types: &ResourceTypes) -> Result<Ask, CallError> {
    let negative = |_| {
        ErrorKind::InvalidAsk.because(format!("Invalid resource request: {} containers.", ask.num_containers))
    };
    Ok(Ask {
        key: AskKey { priority: ask.priority.priority, request_id: ask.allocation_request_id },
        location: ask.resource_name.as_str().into(),
        size: read_wanted_size(&ask.capability, types)?,
        count: ask.num_containers.try_into().map_err(negative)?,
        relax: ask.relax_locality,
        label: ask.node_label_expression.as_deref().map(|label| label.trim().into()),
    })
}

pub fn resource_types(types: &ResourceTypes) -> Vec<pb::ResourceTypeInfo> {
    let countable = pb::ResourceTypes::Countable.into();
    let kinds = types.kinds.iter();
    kinds
        .map(|kind| pb::ResourceTypeInfo {
            name: kind.name.to_string(),
            units: kind.unit.to_string(),
            r#type: countable,
        })
        .collect()
}

/// Resource-seconds, by the resource's name.
pub fn put_usage(amounts: Resources, types: &ResourceTypes) -> Vec<pb::StringLongMap> {
    let kinds = types.kinds.iter().zip(amounts.0);
    kinds.map(|(kind, value)| pb::StringLongMap { key: kind.name.to_string(), value }).collect()
}

pub fn read_usage(amounts: &[pb::StringLongMap], types: &ResourceTypes) -> Resources {
    let known = amounts.iter().filter_map(|entry| Some((types.position(&entry.key)?, entry.value.max(0))));
    known.fold(Resources::NONE, |sum, (kind, value)| sum.with(kind, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(entries: &[(&str, i64, &str)]) -> pb::Resource {
        let entry = |&(key, value, units): &(&str, i64, &str)| pb::ResourceInformation {
            key: key.into(),
            value,
            units: units.into(),
            ..Default::default()
        };
        pb::Resource { resource_value_map: entries.iter().map(entry).collect(), ..pb::Resource::new(2048, 2) }
    }

    #[test]
    fn memory_is_not_counted_twice_and_units_are_converted() {
        let types = ResourceTypes::default().with("disk", "Mi");
        let sent = listing(&[("memory-mb", 9, "Gi"), ("vcores", 9, ""), ("disk", 3, "Gi")]);
        let size = read_wanted_size(&sent, &types).unwrap();
        assert_eq!(size, Resources::new(2048, 2).with(2, 3072));
        assert_eq!(put_size(size, &types), listing(&[("disk", 3072, "Mi")]));
        assert!(read_size(&listing(&[("disk", 3, "GB")]), &types).is_err());
    }

    #[test]
    fn an_undeclared_resource_may_be_offered_but_not_asked_for() {
        let (types, gpu) = (ResourceTypes::default(), listing(&[("yarn.io/gpu", 1, "")]));
        assert_eq!(read_size(&gpu, &types), Ok(Resources::new(2048, 2)));
        assert!(read_wanted_size(&gpu, &types).unwrap_err().message.contains("yarn.io/gpu"));
        assert!(read_wanted_size(&listing(&[("yarn.io/gpu", 0, "")]), &types).is_ok());
    }
}
