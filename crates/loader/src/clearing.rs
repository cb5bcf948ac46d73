//! Plans a load that empties its table. It does so once, for the last snapshot, since all that
//! came before would be gone.

use crate::LoadOptions;
use crate::dates::{WHOLE_TABLE, undoing_error};
use crate::delivery::Schedule;
use crate::error::{LoadError, Result};
use crate::memo::TableMemo;

/// What the dates and the snapshots leave for such a load to do.
#[derive(Default)]
pub(crate) struct Clearing {
    /// The delivery for which the table is emptied, unless no snapshot is applied.
    pub snapshot: Option<usize>,
    /// The files that came after a later snapshot.
    pub late: Vec<usize>,
    pub notes: Vec<String>,
}

impl Clearing {
    /// Skips the files whose rows would not stay, and takes the dates of the others.
    pub fn plan(
        options: &LoadOptions,
        schedule: &mut Schedule,
        memo: &mut TableMemo,
    ) -> Result<Self> {
        let verdict = memo.dates.admit(WHOLE_TABLE, schedule.taken(), schedule, options)?;
        if let Some((file, gone)) = &verdict.undoing {
            return Err(undoing_error(&schedule.file(*file).name, gone));
        }
        let (late, notes): (Vec<usize>, Vec<_>) = verdict.late.into_iter().unzip();
        let notes = notes.into_iter().flatten().collect();
        late.iter().for_each(|&file| schedule.skip(file));

        let is_snapshot = |&file: &usize| schedule.delivery_of(file).is_complete;
        let snapshot =
            schedule.taken().filter(is_snapshot).last().map(|file| schedule.number_of(file));
        let is_needless = |&file: &usize| match snapshot {
            Some(snapshot) => schedule.number_of(file) < snapshot,
            // The table still has these rows, and would get them twice.
            None => {
                !options.updates() && (schedule.is_loaded(file) || verdict.repeated.contains(&file))
            }
        };
        let needless: Vec<usize> = schedule.taken().filter(is_needless).collect();
        needless.into_iter().for_each(|file| schedule.skip(file));
        if let Some(snapshot) = snapshot.map(|number| &schedule.deliveries[number]) {
            let lost = verdict.lost_part.map(|(_, part)| format!("the part {part} has gone"));
            if let Some(why) = snapshot.doubt.as_ref().or(lost.as_ref()) {
                let reason = format!(
                    "it cannot be replaced by a part of a snapshot, and {why}; bring that back, or pass --reload --force to do without it"
                );
                let file = snapshot.name().map(Into::into);
                return Err(LoadError::Guard { code: "snapshot-part-gone", file, reason });
            }
            memo.forget_tombstones();
        }
        Ok(Self { snapshot, late, notes })
    }
}
