//! The transcripts of a label sheet in full, to read beside it.

use std::path::{Path, PathBuf};

use minijinja::{Environment, context};

use crate::{
    Picks, Policy, Record, Result, error::invalid, files, output, text::visible,
    transcript::unescaped,
};

impl Picks<'_> {
    /// Writes an HTML page beside the sheet, with the policy and these transcripts in full. It
    /// gives the page's path.
    ///
    /// # Errors
    ///
    /// The page cannot be written.
    pub fn write_page(&self, sheet: impl AsRef<Path>) -> Result<PathBuf> {
        let sheet = sheet.as_ref();
        let is_ours = |text: String| text.contains("<title>Transcripts for ");
        let mut page = sheet.with_extension("html");
        if page.exists() && !files::read_text(&page).is_ok_and(is_ours) {
            page = sheet.with_extension("transcripts.html");
        }
        let name = sheet.file_name().unwrap_or_default().to_string_lossy();
        let records = [&self.shots[..], &self.held_out].concat();
        output::write(&page, reading_page(&name, &self.policy, &records)?.as_bytes())?;
        Ok(page)
    }
}

/// It shows no label or annotation, since the reader is about to give their own. Nor does it show
/// ids, which often name the agent.
fn reading_page(sheet: &str, policy: &Policy, records: &[&Record]) -> Result<String> {
    let record = |record: &&Record| {
        context! { hash => record.transcript.hash(), transcript => record.transcript }
    };
    let mut environment = Environment::new();
    environment.add_filter("pretty", |value: minijinja::Value| match value.as_str() {
        Some(text) => text.to_owned(),
        None => serde_json::to_string_pretty(&value).unwrap_or_default(),
    });
    environment.add_filter("unescaped", |text: &str| unescaped(text).into_owned());
    let values =
        context! { sheet, policy, records => records.iter().map(record).collect::<Vec<_>>() };
    // The name's ending turns escaping on.
    let page = environment.render_named_str("reading.html", include_str!("reading.html"), values);
    Ok(visible(&page.map_err(|error| invalid!("cannot write the page: {error}"))?).into_owned())
}
