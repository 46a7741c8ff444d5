//! The versions of the stored formats. One goes up when an earlier release could misread what is written.

pub const DISK_FORMAT: u32 = 1;
/// Since version 2, what Hadoop needs is in Hadoop's znodes.
pub const ZOOKEEPER_FORMAT: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(
        "its format is version {stated}, and this release reads up to version {newest}. \
         It has not been touched: run the release that wrote it."
    )]
    Newer { stated: u32, newest: u32 },
    #[error("{0:?} is not a format version.")]
    NotAVersion(String),
    #[error("Hadoop's part has version {0}, and Heddle reads only version 1. It has not been touched.")]
    OfHadoop(String),
}

/// Refuses a store that this release cannot read. `stated` is the text that gives its version.
pub fn check_format(stated: &str, newest: u32) -> Result<u32, FormatError> {
    match stated.trim().parse::<u32>() {
        Ok(stated) if stated > newest => Err(FormatError::Newer { stated, newest }),
        Ok(stated) if stated > 0 => Ok(stated),
        _ => Err(FormatError::NotAVersion(format!("{:.40}", stated.trim()))),
    }
}
