//! The resources that a node has beside memory and vcores.

use heddle_policy::config::ResourceTypes;
use heddle_policy::resources::VCORES;

use super::nm;
use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::{site, values};

pub(super) fn other_resources(reader: &ConfReader) -> (Vec<(String, i64, String)>, Vec<u32>) {
    const GPU: &str = "yarn.io/gpu";
    const MAX_GPUS: i64 = 1024;
    let ResourceTypes { kinds } = site::resource_types(reader);
    let mut gpus =
        reader.parsed(&nm("resource-plugins.gpu.allowed-gpu-devices"), gpu_indexes).unwrap_or_default();
    let mut amounts = Vec::new();
    for kind in &kinds[VCORES + 1..] {
        let key = nm(&format!("resource-type.{}", kind.name));
        let mut amount = reader.parsed(&key, |text| values::amount_in(text, &kind.unit));
        if &*kind.name == GPU {
            if gpus.is_empty() {
                gpus = (0..amount.unwrap_or(0).min(MAX_GPUS) as u32).collect();
            }
            amount = Some(gpus.len() as i64);
        }
        amounts.extend(amount.map(|amount| (kind.name.to_string(), amount, kind.unit.to_string())));
    }
    (amounts, gpus)
}

/// `0:0,1:1`, each an index and a minor device number. `auto` declares none.
fn gpu_indexes(text: &str) -> Result<Vec<u32>, Problem> {
    let index = |entry: &str| {
        let index = entry.split(':').next().and_then(|index| index.trim().parse().ok());
        index.ok_or_else(|| {
            problem(format!("{} is not a GPU.", quoted(entry)), "Write index:minor, as in 0:0,1:1.")
        })
    };
    let entries = values::list(text).filter(|entry| !entry.eq_ignore_ascii_case("auto"));
    let mut indexes = entries.map(index).collect::<Result<Vec<u32>, _>>()?;
    indexes.sort_unstable();
    indexes.dedup();
    Ok(indexes)
}
