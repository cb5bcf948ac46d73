//! Steps with every name resolved.

use std::sync::atomic::AtomicBool;

use regex::Regex;
use siftload_core::value::ValueFormat;

use super::{Append, CursorMove, Length, PageUnit, Site, StepAction, StoredType};
use crate::columns::OutputColumn;
use crate::tree::{Path, PathNames};
use crate::{FieldOptions, LooseLines, NonRecordPolicy, SourceOptions};

#[derive(Debug, Default)]
pub(crate) struct Program {
    pub unit: PageUnit,
    pub each: Path,
    pub(super) boundary: RecordBoundary,
    pub(super) ignored: Vec<Condition>,
    pub(super) is_strict: bool,
    pub(super) ops: Vec<Op>,
    /// The first is the records. A parent comes before its details.
    pub tables: Vec<ProgramTable>,
    pub fields: Vec<ProgramField>,
    pub(super) properties: usize,
    /// The columns of a table that it reads, each with the first place that names it.
    pub columns: Vec<(String, Site)>,
    /// What its paths name.
    pub names: PathNames,
    /// It may end a file early, so its records are run in order.
    pub stops_mapping: bool,
    /// It needs to know what the pages of a PDF draw.
    pub finds_tables: bool,
    /// How a test reads a number.
    pub(super) numbers: ValueFormat,
}

#[derive(Debug, Default)]
pub(crate) struct ProgramTable {
    /// With those of its parents before it.
    pub name: String,
    pub parent: usize,
    pub fields: Vec<usize>,
    /// The flags of a record that lacks the member with its rows. With 0, that is not looked for.
    pub absence: u8,
}

#[derive(Debug)]
pub(crate) struct ProgramField {
    pub table: usize,
    pub output: OutputColumn,
    /// One for each step that fills it in another way.
    pub(super) formats: Vec<ValueFormat>,
    /// Some record has had a value for it.
    pub is_seen: AtomicBool,
    /// It stands in for a split whose lines are being counted, as their list.
    pub counts_lines: bool,
    /// The column of a table that it is read from, by its number among the program's.
    pub column: Option<usize>,
    /// The flags of a value whose path finds nothing. With 0, that is not looked for.
    pub absence: u8,
    /// It only says where its row is from.
    pub is_provenance: bool,
}

impl Program {
    /// Gives their flags to the fields and tables that can be absent, which have any so far.
    pub fn track_absence(&mut self, options: &SourceOptions) {
        for field in self.fields.iter_mut().filter(|field| field.absence != 0) {
            field.absence = options.absence_flags(Some(&field.output), false);
        }
        for table in self.tables.iter_mut().filter(|table| table.absence != 0) {
            let flags = options.absence_flags(None, false);
            table.absence =
                if flags == siftload_core::absence::UNDECIDED { table.absence } else { flags };
        }
    }
}

#[derive(Debug, Default)]
pub(super) enum RecordBoundary {
    #[default]
    Each,
    Count(usize),
    OnChange(Locator),
    When(Condition),
}

#[derive(Debug)]
pub(super) enum Op {
    Extract {
        table: usize,
        append: Append,
        fills: Vec<FillOp>,
    },
    /// An extract for each row of a table that is found.
    Table {
        query: Box<TableQuery>,
        table: usize,
        fills: Vec<FillOp>,
    },
    Condition(Vec<(Option<Condition>, Vec<Op>)>),
    /// With the detail tables that are absent if `each` is.
    Repeat {
        each: Option<Path>,
        pass: LoopBody,
        tables: Vec<usize>,
    },
    Goto(CursorMove, Site),
    Find {
        test: Condition,
        optional: bool,
    },
    Property(usize, Locator),
    Action(StepAction, Site),
}

/// A table to look for, and which of its rows to take.
#[derive(Debug)]
pub(crate) struct TableQuery {
    pub columns: Vec<String>,
    /// They may know a column by other names.
    pub fields: Vec<FieldOptions>,
    pub edges: Vec<Length>,
    pub loose_lines: LooseLines,
    pub totals: NonRecordPolicy,
    pub notes: NonRecordPolicy,
    pub is_optional: bool,
    pub site: Site,
}

/// One pass of a repeat, with the tests around it.
#[derive(Debug)]
pub(super) struct LoopBody {
    pub before: Option<Condition>,
    pub ops: Vec<Op>,
    pub after: Option<Condition>,
}

#[derive(Debug)]
pub(super) struct FillOp {
    pub from: Locator,
    /// The field or, for a split, one for each line. Each has the number of its format.
    pub targets: Vec<(usize, u8)>,
    pub splits_lines: bool,
    pub continues: bool,
    pub is_list: bool,
}

#[derive(Debug)]
pub(super) struct Locator {
    pub origin: ValueOrigin,
    pub pattern: Option<Regex>,
    pub join: Option<String>,
    pub site: Site,
}

#[derive(Debug)]
pub(super) enum ValueOrigin {
    Input(RecordPosition),
    Property(usize),
    Field(usize),
    Constant(String, StoredType),
    Line,
    Page,
}

/// A place in a record. Each format reads its own part of this.
#[derive(Debug)]
pub(crate) struct RecordPosition {
    /// Characters from 0 with the end excluded, or points.
    pub left: f64,
    pub right: f64,
    pub top: Length,
    pub height: Length,
    /// Its number among the program's columns; with none, the whole row.
    pub column: Option<usize>,
    pub path: Path,
    /// In text, if it is one line at the cursor or below: how far below, and its columns.
    pub in_line: Option<(usize, usize, usize)>,
    pub keeps_spaces: bool,
    /// Its text will be read as a number.
    pub is_number: bool,
}

#[derive(Debug)]
pub(super) enum Condition {
    One(Box<Locator>, Predicate),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
}

#[derive(Debug)]
pub(super) enum Predicate {
    Equals(String),
    Contains(String),
    Matches(Regex),
    Compares(std::cmp::Ordering, ComparisonBound),
    Empty(bool),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum ComparisonBound {
    Number(f64),
    Moment(i64),
}

impl Condition {
    pub fn site(&self) -> Site {
        match self {
            Self::One(locator, _) => locator.site.clone(),
            Self::All(parts) | Self::Any(parts) => {
                parts.first().map(Self::site).unwrap_or_default()
            }
            Self::Not(part) => part.site(),
        }
    }
}
