//! Finding each transcript's row in a sheet.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::sheet::{Row, Sheet, conflict, fail_on_conflicts};
use crate::{
    Result, Warning,
    transcript::{Purpose, is_same_id},
};

/// Matches transcripts to a sheet's rows one at a time, and tracks conflicts and unmatched rows.
pub(crate) struct Matcher {
    sheet: Sheet,
    is_matched: Vec<bool>,
    conflicts: Vec<String>,
    /// The hashes of the transcripts that each id labelled.
    labelled_by_id: BTreeMap<String, HashSet<String>>,
    /// For each row with only an id such as `37~2`, whether the input has had `37` so far.
    is_base_seen: HashMap<String, bool>,
    /// Whether such rows are used. Ids that are stored in a run cannot move, as those of files can.
    uses_repeated_ids: bool,
    /// The keys of the rows that have only an id which the input repeats: those with a number added,
    /// and those without.
    repeated_ids: [BTreeSet<String>; 2],
    /// The ids of the transcripts that were found by their former hash.
    misread_ids: Vec<String>,
}

/// What a sheet says about one transcript.
pub(crate) struct Match<'a> {
    pub(crate) row: Option<&'a Row>,
    /// A transcript can be held out even if it has no labelled row.
    pub(super) purpose: Purpose,
}

impl Matcher {
    pub(crate) fn new(sheet: Sheet) -> Self {
        let ids = sheet.rows.iter().filter(|row| !row.is_hash);
        let bases = ids.filter_map(|row| without_repeat_number(&row.key));
        Self {
            is_base_seen: bases.map(|base| (base.into(), false)).collect(),
            uses_repeated_ids: false,
            repeated_ids: Default::default(),
            misread_ids: Vec::new(),
            is_matched: vec![false; sheet.rows.len()],
            conflicts: Vec::new(),
            labelled_by_id: BTreeMap::new(),
            sheet,
        }
    }

    /// For the rows of runs.
    pub(super) fn using_repeated_ids(self, uses_repeated_ids: bool) -> Self {
        Self { uses_repeated_ids, ..self }
    }

    /// Looks a transcript up. A row with its hash takes priority over a row with its id.
    /// Where the sheet lacks its hash, the `former_hash` is used.
    pub(crate) fn find(&mut self, hash: &str, former_hash: Option<&str>, id: &str) -> Match<'_> {
        let mut indices = self.sheet.find(hash, id);
        let mut draw = self.sheet.held_out.get(hash).copied();
        if let Some(former) = former_hash {
            indices = self.with_former_rows(indices, hash, former, id);
            draw = draw.or_else(|| self.sheet.held_out.get(former).copied());
        }
        for index in indices.into_iter().flatten() {
            self.is_matched[index] = true;
        }
        if self.note_repeated_id(hash, id) && !self.uses_repeated_ids {
            indices[1] = None;
        }
        let [by_hash, by_id] = indices.map(|index| self.sheet.rows.get(index?));
        if let (Some(by_hash), Some(by_id)) = (by_hash, by_id)
            && by_hash.label != by_id.label
        {
            self.conflicts.push(conflict(by_id, by_hash));
        }
        if let (None, Some(row), false) = (by_hash, by_id, hash.is_empty()) {
            self.labelled_by_id.entry(row.key.clone()).or_default().insert(hash.into());
        }
        let row = by_hash.or(by_id);
        let purpose = match draw.or_else(|| row?.draw) {
            Some(draw) => Purpose::HeldOut(draw),
            None if row.is_none() => Purpose::Unstated,
            None if self.sheet.was_picked => Purpose::Picked,
            None => Purpose::Listed,
        };
        Match { row, purpose }
    }

    /// The rows `found` by a transcript's hash and id, or else those that name it as it was misread.
    fn with_former_rows(
        &mut self,
        found: [Option<usize>; 2],
        hash: &str,
        former: &str,
        id: &str,
    ) -> [Option<usize>; 2] {
        let is_own = |&index: &usize| is_same_id(&self.sheet.rows[index].id, id, former);
        // Where the release found no id, it used the hash, with a number for a repeated one.
        let former_id = format!("{former}{}", id.strip_prefix(hash).unwrap_or_default());
        let [by_hash, by_id] = self.sheet.find(former, &former_id);
        // A spreadsheet may have turned an id such as `1-1` into a date, or `007` into a number.
        let may_be_changed = id.starts_with(|c: char| c.is_ascii_digit())
            && !id.parse::<u32>().is_ok_and(|n| n.to_string() == id);
        let by_hash = by_hash.filter(|index| is_own(index) || may_be_changed);
        let Some(old) = by_hash.or(by_id) else { return found };
        // A row with the present hash and another id is that of a copy.
        let new = found[0].filter(is_own);
        self.is_matched[old] = true;
        let Some(new) = new else {
            self.misread_ids.push(id.into());
            return [by_hash, found[1].or(by_id)];
        };
        if self.sheet.rows[old].label != self.sheet.rows[new].label {
            self.conflicts.push(conflict(&self.sheet.rows[old], &self.sheet.rows[new]));
        }
        found
    }

    /// Notes the rows that name this transcript, or its first namesake, by id alone. It gives whether
    /// this one has such a row, and got its id from the order in which the files were read.
    fn note_repeated_id(&mut self, hash: &str, id: &str) -> bool {
        if let Some(is_seen) = self.is_base_seen.get_mut(id.trim()) {
            *is_seen = true;
        }
        let Some(base) = without_repeat_number(id) else { return false };
        let key = |id| Some(&self.sheet.rows[self.sheet.find("", id)[1]?].key);
        if let Some(first) = key(base)
            && self.labelled_by_id.get(first).is_some_and(|hashes| !hashes.contains(hash))
        {
            self.repeated_ids[1].insert(first.clone());
        }
        let own = key(id).filter(|_| self.is_base_seen.get(base.trim()) == Some(&true));
        self.repeated_ids[0].extend(own.cloned());
        own.is_some()
    }

    /// About the rows that may label another transcript than their author saw.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let kinds = self.repeated_ids.iter().zip([self.uses_repeated_ids, true]);
        let warning = |(ids, are_used): (&BTreeSet<String>, bool)| Warning::RepeatedIds {
            sheet: self.sheet.to_string(),
            ids: ids.iter().cloned().collect(),
            are_used,
        };
        let misread = (!self.misread_ids.is_empty()).then(|| Warning::MisreadLabels {
            sheet: self.sheet.to_string(),
            ids: self.misread_ids.clone(),
        });
        kinds.filter(|(ids, _)| !ids.is_empty()).map(warning).chain(misread).collect()
    }

    pub(crate) fn sheet(&self) -> &Sheet {
        &self.sheet
    }

    /// The ids that labelled different transcripts, as those of two agents' runs can.
    pub(super) fn shared_ids(&self) -> Vec<String> {
        let shared = self.labelled_by_id.iter().filter(|(_, hashes)| hashes.len() > 1);
        shared.map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn has_matches(&self) -> bool {
        self.is_matched.contains(&true)
    }

    /// The keys of the rows that matched no transcript. Fails if a transcript had one label under
    /// its hash and the other under its id.
    pub(crate) fn finish(self) -> Result<Vec<String>> {
        fail_on_conflicts(&self.conflicts)?;
        let rows = self.sheet.rows.into_iter().zip(self.is_matched);
        Ok(rows.filter(|(_, is_matched)| !is_matched).map(|(row, _)| row.key).collect())
    }
}

/// An id without the `~2` that the reader gives a repeated one, if it has such an ending.
fn without_repeat_number(id: &str) -> Option<&str> {
    let (base, number) = id.rsplit_once('~')?;
    (!number.starts_with(['0', '+']) && number.parse::<u32>().ok()? >= 2).then_some(base)
}
