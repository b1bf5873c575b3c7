//! Joining the shards of a run into the run that one machine would have made.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Summary,
    file::RunWriter,
    read::verdicts_in,
    settings,
    shard::{Manifest, Shard},
};
use crate::{Progress, Result, Verdict, error::invalid, output::refuse_overwriting_input};

/// Writes the merged run to `output`, or to standard output for `-`. It refuses shards that do not
/// make one whole run.
pub(crate) fn merge(shards: &[PathBuf], output: &Path, progress: &dyn Progress) -> Result<Summary> {
    refuse_overwriting_input(shards, Some(output))?;
    check_is_replaceable(output)?;
    let parts: Vec<_> = shards.iter().map(|path| Part::read(path)).collect::<Result<_>>()?;
    let first = parts.first().ok_or_else(|| invalid!("there is no shard to merge"))?;
    parts.iter().try_for_each(|part| part.check_against(first))?;
    check_each_is_there_once(&parts, first.manifest.shard.count)?;

    // Each shard is in order, so only its next row has to be held.
    let mut rows: Vec<_> = shards.iter().map(|path| verdicts_in(path)).collect::<Result<_>>()?;
    let mut next: BTreeMap<Option<usize>, (usize, Verdict)> = BTreeMap::new();
    let mut advance = |part: usize, next: &mut BTreeMap<_, _>| -> Result<()> {
        let Some(mut row) = rows[part].next().transpose()? else { return Ok(()) };
        match next.insert(row.position.take(), (part, row)) {
            Some((_, row)) => Err(invalid!("two shards have a row for `{}`", row.id)),
            None => Ok(()),
        }
    };
    (0..parts.len()).try_for_each(|part| advance(part, &mut next))?;
    let mut run = RunWriter::buffered(output)?;
    for position in 0..first.manifest.records {
        let (part, row) = next.remove(&Some(position)).ok_or_else(|| {
            invalid!(
                "no shard has a row for record {}, so one is cut short or was edited",
                position + 1
            )
        })?;
        run.write(&row)?;
        advance(part, &mut next)?;
    }
    if let Some((part, _)) = next.values().next() {
        return Err(invalid!("{} has rows that are not of its input", parts[*part].path.display()));
    }
    run.finish(false, first.settings.clone(), progress)
}

/// One shard's file.
struct Part<'a> {
    path: &'a Path,
    manifest: Manifest,
    /// All but the manifest and the count of rows.
    settings: Value,
}

impl<'a> Part<'a> {
    fn read(path: &'a Path) -> Result<Self> {
        let mut settings = settings::read(path)?;
        let manifest = settings.as_object_mut().and_then(|settings| {
            settings.shift_remove(settings::ROWS);
            serde_json::from_value(settings.shift_remove("shard")?).ok()
        });
        let manifest: Manifest = manifest.ok_or_else(|| {
            invalid!("{} does not describe a shard of a run", settings::path_for(path).display())
        })?;
        if manifest.stopped {
            return Err(invalid!(
                "{} had to stop; give its command again to finish it",
                path.display()
            ));
        }
        Ok(Self { path, manifest, settings })
    }

    fn check_against(&self, first: &Self) -> Result<()> {
        // Each machine may serve the same model at an address of its own.
        let comparable = |part: &Self| {
            let mut settings = part.settings.as_object().cloned().unwrap_or_default();
            settings
                .get_mut("model")
                .and_then(Value::as_object_mut)
                .map(|model| model.shift_remove("base_url"));
            settings.insert("input".into(), part.manifest.input.as_str().into());
            settings.insert("number of shards".into(), part.manifest.shard.count.into());
            settings
        };
        let (own, theirs) = (comparable(self), comparable(first));
        match own.keys().chain(theirs.keys()).find(|&key| own.get(key) != theirs.get(key)) {
            Some(key) => Err(invalid!(
                "{} and {} differ in their {key}",
                first.path.display(),
                self.path.display()
            )),
            None => Ok(()),
        }
    }
}

/// The inputs are not named here, so anything but a run might be one of them.
fn check_is_replaceable(output: &Path) -> Result<()> {
    if output.is_file() && verdicts_in(output)?.next().is_some_and(|row| row.is_err()) {
        return Err(invalid!(
            "{} exists and is not a run; choose another output",
            output.display()
        ));
    }
    Ok(())
}

fn check_each_is_there_once(parts: &[Part<'_>], count: u32) -> Result<()> {
    let mut paths = BTreeMap::new();
    for Part { path, manifest: Manifest { shard, .. }, .. } in parts {
        if let Some(other) = paths.insert(shard.number, path) {
            return Err(invalid!(
                "{} and {} are both shard {shard}",
                other.display(),
                path.display()
            ));
        }
    }
    let missing = (1..=count).filter(|number| !paths.contains_key(number)).take(20);
    match &Vec::from_iter(missing.map(|number| Shard { number, count }.to_string()))[..] {
        [] => Ok(()),
        missing => Err(invalid!("shards are missing: {}", missing.join(", "))),
    }
}
