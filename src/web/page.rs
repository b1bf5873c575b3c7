//! The review page: one file that holds its own styles and scripts, and may load nothing else.

use std::io::{self, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};

use super::ReportData;
use crate::{Result, error::invalid};

macro_rules! joined {
    ($($name:literal),*) => { concat!($(include_str!(concat!("page/", $name))),*) };
}

const STYLE: &str = joined!("theme.css", "frame.css", "charts.css", "queue.css", "reader.css");
/// One module, whose parts share a scope.
const SCRIPT: &str = joined!(
    "dom.js",
    "store.js",
    "overview.js",
    "queue.js",
    "conversation.js",
    "reader.js",
    "compare.js",
    "map.js",
    "server.js",
    "labelling.js",
    "keys.js",
    "main.js"
);

/// A smaller report keeps its data as plain JSON, which can be searched from outside.
const PLAIN_BYTES: usize = 4 << 20;

/// The page with its data inside.
pub(crate) fn report_page(dossier: &ReportData) -> Result<String> {
    let data = data_element(dossier).map_err(|error| invalid!("cannot write the page: {error}"))?;
    Ok(page("'none'", &data))
}

/// The page that asks its server for the data.
pub(super) fn served_page() -> String {
    page("'self'", "")
}

fn page(may_connect_to: &str, data: &str) -> String {
    // Browsers hash the text as they parse it, and a checkout may have changed its line ends.
    let [style, script] = [STYLE, SCRIPT].map(|text| text.replace("\r\n", "\n"));
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    // The scripts never turn text into markup. With trusted types required, they cannot.
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; \
         connect-src {may_connect_to}; img-src data:; base-uri 'none'; form-action 'none'; \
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

fn data_element(dossier: &ReportData) -> io::Result<String> {
    let json = serde_json::to_string(dossier)?;
    let (kind, text) = if json.len() <= PLAIN_BYTES {
        // In JSON a `<` can only be inside a string, and without it nothing can end the element.
        ("json", json.replace('<', r"\u003c"))
    } else {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        packed.write_all(json.as_bytes())?;
        ("gzip", BASE64_STANDARD.encode(packed.finish()?))
    };
    Ok(format!(r#"<script id="data" type="application/{kind}">{text}</script>"#))
}
