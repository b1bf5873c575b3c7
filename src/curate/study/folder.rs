//! Writing a study's files.

use std::path::PathBuf;

use super::{Study, StudyOptions};
use crate::{Result, error::invalid, output};

/// Where a study was written.
#[derive(Debug)]
pub(crate) struct StudyPaths {
    pub(crate) key: PathBuf,
    /// The folder with the raters' sheets and guide.
    pub(crate) sheets: PathBuf,
}

impl Study {
    /// Writes the key, the guide and a sheet for each rater. It never replaces an earlier study.
    pub(crate) fn write(&self, options: &StudyOptions) -> Result<StudyPaths> {
        let key = options.folder.join("key.json");
        let sheets = options.folder.join("sheets");
        if key.exists() || sheets.exists() {
            return Err(invalid!(
                "{} holds a study, and may hold answers; choose another `StudyOptions::folder`",
                options.folder.display()
            ));
        }
        output::write(&key, output::json_pretty(&self.key)?.as_bytes())?;
        output::write(&sheets.join("guide.md"), self.guide.as_bytes())?;
        for rater in 1..=options.raters {
            let sheet = self.sheet(rater)?;
            output::write(&sheets.join(format!("rater-{rater}.csv")), &sheet)?;
        }
        Ok(StudyPaths { key, sheets })
    }
}
