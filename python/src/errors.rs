//! The library's errors as Python's exceptions, and its messages in Python's terms.

use std::{io::ErrorKind, sync::LazyLock};

use agent_auditor::{Error, StopReason, visible};
use pyo3::{PyErr, import_exception};
use regex::{Captures, Regex};

import_exception!(agent_auditor._errors, AuditorError);
import_exception!(agent_auditor._errors, DownloadError);
import_exception!(agent_auditor._errors, EndpointError);
import_exception!(agent_auditor._errors, FileError);
import_exception!(agent_auditor._errors, InvalidError);
import_exception!(agent_auditor._errors, LimitError);
import_exception!(agent_auditor._errors, MissingFileError);
import_exception!(agent_auditor._errors, StoppedError);

pub(crate) fn exception(error: Error, reason: Option<StopReason>) -> PyErr {
    let message = for_python(&error.to_string());
    match (error, reason) {
        (Error::File { cause, .. }, _) if cause.kind() == ErrorKind::NotFound => {
            MissingFileError::new_err(message)
        }
        (Error::File { .. }, _) => FileError::new_err(message),
        (Error::Invalid(_), _) => InvalidError::new_err(message),
        (Error::Download(_), _) => DownloadError::new_err(message),
        (Error::Stopped(_), Some(StopReason::Endpoint { .. })) => EndpointError::new_err(message),
        (
            Error::Stopped(_),
            Some(StopReason::RequestLimit { .. } | StopReason::CostLimit { .. }),
        ) => LimitError::new_err(message),
        (Error::Stopped(_), _) => StoppedError::new_err(message),
        _ => AuditorError::new_err(message),
    }
}

/// A message that is safe to print, and names settings as Python's arguments.
pub(crate) fn for_python(message: &str) -> String {
    #[expect(clippy::expect_used, reason = "the pattern is a constant")]
    static SETTING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"`([A-Z]\w+)::(\w+)`").expect("the pattern is valid"));
    let argument = |setting: &Captures<'_>| match (&setting[1], &setting[2]) {
        ("BuildOptions", "selection") => "`select`".into(),
        ("Embedder", "Remote") => "a `Model`".into(),
        ("Labels", "sheets") => "`labels`".into(),
        ("Labels", field) => format!("`Labels.{field}`"),
        ("Model", "name") => "`model`".into(),
        ("Model", "extra_fields") => "`Model.extra`".into(),
        ("Model" | "Endpoint", field) | ("Settings", field @ "prompts") => {
            format!("`Model.{field}`")
        }
        (_, field) => format!("`{field}`"),
    };
    visible(&SETTING.replace_all(message, argument)).into_owned()
}
