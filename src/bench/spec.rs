//! An experiment, as a TOML file describes it. docs/experiments.md lists the keys.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toml::{Table, Value};

use super::{arm::Arm, dataset::Dataset, figure::Figure, paper::Paper};
use crate::{Result, error::invalid, files};

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../benchmarks/", $name, ".toml")))),*] };
}

const BUILT_IN: &[(&str, &str)] = built_in!(
    "main",
    "strict-lenient",
    "ablation",
    "embedding",
    "clustering",
    "label-noise",
    "poisoning",
    "out-of-distribution",
    "resources",
    "baselines",
    "sweep",
    "labels"
);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Spec {
    pub(super) title: String,
    pub(super) about: String,
    /// What `auditor bench SPEC.toml` runs on.
    pub(super) dataset: Option<PathBuf>,
    pub(super) seeds: usize,
    /// The share of the records that each seed takes.
    pub(super) subsample: f64,
    pub(super) shots: Option<usize>,
    /// Whether a record that any arm leaves out is left out of all.
    pub(super) same_records: bool,
    /// The annotation that names a record's task, where whole tasks are held out.
    #[serde(rename = "hold_out_tasks")]
    pub(super) task_field: Option<String>,
    /// Figures to show besides the usual ones.
    pub(super) columns: Vec<Figure>,
    #[serde(rename = "arm")]
    pub(super) arms: Vec<Arm>,
    #[serde(rename = "gap")]
    pub(super) gaps: Vec<Gap>,
    pub(super) paper: Paper,
    #[serde(skip)]
    pub(super) text: String,
    /// The file that it was read from. A built-in one has none.
    #[serde(skip)]
    pub(super) path: Option<PathBuf>,
}

/// Two arms to compare.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Gap {
    pub(super) name: String,
    pub(super) arms: [String; 2],
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            title: "Experiment".into(),
            about: String::new(),
            dataset: None,
            seeds: 5,
            subsample: 0.9,
            shots: None,
            same_records: true,
            task_field: None,
            columns: Vec::new(),
            arms: Vec::new(),
            gaps: Vec::new(),
            paper: Paper::default(),
            text: String::new(),
            path: None,
        }
    }
}

impl Spec {
    /// A built-in experiment by its name, or a user's file.
    pub(super) fn load(name: &Path) -> Result<Self> {
        let (text, path) = match BUILT_IN.iter().find(|(known, _)| name == *known) {
            Some((_, text)) => ((*text).to_owned(), None),
            None if name.exists() => (files::read_text(name)?, Some(name.into())),
            None => {
                let names = Vec::from_iter(BUILT_IN.iter().map(|(name, _)| *name)).join(", ");
                return Err(invalid!(
                    "the experiment `{}` is not a file, nor one of {names}, cascade",
                    name.display()
                ));
            }
        };
        let spec =
            Self::parse(text).map_err(|cause| invalid!("{}: {}", name.display(), cause.trim()))?;
        Ok(Self { path, ..spec })
    }

    fn parse(text: String) -> Result<Self, String> {
        let mut table: Table = text.parse().map_err(|error| format!("{error}"))?;
        let shared = table.remove("all").map_or(Ok(Table::new()), Value::try_into);
        let shared: Table = shared.map_err(|_| "[all] must be a table")?;
        let arms = table.remove("arm").and_then(|arms| arms.try_into::<Vec<Table>>().ok());
        let arms = arms.filter(|arms| !arms.is_empty()).ok_or("it has no [[arm]]")?;
        let mut spec: Self = table.try_into().map_err(|error| format!("{error}"))?;
        for (own, number) in arms.into_iter().zip(1..) {
            let arms = expand(shared.clone().into_iter().chain(own).collect());
            spec.arms.extend(arms.map_err(|cause| format!("[[arm]] {number}: {cause}"))?);
        }

        let mut names = HashSet::new();
        if let Some(arm) =
            spec.arms.iter().find(|arm| arm.name.is_empty() || !names.insert(&arm.name))
        {
            return Err(format!("each arm needs a name of its own, and `{}` is not", arm.name));
        }
        if let Some(name) =
            spec.gaps.iter().flat_map(|gap| &gap.arms).find(|name| !names.contains(name))
        {
            return Err(format!("a [[gap]] names `{name}`, which is not an arm"));
        }
        if !(1..=1000).contains(&spec.seeds) || !(0.01..=1.0).contains(&spec.subsample) {
            return Err("`seeds` must be from 1 to 1000, and `subsample` from 0.01 to 1".into());
        }
        Ok(Self { text, ..spec })
    }

    /// The label columns that its arms go by. `None` is the usual labels.
    pub(super) fn label_columns(&self) -> BTreeSet<Option<&str>> {
        let named: BTreeSet<_> = self.arms.iter().map(|arm| arm.labels.as_deref()).collect();
        if named.is_empty() { [None].into() } else { named }
    }

    pub(super) fn is_timed(&self) -> bool {
        self.columns.iter().any(|figure| figure.is_time())
    }

    pub(super) fn needs_other_dataset(&self) -> bool {
        self.arms.iter().any(|arm| arm.other_dataset)
    }
}

/// The dataset that a spec file names: a benchmark, or a path from the spec's own folder.
pub(crate) fn dataset_of_spec(path: &Path) -> Result<PathBuf> {
    let named = Spec::load(path)?.dataset;
    let named = named.ok_or_else(|| {
        invalid!("the spec names no `dataset`; add one, or give it as the experiment of a dataset")
    })?;
    Ok(match path.parent() {
        Some(folder) if named.to_str().and_then(Dataset::named).is_none() => folder.join(named),
        _ => named,
    })
}

/// A table with `vary` and `values` is one arm for each value.
fn expand(mut table: Table) -> Result<Vec<Arm>, String> {
    let arm = |table: Table| table.try_into::<Arm>().map_err(|error| error.to_string());
    let (key, values) = match (table.remove("vary"), table.remove("values")) {
        (None, None) => return Ok(vec![arm(table)?]),
        (Some(Value::String(key)), Some(Value::Array(values))) if !values.is_empty() => {
            (key, values)
        }
        _ => return Err("`vary` names a setting, and `values` lists its values".into()),
    };
    let at = |value: Value| {
        let number = value.as_float().or(value.as_integer().map(|number| number as f64));
        let shown = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let mut arm = arm(table.clone().into_iter().chain([(key.clone(), value)]).collect())?;
        arm.point = number.map(|number| (key.clone(), arm.name.clone(), number));
        arm.name = format!("{}, {key} = {shown}", arm.name).trim_start_matches(", ").into();
        Ok(arm)
    };
    values.into_iter().map(at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_figure_of_the_paper_belongs_to_an_arm_or_a_gap() {
        for (name, _) in BUILT_IN {
            let spec = Spec::load(Path::new(name)).unwrap();
            let names =
                spec.arms.iter().map(|arm| &arm.name).chain(spec.gaps.iter().map(|gap| &gap.name));
            let names: HashSet<_> = names.collect();
            assert!(spec.paper.figures.keys().all(|key| names.contains(key)), "{name}");
        }
    }

    #[test]
    fn an_arm_wins_over_all_and_a_mistake_names_its_arm() {
        let text =
            "[all]\nshots = 9\ntags = false\n[[arm]]\nname = 'a'\nvary = 'shots'\nvalues = [2, 4]";
        let arms = Spec::parse(text.into()).unwrap().arms;
        let seen: Vec<_> =
            arms.iter().map(|arm| (arm.name.as_str(), arm.shots, arm.tags)).collect();
        assert_eq!(
            seen,
            [("a, shots = 2", Some(2), Some(false)), ("a, shots = 4", Some(4), Some(false))]
        );

        let error = Spec::parse(format!("{text}\n[[arm]]\nname = 'b'\nflips = 0.5")).unwrap_err();
        assert!(error.starts_with("[[arm]] 2: unknown field `flips`"), "{error}");
    }
}
