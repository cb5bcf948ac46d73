//! Turns a column of cells into an Arrow array.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, BooleanBufferBuilder, ListArray,
    PrimitiveArray, StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float64Type, Int8Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};

use super::number::{strip_sign_and_currency, too_large};
use super::quick::{self, POWERS, PlainNumber};
use super::{
    CellSpan, Convention, CurrencyRule, DecimalMark, FieldType, FirstRows, Moment, Number,
    TextBuilder, TextCells, ValueFormat, list, read_time,
};
use crate::Reason;

/// A cell that could not be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CellError {
    /// The number of the cell in its column.
    pub row: usize,
    /// Why it is not a value of the type.
    pub reason: Reason,
}

impl CellError {
    fn new(row: usize, text: &str, reason: Reason) -> Self {
        let is_placeholder =
            text.len() <= 4 && !text.contains(|c: char| c.is_numeric() || c.is_control());
        let reason = if is_placeholder {
            reason.set("null", format!(r#"if it means no value, set null="{text}""#))
        } else {
            reason
        };
        Self { row, reason }
    }
}

/// The result of reading a column.
#[derive(Debug, Clone)]
pub struct ParsedColumn {
    /// The values. Cells with a fault are null.
    pub values: ArrayRef,
    /// The faults, in row order.
    pub faults: Vec<CellError>,
    /// The conventions that the cells show.
    pub evidence: FirstRows,
}

type ParsedValue<T> = (T, Option<Convention>);
/// The full grammar may find a currency as well.
type FullValue<T> = Result<(T, [Option<Convention>; 2]), Reason>;

impl ValueFormat {
    /// Reads a column of cells.
    pub fn read(&self, cells: TextCells) -> ParsedColumn {
        let tidy = |&span: &CellSpan| {
            let text = cells.get(span);
            let kept =
                if self.trim || self.field_type != FieldType::Text { text.trim() } else { text };
            if kept.is_empty() || self.nulls.iter().any(|null| null == kept) {
                return CellSpan::default();
            }
            let start = span.start as usize + (kept.as_ptr().addr() - text.as_ptr().addr());
            CellSpan::new(start, start + kept.len())
        };
        // Most columns have nothing to trim, and their ends show that.
        let is_blank =
            |at: u32| !cells.text.as_bytes().get(at as usize).is_some_and(u8::is_ascii_graphic);
        let may_be_padded = |span: &CellSpan| {
            (span.start != span.end) & (is_blank(span.start) | is_blank(span.end.wrapping_sub(1)))
        };
        if !self.nulls.is_empty() || (self.trim && cells.spans.iter().any(may_be_padded)) {
            let spans: Vec<CellSpan> = cells.spans.iter().map(tidy).collect();
            return self.read_tidy(TextCells { spans: &spans, ..cells });
        }
        self.read_tidy(cells)
    }

    /// Reads an Arrow column of text. Empty strings are null.
    pub fn read_strings(&self, strings: &StringArray) -> ParsedColumn {
        let (mut text, mut spans) = (String::new(), Vec::with_capacity(strings.len()));
        for string in strings {
            let start = text.len();
            text.push_str(string.unwrap_or_default());
            spans.push(CellSpan::new(start, text.len()));
        }
        self.read(TextCells { text: &text, rewritten: "", spans: &spans })
    }

    /// Reads one value, as an array of one.
    ///
    /// # Errors
    ///
    /// Says why the text is not such a value, and what would help.
    pub fn read_one(&self, text: &str) -> Result<ArrayRef, Reason> {
        let mut column =
            self.read(TextCells { text, rewritten: "", spans: &[CellSpan::new(0, text.len())] });
        column.faults.pop().map_or(Ok(column.values), |fault| Err(fault.reason))
    }

    fn read_tidy(&self, cells: TextCells) -> ParsedColumn {
        let free = self.pattern.is_none();
        let data_type = self.field_type.data_type();
        match self.field_type {
            FieldType::Text if self.currency == CurrencyRule::Only => {
                let code = |&span: &CellSpan| {
                    Some(strip_sign_and_currency(&narrowed(cells.get(span).trim()))?.1?.code())
                };
                let values = Arc::new(cells.spans.iter().map(code).collect::<StringArray>());
                ParsedColumn { values, faults: Vec::new(), evidence: FirstRows::default() }
            }
            FieldType::Text => ParsedColumn {
                values: text(cells),
                faults: Vec::new(),
                evidence: FirstRows::default(),
            },
            FieldType::Integer => primitive::<Int64Type>(
                cells,
                data_type,
                |span| self.quick_scaled(&cells, span, 0, i64::MAX),
                |text| self.integer(text),
            ),
            FieldType::Decimal { precision, scale } => {
                let limit = 10_i128.pow(precision.into());
                let quick_limit = limit.try_into().unwrap_or(i64::MAX);
                primitive::<Decimal128Type>(
                    cells,
                    data_type,
                    |span| {
                        let (units, shows) = self.quick_scaled(&cells, span, scale, quick_limit)?;
                        Some((units.into(), shows))
                    },
                    |text| {
                        let number = Number::read(text, self)?;
                        let units = number.scaled(scale, self)?;
                        if units.abs() < limit {
                            Ok((units, number.conventions(self)))
                        } else {
                            Err(too_large(self))
                        }
                    },
                )
            }
            FieldType::Float => primitive::<Float64Type>(
                cells,
                data_type,
                |span| self.quick_float(&cells, span),
                |text| self.float(text),
            ),
            FieldType::Date => primitive::<Date32Type>(
                cells,
                data_type,
                |span| {
                    Some((
                        quick::iso_date(cells.window(span).filter(|_| free && span.len() == 10)?)?,
                        None,
                    ))
                },
                |text| {
                    Moment::read(text, self)
                        .and_then(|moment| Ok((moment.days()?, [moment.shows, None])))
                },
            ),
            FieldType::Timestamp => primitive::<TimestampMicrosecondType>(
                cells,
                data_type,
                |span| {
                    let seconds = quick::iso_timestamp(
                        cells.window(span).filter(|_| free && span.len() >= 19)?,
                    )?;
                    Some((
                        seconds
                            + if span.len() == 19 {
                                0
                            } else {
                                quick::micros(&cells.get(span).as_bytes()[19..])?
                            },
                        None,
                    ))
                },
                |text| {
                    Moment::read(text, self)
                        .and_then(|moment| Ok((moment.micros(self)?, [moment.shows, None])))
                },
            ),
            FieldType::Time => primitive::<Time64MicrosecondType>(
                cells,
                data_type,
                |_| None,
                |text| Ok((read_time(text, self)?, [None; 2])),
            ),
            FieldType::Boolean => {
                let bytes = primitive::<Int8Type>(cells, DataType::Int8, |_| None, boolean);
                let values =
                    BooleanArray::from_unary(bytes.values.as_primitive::<Int8Type>(), |byte| {
                        byte == 1
                    });
                ParsedColumn { values: Arc::new(values), ..bytes }
            }
            FieldType::List(ref item) => self.list(cells, item),
        }
    }

    fn list(&self, cells: TextCells, item: &FieldType) -> ParsedColumn {
        let (mut text, mut spans, mut faults) = (String::new(), Vec::new(), Vec::new());
        let mut offsets = vec![0];
        let mark =
            item.data_type().is_numeric().then(|| self.decimal.unwrap_or(DecimalMark::Point));
        for (row, &span) in cells.spans.iter().enumerate() {
            let cell = cells.get(span).trim();
            if !cell.is_empty()
                && let Err(reason) = list::split(cell, mark, &mut text, &mut spans)
            {
                spans.truncate(offsets[row] as usize);
                faults.push(CellError { row, reason });
            }
            offsets.push(spans.len() as i32);
        }
        let item_format = Self { field_type: item.clone(), ..self.clone() };
        let items = item_format.read(TextCells { text: &text, rewritten: "", spans: &spans });
        let row_of = |item: usize| offsets.partition_point(|&offset| offset as usize <= item) - 1;
        faults.extend(items.faults.into_iter().map(|CellError { row: item, reason }| {
            let shown = crate::Quoted(&text[spans[item].start as usize..spans[item].end as usize]);
            CellError {
                row: row_of(item),
                reason: reason.reworded(|cause| format!("item {shown}: {cause}")),
            }
        }));
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        let evidence = items.evidence.map_rows(row_of);
        let valid = cells.spans.iter().enumerate().map(|(row, &span)| {
            !cells.get(span).trim().is_empty()
                && faults.binary_search_by_key(&row, |fault| fault.row).is_err()
        });
        let nulls = null_buffer(valid.collect());
        let field = Arc::new(Field::new_list_field(item.data_type(), true));
        let values = ListArray::new(field, OffsetBuffer::new(offsets.into()), items.values, nulls);
        ParsedColumn { values: Arc::new(values), faults, evidence }
    }

    /// A plain number, if its mark leaves no doubt.
    #[inline(always)]
    fn quick_number(&self, cells: &TextCells, span: CellSpan) -> Option<ParsedValue<PlainNumber>> {
        let mut plain = quick::number(cells, span).filter(|_| !self.percent)?;
        match (plain.mark, self.decimal) {
            (None, _) => {
                plain.places = self.implied.into();
                Some((plain, None))
            }
            (Some(mark), Some(given)) => (mark == given).then_some((plain, None)),
            (Some(mark), None) => {
                let doubt =
                    plain.places == 3 && (mark == DecimalMark::Comma || self.doubts_lone_point());
                (!doubt).then_some((plain, Some(mark.convention())))
            }
        }
    }

    #[inline(always)]
    fn quick_scaled(
        &self,
        cells: &TextCells,
        span: CellSpan,
        scale: u8,
        limit: i64,
    ) -> Option<ParsedValue<i64>> {
        let (plain, shows) = self.quick_number(cells, span)?;
        let power = POWERS.get(usize::from(scale).checked_sub(plain.places)?)?;
        let units = (plain.digits as i64).checked_mul(*power).filter(|&units| units < limit)?;
        Some((if plain.negative { -units } else { units }, shows))
    }

    /// Both operands are exact as floats, so one division rounds correctly.
    #[inline(always)]
    fn quick_float(&self, cells: &TextCells, span: CellSpan) -> Option<ParsedValue<f64>> {
        if span.len() > 9
            && let Some(long) = self.long_float(cells.get(span))
        {
            return Some(long);
        }
        let (plain, shows) =
            self.quick_number(cells, span).filter(|(plain, _)| plain.digits < 1 << 53)?;
        let value = plain.digits as f64 / *POWERS.get(plain.places)? as f64;
        Some((if plain.negative { -value } else { value }, shows))
    }

    /// A float as programs write it. It is too long for its point to be one between thousands.
    #[inline]
    fn long_float(&self, text: &str) -> Option<ParsedValue<f64>> {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_plain = whole > 0
            && digits.get(whole) == Some(&b'.')
            && !self.percent
            && self.decimal.map_or(!self.point_may_group || !text.contains(['e', 'E']), |mark| {
                mark == DecimalMark::Point
            });
        let value = is_plain.then(|| fast_float2::parse::<f64, _>(text).ok())??;
        value
            .is_normal()
            .then(|| (value, self.decimal.is_none().then_some(Convention::DecimalPoint)))
    }

    fn integer(&self, text: &str) -> FullValue<i64> {
        let number = Number::read(text, self)?;
        if number.lost_digits() {
            return Err(Reason::from("a spreadsheet seems to have dropped its last digits")
                .advise("export the column as text"));
        }
        Ok((
            number.scaled(0, self)?.try_into().map_err(|_| too_large(self))?,
            number.conventions(self),
        ))
    }

    fn float(&self, text: &str) -> FullValue<f64> {
        // Only NaN and the infinities end in a letter and parse.
        if text.ends_with(char::is_alphabetic)
            && let Ok(value) = text.parse()
        {
            return Ok((value, [None; 2]));
        }
        let number = Number::read(text, self)?;
        let value = number.to_f64();
        if value.is_finite() { Ok((value, number.conventions(self))) } else { Err(too_large(self)) }
    }
}

/// Reads each cell by `quick`, and by `full` where that declines.
#[inline(always)]
fn primitive<T: ArrowPrimitiveType>(
    cells: TextCells,
    data_type: DataType,
    quick: impl Fn(CellSpan) -> Option<ParsedValue<T::Native>>,
    full: impl Fn(&str) -> FullValue<T::Native>,
) -> ParsedColumn {
    let mut valid = BooleanBufferBuilder::new(cells.spans.len());
    valid.append_n(cells.spans.len(), true);
    let (mut faults, mut evidence) = (Vec::new(), FirstRows::default());
    let values: Vec<T::Native> = (cells.spans.iter().enumerate())
        .map(|(row, &span)| {
            let reading = quick(span).or_else(|| {
                let text = Some(cells.get(span).trim()).filter(|text| !text.is_empty())?;
                let read = full(&narrowed(text))
                    .map_err(|reason| faults.push(CellError::new(row, text, reason)));
                let (value, [shows, currency]) = read.ok()?;
                currency.into_iter().for_each(|currency| evidence.note(currency, row));
                Some((value, shows))
            });
            let Some((value, shows)) = reading else {
                valid.set_bit(row, false);
                return T::Native::default();
            };
            if let Some(convention) = shows {
                evidence.note(convention, row);
            }
            value
        })
        .collect();
    let values = PrimitiveArray::<T>::new(values.into(), null_buffer(valid.finish()));
    ParsedColumn { values: Arc::new(values.with_data_type(data_type)), faults, evidence }
}

/// Spells the full-width digits and signs of East Asian text in ASCII.
fn narrowed(text: &str) -> Cow<'_, str> {
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        '￥' => '¥',
        '\u{3000}' => ' ',
        _ => c,
    };
    if text.is_ascii() || text.chars().all(|c| narrow(c) == c) {
        text.into()
    } else {
        text.chars().map(narrow).collect()
    }
}

fn boolean(text: &str) -> FullValue<i8> {
    let among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["true", "t", "yes", "y", "on", "1"]) {
        Ok((1, [None; 2]))
    } else if among(["false", "f", "no", "n", "off", "0"]) {
        Ok((0, [None; 2]))
    } else {
        Err("it is not a boolean such as true, no or 1".into())
    }
}

fn text(cells: TextCells) -> ArrayRef {
    let TextCells { text, spans, .. } = cells;
    let any_null = spans.iter().fold(false, |any, span| any | (span.len() == 0));
    let nulls = any_null
        .then(|| BooleanBuffer::collect_bool(spans.len(), |row| spans[row].len() > 0).into());
    let texts = TextBuilder::with_capacity(spans.len(), 0)
        .extend(text.as_bytes(), spans, |span| cells.get(span).as_bytes())
        .and_then(|texts| texts.finish(nulls));
    Arc::new(texts.expect("a cell must be whole characters, and a column below 2 GiB"))
}

fn null_buffer(valid: BooleanBuffer) -> Option<NullBuffer> {
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}
