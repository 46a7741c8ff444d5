//! The version of the stored format.

/// It goes up when an earlier release could misread what is written.
pub const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(
        "its format is version {0}, and this release reads up to version {FORMAT}. \
         It has not been touched: run the release that wrote it."
    )]
    Newer(u32),
    #[error("{0:?} is not a format version.")]
    NotAVersion(String),
}

/// Refuses a store that this release cannot read. `stated` is the text that gives its version.
pub fn check_format(stated: &str) -> Result<(), FormatError> {
    match stated.trim().parse::<u32>() {
        Ok(FORMAT) => Ok(()),
        Ok(newer) if newer > FORMAT => Err(FormatError::Newer(newer)),
        _ => Err(FormatError::NotAVersion(format!("{:.40}", stated.trim()))),
    }
}
