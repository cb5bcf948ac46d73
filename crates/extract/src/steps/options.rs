use regex::Regex;

use crate::{FieldOptions, LooseLines, NonRecordPolicy};

/// Where something was written, in the caller's terms. Errors and traces give it back.
pub type Site = std::ops::Range<usize>;

/// How the units of a source become records, and what is taken from each.
#[derive(Debug, Clone, Default)]
pub struct StepOptions {
    /// For text and PDF, what a unit is.
    pub unit: Option<(PageUnit, Site)>,
    /// For XML and JSON, the path of the units.
    pub each: Option<(String, Site)>,
    /// Where a record starts. Without one, each unit is a record.
    pub boundary: Option<Boundary>,
    /// For text and PDF, lines that pass any of these are left out of their record.
    pub ignored: Vec<Test>,
    /// For text and PDF, no line may go unread and no location may cut a word.
    pub strict: Option<Site>,
    /// What is done for each record.
    pub steps: Vec<ExtractStep>,
    /// The place of the source.
    pub site: Site,
}

/// What text and PDF are cut into.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PageUnit {
    /// Records are counted in lines.
    Line,
    /// Pages that are not blank.
    #[default]
    Page,
    /// Each file is one unit.
    File,
}

/// Which units start a record.
#[derive(Debug, Clone)]
pub enum Boundary {
    /// One in so many.
    Count(usize),
    /// Those that have a value here, and another than the last that had one.
    OnChange(ValueLocation),
    /// A record starts at each unit that passes the test.
    When(Test),
}

/// One of the steps that every record of a source takes.
#[derive(Debug, Clone)]
pub enum ExtractStep {
    /// Fills fields of the record, or of a row of a detail table.
    Extract {
        /// The table, with points between the names on the way to it.
        detail: Option<String>,
        /// The row of the detail table that gets the fields.
        append: Append,
        /// The fields, in order.
        fields: Vec<FieldOptions>,
        /// Where it was written, for errors and traces.
        site: Site,
    },
    /// Fills a detail table from the first table at or below the cursor that has the columns of some
    /// fields, and moves the cursor past it.
    Table {
        /// The detail table, with points between the names on the way to it.
        detail: String,
        /// The fields, in order.
        fields: Vec<FieldOptions>,
        /// The places between its columns, in place of those that are found.
        edges: Vec<Length>,
        /// What becomes of its loose lines.
        loose_lines: LooseLines,
        /// What becomes of its totals.
        totals: NonRecordPolicy,
        /// What becomes of a row that has only a heading or a remark.
        notes: NonRecordPolicy,
        /// Finding none gives no rows, and is no error.
        optional: bool,
        /// Where it was written, for errors and traces.
        site: Site,
    },
    /// Runs the first branch that passes.
    Condition(Vec<Branch>),
    /// Runs steps again and again, at most until the end of the record.
    Repeat {
        /// Is tested before each pass, and must pass.
        before: Option<Test>,
        /// Is tested after each pass, and must fail.
        after: Option<Test>,
        /// The path of the nodes to visit.
        each: Option<String>,
        /// The steps of one pass.
        steps: Vec<ExtractStep>,
        /// Where it was written, for errors and traces.
        site: Site,
    },
    /// Moves the cursor, at most to the end of the record.
    Goto(CursorMove, Site),
    /// Moves the cursor to the first line from it on that passes.
    Find {
        /// What must hold of the record.
        test: Test,
        /// Finding none stops the record, and is no error.
        optional: bool,
    },
    /// Remembers a value for the later steps of this record.
    Property(String, ValueLocation),
    /// Ends the loop, the record or the file.
    Action(StepAction, Site),
}

/// The row of a detail table that an extract fills.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Append {
    /// The fields go to a new row.
    #[default]
    No,
    /// The fields go to the row that was filled last.
    Current,
    /// The one that the next extract of a new row will start.
    Next,
}

/// One branch of a condition.
#[derive(Debug, Clone)]
pub struct Branch {
    /// With none, it always passes.
    pub test: Option<Test>,
    /// The steps that are taken if it is chosen.
    pub steps: Vec<ExtractStep>,
}

/// A move of the cursor. A negative one goes up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CursorMove {
    /// By lines, rows or units, or by a distance.
    By(Length),
    /// To the top of another page.
    Pages(i64),
}

/// What an action does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StepAction {
    /// Keeps what has been extracted so far.
    StopRecord,
    /// Does the same, and reads no further record of the file or sheet.
    StopMapping,
    /// Drops the record without an error.
    SkipRecord,
    /// Makes the record a row error, for this reason.
    Reject(Option<String>),
    /// Leaves the innermost loop at once.
    Break,
}

/// A number of characters or lines, or a distance.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Length {
    /// A number of characters or of lines.
    Count(i64),
    /// Points, of which an inch has 72.
    Points(f64),
}

impl Length {
    /// The points in a millimetre.
    pub const MILLIMETRE: f64 = 72.0 / 25.4;
}

impl std::str::FromStr for Length {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let units =
            [("mm", Self::MILLIMETRE), ("cm", 10.0 * Self::MILLIMETRE), ("pt", 1.0), ("in", 72.0)];
        let text = text.trim().to_ascii_lowercase();
        let distance = units.iter().find_map(|(unit, points)| {
            let amount: f64 = text.strip_suffix(unit)?.trim_end().parse().ok()?;
            amount.is_finite().then_some(Self::Points(amount * points))
        });
        let count = text.parse::<i32>().ok().map(|count| Self::Count(count.into()));
        count
            .or(distance)
            .ok_or("it must be a whole number, or a distance such as 20mm, 36pt or 0.5in")
    }
}

/// Where a value is, and how it is cut out.
#[derive(Debug, Clone, Default)]
pub struct ValueLocation {
    /// Where the text is read from.
    pub read: ValueSource,
    /// Only its first group is kept, or without one its match.
    pub pattern: Option<Regex>,
    /// What goes between several lines or nodes.
    pub join: Option<String>,
    /// For a field: each line makes a field of its own.
    pub splits_lines: bool,
    /// For a field: it is joined on to what the field has.
    pub continues: bool,
    /// For a field of text or a PDF: its lines are not trimmed.
    pub keeps_spaces: bool,
    /// Where it was written, for errors and traces.
    pub site: Site,
}

/// Where a value comes from.
#[derive(Debug, Clone)]
pub enum ValueSource {
    /// It is read from this place in the record.
    Input(RelativePosition),
    /// The value of the property of this name.
    Property(String),
    /// A field that has been extracted.
    Field(String),
    /// The same text for every record.
    Constant(String),
    /// The number of the cursor's line or row, except in a PDF.
    Line,
    /// The number of the cursor's page, in text or a PDF.
    Page,
}

impl Default for ValueSource {
    fn default() -> Self {
        Self::Input(RelativePosition::default())
    }
}

/// A place in the record, seen from the cursor. Each format has a use for some of these.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RelativePosition {
    /// The first character, from 1, or the distance from the page's left edge.
    pub left: Option<Length>,
    /// The last character, or that distance.
    pub right: Option<Length>,
    /// How far below the cursor it starts.
    pub top: Option<Length>,
    /// How far it reaches from there; no lines are all that are left.
    pub height: Option<Length>,
    /// The name of a column.
    pub column: Option<String>,
    /// An XPath or a JSONPath.
    pub path: Option<String>,
    /// The column or the member to read if neither of those is given, in place of the field's own name.
    pub name: Option<String>,
}

/// Something that is true or false of a record at its cursor.
#[derive(Debug, Clone)]
pub enum Test {
    /// A check of a value.
    One(Box<ValueLocation>, ValueCheck),
    /// All of these pass.
    All(Vec<Test>),
    /// Any of these passes.
    Any(Vec<Test>),
    /// Holds if the test in it does not.
    Not(Box<Test>),
}

/// What is asked of a trimmed value.
#[derive(Debug, Clone)]
pub enum ValueCheck {
    /// It is this text.
    Equals(String),
    /// It has this text in it.
    Contains(String),
    /// It has a match in it.
    Matches(Regex),
    /// It is a number or a date below this one.
    LessThan(String),
    /// It is a number or a date above this one.
    GreaterThan(String),
    /// It is null, or with `false` it is not.
    Empty(bool),
}

impl Test {
    pub(crate) fn locations(&self) -> Vec<&ValueLocation> {
        match self {
            Self::One(location, _) => vec![location],
            Self::All(tests) | Self::Any(tests) => tests.iter().flat_map(Self::locations).collect(),
            Self::Not(test) => test.locations(),
        }
    }
}

impl StepOptions {
    /// Whether there is anything to do but read every unit as a record.
    pub fn is_set(&self) -> bool {
        !self.steps.is_empty()
            || self.boundary.is_some()
            || !self.ignored.is_empty()
            || self.each.is_some()
            || self.unit.is_some()
            || self.strict.is_some()
    }

    /// Every step, those within others included.
    pub fn all_steps(&self) -> Vec<&ExtractStep> {
        let (mut all, mut done) = (Vec::from_iter(&self.steps), 0);
        while let Some(&step) = all.get(done) {
            match step {
                ExtractStep::Condition(branches) => {
                    all.extend(branches.iter().flat_map(|branch| &branch.steps))
                }
                ExtractStep::Repeat { steps, .. } => all.extend(steps),
                _ => {}
            }
            done += 1;
        }
        all
    }

    /// Whether any step is an extract.
    pub fn extracts(&self) -> bool {
        self.all_steps()
            .iter()
            .any(|step| matches!(step, ExtractStep::Extract { .. } | ExtractStep::Table { .. }))
    }

    /// The fields of every extract.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &FieldOptions> {
        self.all_steps().into_iter().flat_map(|step| match step {
            ExtractStep::Extract { fields, .. } | ExtractStep::Table { fields, .. } => &fields[..],
            _ => &[],
        })
    }

    /// The columns of a table that they read.
    pub(crate) fn columns(&self) -> Vec<&str> {
        let (mut locations, mut names) = (Vec::new(), Vec::new());
        match &self.boundary {
            Some(Boundary::OnChange(location)) => locations.push(location),
            Some(Boundary::When(test)) => locations.extend(test.locations()),
            _ => {}
        }
        for step in self.all_steps() {
            match step {
                ExtractStep::Extract { fields, .. } => {
                    names.extend(fields.iter().filter_map(FieldOptions::column))
                }
                ExtractStep::Condition(branches) => locations.extend(
                    branches.iter().flat_map(|branch| &branch.test).flat_map(Test::locations),
                ),
                ExtractStep::Repeat { before, after, .. } => {
                    locations.extend(before.iter().chain(after).flat_map(Test::locations))
                }
                ExtractStep::Find { test, .. } => locations.extend(test.locations()),
                ExtractStep::Property(_, location) => locations.push(location),
                ExtractStep::Table { .. } | ExtractStep::Goto(..) | ExtractStep::Action(..) => {}
            }
        }
        let columns = locations.into_iter().filter_map(|location| match &location.read {
            ValueSource::Input(spot) => spot.column.as_deref(),
            _ => None,
        });
        names.into_iter().chain(columns).collect()
    }
}
