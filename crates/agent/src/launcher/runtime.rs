//! The agent runs containers as plain processes. One that asks for more must not run on the host unawares.

use std::collections::BTreeMap;

const TYPE: &str = "YARN_CONTAINER_RUNTIME_TYPE";
const IMAGES: [&str; 2] = ["YARN_CONTAINER_RUNTIME_DOCKER_IMAGE", "YARN_CONTAINER_RUNTIME_RUNC_IMAGE"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoRuntime {
    #[error("{asked_by} asks for the runtime {name:.200?}, which this node does not provide")]
    Type { asked_by: &'static str, name: String },
    #[error("{asked_by} asks for the image {name:.200?}, and this node runs no images")]
    Image { asked_by: &'static str, name: String },
    #[error("{0}")]
    Banned(String),
}

pub fn check(
    variables: &BTreeMap<&str, &str>,
    node_default: Option<&str>,
    ban: Option<&str>,
) -> Result<(), NoRuntime> {
    let given = |name| variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
    let of_node = node_default.map(|name| ("yarn.nodemanager.runtime.linux.type", name));
    let image = IMAGES.into_iter().find_map(|variable| Some((variable, given(variable)?)));
    match (given(TYPE).map(|name| (TYPE, name)).or(of_node), image) {
        // A job that names the host's runtime has chosen it, whatever image it has inherited.
        (Some((_, "default")), _) | (None, None) => {
            ban.map_or(Ok(()), |why| Err(NoRuntime::Banned(why.to_owned())))
        }
        (Some((asked_by, name)), _) => Err(NoRuntime::Type { asked_by, name: name.to_owned() }),
        (None, Some((asked_by, name))) => Err(NoRuntime::Image { asked_by, name: name.to_owned() }),
    }
}
