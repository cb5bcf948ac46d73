//! One load, from its first row to its staged table.

use arrow::array::RecordBatch;
use siftload_core::RowError;
use siftload_core::spool::{Merged, Spool};

use crate::database::redo::Redo;
use crate::design::Design;
use crate::error::Result;
use crate::layout::{batch_of, whole};
use crate::merge::{self, Means, Merge};
use crate::parquet::{RowGroup, RowGroups};
use crate::report::{Change, Counts, Report, SAMPLES, Sample, SampleCell};
use crate::table::{Packed, Packer, Packing, Table, Updates};
use crate::text::shown;
use crate::{LoadOptions, Prepared, Rows, Session, Shape};

/// A load that is under way. Rows pass its four [stages](Self::stages), or all at once through
/// [`push`](Self::push).
pub struct Load<'s> {
    session: &'s Session,
    design: Design,
    gatherer: Gatherer,
    packer: Packer,
    appender: Appender<'s>,
    /// The rows that the table had, once it has been cleared.
    cleared: Option<u64>,
}

/// The parts of a load, which may work on different rows at once.
pub struct Stages<'a, 's> {
    /// [Prepares](Design::prepare) rows, on any thread, and is needed by the others.
    pub design: &'a Design,
    /// Takes those in order.
    pub gatherer: &'a mut Gatherer,
    /// Packs the groups that it gives, on any thread.
    pub packer: &'a Packer,
    /// Takes those in order.
    pub appender: &'a mut Appender<'s>,
}

/// Gathers prepared rows: into groups where they can be written as they come, and else for later.
pub struct Gatherer {
    /// None if the rows are written as they come.
    waiting: Option<Spool>,
    groups: RowGroups,
    is_dry: bool,
    with_samples: bool,
    report: Report,
    in_doubt: bool,
    numbered: u64,
}

/// Writes packed groups to the table.
pub struct Appender<'s> {
    table: Box<dyn Table + 's>,
    is_started: bool,
}

/// A load whose effect is known, and is not yet staged.
pub struct Resolved<'s> {
    load: Load<'s>,
    merge: Merge,
    /// Kept where a database may have to be given them again.
    changes: Option<Spool>,
    needs_stamp: bool,
}

impl Gatherer {
    /// `first_record` is the number in the whole input of the record that the rows call 0.
    pub fn push(
        &mut self,
        design: &Design,
        rows: Prepared,
        first_record: u64,
    ) -> Result<Option<RowGroup>> {
        let (layout, count) = (design.changes(), rows.changes.num_rows() as u64);
        self.report.counts +=
            Counts { rows: rows.given, rejected: rows.refused, ..Counts::default() };
        self.in_doubt |= rows.in_doubt;
        if !design.merges() {
            self.report.counts.inserted += count;
            if self.with_samples {
                self.sample(design, &rows.changes);
            }
            if self.is_dry {
                return Ok(None);
            }
        }
        let Some(waiting) = &mut self.waiting else {
            return self.groups.push(design.table_rows(&rows.changes)?);
        };
        let records = siftload_core::spool::numbers(&rows.changes, layout.record());
        let mut columns = rows.changes.columns().to_vec();
        columns[layout.record()] = whole(records.iter().map(|record| record + first_record));
        columns[layout.number()] = whole(self.numbered..self.numbered + count);
        self.numbered += count;
        waiting.push(batch_of(columns)?)?;
        Ok(None)
    }

    fn sample(&mut self, design: &Design, changes: &RecordBatch) {
        for row in 0..changes.num_rows().min(SAMPLES - self.report.samples.len()) {
            let cell = |column| SampleCell {
                column: design.column(column).name.clone(),
                old: None,
                new: shown(changes.column(column), row),
            };
            let cells = (0..design.inputs.len()).map(cell).collect();
            self.report.samples.push(Sample { change: Change::Insert, cells });
        }
    }
}

impl Appender<'_> {
    /// Writes the next group.
    pub fn append(&mut self, design: &Design, rows: Packed) -> Result<()> {
        self.start(design, Updates::default(), None)?;
        self.table.append(design, rows.0)
    }

    fn start(&mut self, design: &Design, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        let is_started = std::mem::replace(&mut self.is_started, true);
        if is_started { Ok(()) } else { self.table.start(design, updates, few) }
    }
}

impl<'s> Load<'s> {
    pub(crate) fn new(
        session: &'s Session,
        options: LoadOptions,
        shape: Shape,
        mut table: Box<dyn Table + 's>,
    ) -> Result<Self> {
        let design = Design::new(options, shape, table.as_ref())?;
        let packer = Packer(table.packing(&design)?);
        let waits = design.merges() || matches!(packer.0, Packing::Edits);
        let gatherer = Gatherer {
            waiting: waits.then(|| session.spool(design.merges())),
            groups: RowGroups::default(),
            is_dry: session.is_dry(),
            with_samples: session.means().with_samples,
            report: Report::default(),
            in_doubt: false,
            numbered: 0,
        };
        Ok(Self {
            session,
            design,
            gatherer,
            packer,
            appender: Appender { table, is_started: false },
            cleared: None,
        })
    }

    /// Its rules.
    pub fn design(&self) -> &Design {
        &self.design
    }

    /// What the last load [left](Resolved::stage) with the table's rows.
    pub fn stamp(&self) -> Option<&str> {
        self.appender.table.stored().stamp.as_deref()
    }

    /// Whether the table has no rows. Another program may have emptied it since it
    /// got its stamp.
    pub fn is_empty(&self) -> bool {
        self.appender.table.stored().is_empty
    }

    /// Its parts.
    pub fn stages(&mut self) -> Stages<'_, 's> {
        let Self { design, gatherer, packer, appender, .. } = self;
        Stages { design, gatherer, packer, appender }
    }

    /// Takes rows through all stages, and returns the errors of those that are wrong in themselves.
    pub fn push(&mut self, rows: &Rows, first_record: u64) -> Result<Vec<RowError>> {
        let mut prepared = self.design.prepare(rows)?;
        let mut errors = std::mem::take(&mut prepared.errors);
        errors.iter_mut().for_each(|error| error.row += first_record as usize);
        if let Some(group) = self.gatherer.push(&self.design, prepared, first_record)? {
            self.appender.append(&self.design, self.packer.pack(group)?)?;
        }
        Ok(errors)
    }

    /// Gives it changes that were prepared and numbered by an earlier run.
    pub(crate) fn restore(&mut self, changes: Spool, in_doubt: bool) {
        self.gatherer.in_doubt = in_doubt;
        self.gatherer.report.counts.rows = changes.rows() as u64;
        self.gatherer.waiting = Some(changes);
    }

    /// Empties the table now, if the load is to. Tables that refer to each other are emptied with
    /// this, the referring ones first, before any is resolved.
    pub fn clear(&mut self) -> Result<()> {
        if self.design.options.clears() && self.cleared.is_none() {
            self.cleared = Some(self.appender.table.count()?);
            if !self.session.is_dry() {
                self.appender.table.clear()?;
            }
        }
        Ok(())
    }

    /// Ends the input, and works out its effect on the table.
    pub fn resolve(self) -> Result<Resolved<'s>> {
        let means = self.session.means().clone();
        self.resolve_with(&means)
    }

    /// The same for an input that was cut short, only to learn of its refusals.
    pub fn abandon(mut self) -> Result<impl Iterator<Item = Result<RowError>>> {
        self.gatherer.in_doubt = true;
        Ok(self.resolve()?.refusals())
    }

    pub(crate) fn resolve_with(mut self, means: &Means) -> Result<Resolved<'s>> {
        self.clear()?;
        let (design, table) = (&self.design, self.appender.table.as_mut());
        let changes =
            self.gatherer.waiting.clone().filter(|_| self.session.may_redo(&design.options.to));
        let mut merge = match self.gatherer.waiting.take_if(|_| design.merges()) {
            Some(waiting) => merge::merge(design, table, waiting, !self.gatherer.in_doubt, means)?,
            None => Merge {
                report: Report::default(),
                updates: Updates::default(),
                inserts: Merged::default(),
                refusals: Merged::default(),
            },
        };
        let report = &mut merge.report;
        report.counts += self.gatherer.report.counts;
        report.samples.append(&mut self.gatherer.report.samples);
        if let Some(removed) = self.cleared {
            report.counts += Counts { deleted: removed, removed, ..Counts::default() };
        }
        if self.gatherer.in_doubt {
            report.notes.push(format!(
                "{}: delete-missing deleted nothing, since a rejected record has no key that can be trusted",
                design.options.to
            ));
        }
        Ok(Resolved { load: self, merge, changes, needs_stamp: false })
    }
}

impl Resolved<'_> {
    /// What it does.
    pub fn report(&self) -> &Report {
        &self.merge.report
    }

    /// The rows that are refused for the sake of others, in order, each by its record. Staging
    /// leaves them out.
    pub fn refusals(&self) -> impl Iterator<Item = Result<RowError>> + use<> {
        merge::refusals(self.merge.refusals.clone())
    }

    /// Makes staging write the stamp even if no row changes.
    pub fn needing_stamp(self, needs_stamp: bool) -> Self {
        Self { needs_stamp, ..self }
    }

    /// Makes it part of the session's commit. `stamp` stays with the rows, for the next load.
    pub fn stage(self, stamp: Option<String>) -> Result<Report> {
        let Load { session, design, mut gatherer, packer, mut appender, .. } = self.load;
        let Merge { report, updates, inserts, refusals } = self.merge;
        let new_rows = inserts.rows() + gatherer.waiting.as_ref().map_or(0, Spool::rows);
        let is_changed = self.needs_stamp
            || design.options.clears()
            || design.table.len() > design.kept_columns
            || report.counts.inserted > 0
            || new_rows + updates.edits.rows() + updates.moves.rows() > 0;
        if session.is_dry() || !is_changed {
            return Ok(report);
        }
        if let Some(changes) = self.changes {
            let redo = Redo::new(
                &design,
                changes,
                session.means(),
                refusals.rows(),
                gatherer.in_doubt,
                stamp.clone(),
            );
            session.keep_for_redo(&design, redo)?;
        }
        let unmerged = gatherer.waiting.take().into_iter().flatten();
        let unmerged = unmerged.map(|changes| design.changes().as_inserts(&changes?));
        let (mut updates, mut full) = (Some(updates), Vec::new());
        for edits in inserts.map(|edits| Ok(edits?)).chain(unmerged) {
            let rows = if matches!(packer.0, Packing::Edits) {
                edits?
            } else {
                design.table_rows(&edits?)?
            };
            full.extend(gatherer.groups.push(rows)?);
            if full.len() == rayon::current_num_threads().min(4) {
                appender.start(&design, updates.take().unwrap_or_default(), None)?;
                append_all(&design, &packer, &mut appender, std::mem::take(&mut full))?;
            }
        }
        let mut last = gatherer.groups.finish();
        let few = last.take_if(|_| full.is_empty() && !appender.is_started);
        appender.start(&design, updates.unwrap_or_default(), few)?;
        append_all(&design, &packer, &mut appender, full.into_iter().chain(last).collect())?;
        appender.table.finish(&design, &report.counts, stamp)?;
        Ok(report)
    }
}

fn append_all(
    design: &Design,
    packer: &Packer,
    appender: &mut Appender,
    groups: Vec<RowGroup>,
) -> Result<()> {
    use rayon::prelude::*;
    let packed: Vec<Packed> =
        groups.into_par_iter().map(|group| packer.pack(group)).collect::<Result<_>>()?;
    packed.into_iter().try_for_each(|rows| appender.append(design, rows))
}
