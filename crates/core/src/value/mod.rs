//! Reading text as typed values. A value is read only if it has one possible reading.

mod cells;
mod column;
mod convention;
mod currency;
mod field_type;
mod list;
mod months;
mod number;
mod quick;
mod temporal;
mod text_builder;

pub use cells::{CellSpan, TextCells};
pub use column::{CellError, ParsedColumn};
pub use convention::{Convention, FirstRows};
pub use currency::Currency;
pub use field_type::FieldType;
pub use months::month_named;
pub use number::{DecimalMark, Number};
pub use quick::plain_decimal;
pub use temporal::{MICROS_PER_DAY, Moment, Pattern, read_time};
pub(crate) use text_builder::TextBuilder;

/// How the text of one field is read.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ValueFormat {
    /// The type to produce.
    pub field_type: FieldType,
    /// The decimal mark, if it is known.
    pub decimal: Option<DecimalMark>,
    /// The file is of a kind that often groups thousands with a point, so `1.200` is ambiguous.
    pub point_may_group: bool,
    /// The layout of dates and times, if it is known.
    pub pattern: Option<Pattern>,
    /// Round surplus digits, half away from zero, instead of refusing them.
    pub round: bool,
    /// The decimal places of a number that is written without a mark.
    pub implied: u8,
    /// Trim text. Other types are always trimmed.
    pub trim: bool,
    /// Spellings of null besides the empty cell.
    pub nulls: Vec<String>,
    /// Numbers have a `%` sign, and are divided by 100.
    pub percent: bool,
    /// What becomes of a currency beside a number.
    pub currency: CurrencyRule,
    /// Where a date may be a spreadsheet's serial number, the serial number of 1 January 1970.
    pub serial_epoch: Option<i32>,
}

/// What becomes of a currency beside a number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CurrencyRule {
    /// It is dropped, so a column may have only one.
    #[default]
    One,
    /// It is dropped here, and another field keeps it.
    Any,
    /// It is the value, as text, and the number is dropped.
    Only,
}

/// What is known of how the numbers in some text are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NumberMarks {
    /// This is [`ValueFormat::decimal`] for the text.
    pub decimal: Option<DecimalMark>,
    /// This is [`ValueFormat::point_may_group`] for the text.
    pub point_may_group: bool,
    /// Some of the text may be the plain spelling of values that a workbook or JSON stores with a type.
    pub has_stored_values: bool,
}

impl NumberMarks {
    /// What is known of text that may come from either of two places.
    pub fn or(self, other: Self) -> Self {
        let has_stored_values = self.has_stored_values || other.has_stored_values;
        match (self.decimal, self.point_may_group) == (other.decimal, other.point_may_group) {
            true => Self { has_stored_values, ..self },
            false => Self { decimal: None, point_may_group: true, has_stored_values },
        }
    }

    /// The rules for reading such numbers.
    pub fn format(self) -> ValueFormat {
        let Self { decimal, point_may_group, .. } = self;
        ValueFormat { decimal, point_may_group, ..ValueFormat::new(FieldType::Float) }
    }
}

impl ValueFormat {
    /// The default rules for a type.
    pub fn new(field_type: FieldType) -> Self {
        Self { field_type, ..Self::default() }
    }
}
