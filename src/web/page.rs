//! The review page: one file that holds its own styles and scripts, and may load nothing else.

use std::io::{self, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};

use super::ReportData;
use crate::{Result, error::invalid};

macro_rules! concat_files {
    ($($name:literal),*) => { concat!($(include_str!(concat!("page/", $name))),*) };
}

const STYLE: &str = concat_files!(
    "theme.css",
    "frame.css",
    "charts.css",
    "queue.css",
    "reader.css",
    "labelling.css"
);
/// The files are concatenated into one module, so they share a scope.
const SCRIPT: &str = concat_files!(
    "dom.js",
    "store.js",
    "storage.js",
    "ids.js",
    "names.js",
    "judges.js",
    "overview.js",
    "findings.js",
    "groups.js",
    "accuracy.js",
    "filters.js",
    "search.js",
    "queue.js",
    "list.js",
    "export.js",
    "conversation.js",
    "reader.js",
    "precedents.js",
    "compare.js",
    "pairing.js",
    "map.js",
    "server.js",
    "saving.js",
    "alerts.js",
    "drafts.js",
    "guards.js",
    "labelling.js",
    "controls.js",
    "label-card.js",
    "policy.js",
    "rounds.js",
    "progress.js",
    "keys.js",
    "links.js",
    "main.js"
);

/// Data up to this size is left as plain JSON, so that tools such as `grep` can search it.
const MAX_UNCOMPRESSED_BYTES: usize = 4 << 20;

/// The page with its data embedded.
pub(crate) fn report_page(report: &ReportData) -> Result<String> {
    let data = data_element(report).map_err(|error| invalid!("cannot write the page: {error}"))?;
    Ok(page("'none'", &data))
}

/// The page that fetches its data from the server.
pub(super) fn served_page() -> String {
    page("'self'", "")
}

fn page(connect_src: &str, data: &str) -> String {
    // Browsers hash the text as they parse it, and a checkout may have changed its line ends.
    let [style, script] = [STYLE, SCRIPT].map(|text| text.replace("\r\n", "\n"));
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    // Trusted Types enforce that the scripts never turn text into markup.
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; \
         connect-src {connect_src}; img-src data:; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
        hash(&style),
        hash(&script),
    );
    format!(
        include_str!("page/index.html"),
        policy = policy,
        style = style,
        data = data,
        script = script
    )
}

fn data_element(report: &ReportData) -> io::Result<String> {
    let json = serde_json::to_string(report)?;
    let (kind, text) = if json.len() <= MAX_UNCOMPRESSED_BYTES {
        // In JSON a `<` can only be inside a string, and without it nothing can end the element.
        ("json", json.replace('<', r"\u003c"))
    } else {
        let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
        compressed.write_all(json.as_bytes())?;
        ("gzip", BASE64_STANDARD.encode(compressed.finish()?))
    };
    Ok(format!(r#"<script id="data" type="application/{kind}">{text}</script>"#))
}
