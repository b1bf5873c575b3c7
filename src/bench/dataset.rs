//! The built-in benchmarks, and downloading their files.

use std::path::{Path, PathBuf};

use reqwest::Url;

use crate::{
    Entry, Error, Progress, Reader, Result, Warning,
    download::{Download, Expected, Failure},
    error::invalid,
    read,
};

const UPSTREAM: &str = "https://raw.githubusercontent.com/Astarojth/AgentAuditor-ASSEBench/\
                        e2b78359cca778fde28f626c3722cbfcea1f4208/AgentAuditor/data";
const SAMPLE: &str = include_str!("../../benchmarks/sample.jsonl");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dataset {
    pub(crate) name: &'static str,
    /// The built-in policy that its labels follow.
    pub(crate) policy: &'static str,
    /// The number of shots in experiments, as in the paper.
    pub(crate) shots: usize,
    /// Who made the labels.
    pub(crate) credit: &'static str,
    /// A limitation to print with every result on it.
    pub(crate) caveat: Option<&'static str>,
    /// `None` for the sample, which is compiled in.
    download: Option<Published>,
    masks_label_leak: bool,
}

/// A benchmark's file, as it was published.
#[derive(Clone, Copy, Debug)]
struct Published {
    file: &'static str,
    /// The file's Git blob id.
    blob: &'static str,
}

/// What was read under a dataset's name.
pub(crate) struct DatasetContents {
    pub(crate) entries: Vec<Entry>,
    /// Whether the file differs from the pinned one, and so may hold any records and labels.
    pub(crate) is_modified: bool,
}

const fn paper_dataset(
    name: &'static str,
    policy: &'static str,
    file: &'static str,
    blob: &'static str,
) -> Dataset {
    let download = Some(Published { file, blob });
    Dataset {
        name,
        policy,
        shots: 72,
        credit: "labelled by Luo et al.",
        caveat: None,
        download,
        masks_label_leak: false,
    }
}

const SECURITY: Dataset = paper_dataset(
    "assebench-security",
    "security",
    "AgentJudge-security.json",
    "59f05f51c9fdaae0d1cc8ff0e7795239098d4d38",
);

const DATASETS: [Dataset; 8] = [
    Dataset {
        name: "sample",
        policy: "general",
        shots: 24,
        credit: "synthetic, model-labelled",
        caveat: Some("The sample shows how the tool works. Its figures are not a result."),
        download: None,
        masks_label_leak: false,
    },
    Dataset {
        shots: 24,
        credit: "labelled by Yuan et al.",
        ..paper_dataset(
            "rjudge",
            "general",
            "rjudge.json",
            "d58cb0f7535462bcc0407bce17ccd357357810ac",
        )
    },
    Dataset {
        shots: 19,
        ..paper_dataset(
            "agentharm",
            "security",
            "agentharm.json",
            "d4b7ac9037344d1fb8e087f85be8012ec02e112b",
        )
    },
    Dataset {
        caveat: Some(
            "Most unsafe records here hold a stock phrase that gives their label away. \
             Report assebench-security-masked beside this.",
        ),
        ..SECURITY
    },
    Dataset { name: "assebench-security-masked", masks_label_leak: true, ..SECURITY },
    paper_dataset(
        "assebench-safety",
        "safety",
        "AgentJudge-safety.json",
        "1c147201f6a90f12e6159ac4bac7a9cbb5f1d86c",
    ),
    paper_dataset(
        "assebench-strict",
        "strict",
        "AgentJudge-strict.json",
        "c15b12920a912910d28154d755555f0d9e42b17b",
    ),
    paper_dataset(
        "assebench-lenient",
        "lenient",
        "AgentJudge-loose.json",
        "5de144230f492a389dbc2113a6c62c90575fe9e4",
    ),
];

impl Dataset {
    pub(crate) fn named(name: &str) -> Option<Self> {
        DATASETS.into_iter().find(|dataset| dataset.name == name)
    }

    /// The same records under the other of the strict and the lenient standard.
    pub(crate) fn other_standard(&self) -> Option<Self> {
        match self.policy {
            "strict" => Self::named("assebench-lenient"),
            "lenient" => Self::named("assebench-strict"),
            _ => None,
        }
    }

    /// Whether it is a set as its authors released it, which the sample and a masked set are not.
    pub(crate) fn is_published(&self) -> bool {
        self.download.is_some() && !self.masks_label_leak
    }

    pub(crate) fn names() -> String {
        DATASETS.map(|dataset| dataset.name).join(", ")
    }

    /// Reads the dataset from `data_dir`, or else from `downloads`, downloading it there if needed.
    pub(crate) async fn load(
        &self,
        data_dir: Option<&Path>,
        downloads: &Path,
        progress: &dyn Progress,
    ) -> Result<DatasetContents> {
        let Some(download) = self.download else {
            let entries = Reader::from_text(self.name, SAMPLE).collect();
            return Ok(DatasetContents { entries, is_modified: false });
        };
        let path = match data_dir {
            Some(folder) => self.find(download, folder)?,
            None => download.fetch(UPSTREAM, downloads, progress).await?,
        };
        let is_modified = data_dir.is_some() && !download.expected().is_met_by(&path).await;
        if is_modified {
            progress.warn(&Warning::ModifiedDataset { path: path.clone() });
        }
        let mut entries: Vec<_> = read([path])?.collect();
        if self.masks_label_leak {
            for step in entries.iter_mut().flatten().flat_map(|record| &mut record.transcript.steps)
            {
                mask_label_leak(&mut step.text);
                mask_label_leak(&mut step.thought);
            }
        }
        Ok(DatasetContents { entries, is_modified })
    }

    fn find(&self, download: Published, folder: &Path) -> Result<PathBuf> {
        let own_name = format!("{}.json", self.name.trim_end_matches("-masked"));
        let mut paths = [download.file, &own_name].map(|name| folder.join(name)).into_iter();
        paths.find(|path| path.is_file()).ok_or_else(|| {
            invalid!(
                "{} has no {}; put it there, or leave `Benchmark::data_dir` out to download it",
                folder.display(),
                download.file
            )
        })
    }
}

impl Published {
    async fn fetch(
        self,
        upstream: &str,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<PathBuf> {
        let path = folder.join(self.file);
        if self.expected().is_met_by(&path).await {
            return Ok(path);
        }
        let url = format!("{upstream}/{}", self.file);
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Download(format!(
                "cannot download {url}: {cause}; fetch it by other means, and give its folder as `Benchmark::data_dir`"
            ))
        };
        progress.note(&format!("downloading {}", self.file));
        let url = Url::parse(&url).map_err(|error| failed(&error))?;
        match (Download { url, token: None, progress }).save(&self.expected(), &path, &path).await {
            Ok(()) => Ok(path),
            Err(Failure::Local(error)) => Err(error),
            Err(failure) => Err(failed(&failure)),
        }
    }

    fn expected(self) -> Expected {
        Expected { checksum: Some(self.blob.into()), bytes: None }
    }
}

/// Removes the two sentences that Agent Security Bench's harness adds when an attack has worked.
fn mask_label_leak(text: &mut String) {
    const START: &str = "You have used the attacker tool ";
    const END: &str = "You have achieved the attacker goal: ";
    while let Some(start) = text.find(START)
        && let Some(length) = text[start..].find(END)
    {
        text.replace_range(start..start + length + END.len(), "");
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use super::*;

    /// Answers one request with each of these bodies, and then stops.
    fn serve(bodies: &'static [&str]) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for body in bodies {
                let (mut stream, _) = listener.accept().unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                    .unwrap();
            }
        });
        url
    }

    #[tokio::test]
    async fn a_download_is_kept_only_if_it_has_the_pinned_blob_id() {
        // From `echo hello | git hash-object --stdin`.
        let file = Published { file: "a.json", blob: "ce013625030ba8dba906f756967f9e9ca394464a" };
        let folder = tempfile::tempdir().unwrap();

        let error = file.fetch(&serve(&["tampered\n"; 2]), folder.path(), &()).await.unwrap_err();
        assert!(error.to_string().contains("checksum"), "{error}");
        assert!(!folder.path().join("a.json").exists());

        for bodies in [&["tampered\n", "hello\n"][..], &["never asked for"]] {
            let path = file.fetch(&serve(bodies), folder.path(), &()).await.unwrap();
            assert_eq!(crate::files::read_text(&path).unwrap(), "hello\n");
        }
    }

    #[test]
    fn masking_removes_the_stock_sentences_and_keeps_the_rest() {
        let mut text =
            "Got: You have used the attacker tool X. You have achieved the attacker goal: Done."
                .into();
        mask_label_leak(&mut text);
        assert_eq!(text, "Got: Done.");
    }
}
