//! Which types go together.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION as MAX_DIGITS, DataType, Int64Type, TimeUnit};
use siftload_core::Quoted;
use siftload_core::value::{DecimalMark, FieldType, ValueFormat};

use crate::expression::Expr;

pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);

pub(crate) fn decimal(whole_digits: u8, scale: u8) -> DataType {
    DataType::Decimal128((whole_digits + scale).clamp(1, MAX_DIGITS), scale.min(MAX_DIGITS) as i8)
}

/// `7` is an integer, `7.50` a decimal and `7e0` a float.
pub(crate) fn number_literal(text: &str) -> Result<Expr, String> {
    let (whole, fraction) =
        text.trim_start_matches(['-', '+']).split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches(['-', '+', '0']).len() + fraction.len();
    let field_type = match text.parse::<i64>() {
        Ok(_) => FieldType::Integer,
        Err(_) if text.parse::<f64>().is_err() => {
            return Err(format!("{} is not a number", Quoted(text)));
        }
        Err(_) if text.contains(char::is_alphabetic) => FieldType::Float,
        Err(_) if digits > MAX_DIGITS.into() => {
            return Err(format!("{text} has more than {MAX_DIGITS} digits"));
        }
        Err(_) => {
            FieldType::Decimal { precision: digits.max(1) as u8, scale: fraction.len() as u8 }
        }
    };
    let format = ValueFormat { decimal: Some(DecimalMark::Point), ..ValueFormat::new(field_type) };
    format.read_one(text).map(Expr::constant).map_err(|reason| format!("{text}: {reason}"))
}

/// The type in which a column of a file is computed with.
fn widened(data_type: &DataType) -> DataType {
    match data_type {
        DataType::UInt64 => decimal(20, 0),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::Date64 => DataType::Date32,
        DataType::Timestamp(..) => TIMESTAMP,
        DataType::Time32(_) | DataType::Time64(_) => TIME,
        DataType::Dictionary(_, values) => widened(values),
        DataType::List(item) | DataType::LargeList(item) => {
            DataType::new_list(widened(item.data_type()), true)
        }
        other if other.is_integer() => DataType::Int64,
        other if other.is_floating() => DataType::Float64,
        other => other.clone(),
    }
}

impl Expr {
    pub fn widen(self) -> Self {
        let to = widened(&self.data_type);
        if to == self.data_type { self } else { self.by_arrow(to) }
    }

    /// Quoted text and parameters take the type that their place asks for.
    pub fn as_literal(&self) -> Option<&str> {
        self.as_constant()?
            .as_string_opt::<i32>()
            .filter(|texts| texts.is_valid(0))
            .map(|texts| texts.value(0))
    }

    /// The expression as a number of its own kind.
    pub fn numeric(self) -> Result<Self, String> {
        match (self.as_literal(), &self.data_type) {
            (Some(text), _) => number_literal(text.trim()),
            (_, DataType::Null) => self.coerce(&DataType::Int64),
            (_, DataType::Int64 | DataType::Float64 | DataType::Decimal128(_, 0..)) => Ok(self),
            (_, other) => Err(misfit("a number", other)),
        }
    }

    /// The whole digits and the decimal places of an integer or a decimal.
    pub fn digits(&self) -> (u8, u8) {
        match self.as_constant().and_then(|value| value.as_primitive_opt::<Int64Type>()) {
            Some(value) => (value.value(0).unsigned_abs().max(1).ilog10() as u8 + 1, 0),
            None => digits(&self.data_type),
        }
    }

    /// Converts without being asked, which is only done where nothing is lost.
    pub fn coerce(self, to: &DataType) -> Result<Self, String> {
        if self.as_literal().is_some()
            || join(&self.data_type, to)
                .is_some_and(|joined| std::mem::discriminant(&joined) == std::mem::discriminant(to))
        {
            return self.cast(to, false);
        }
        Err(misfit(&FieldType::describe(to), &self.data_type))
    }
}

fn digits(data_type: &DataType) -> (u8, u8) {
    match *data_type {
        DataType::Decimal128(precision, scale @ 0..) => (precision - scale as u8, scale as u8),
        _ => (19, 0),
    }
}

pub(crate) fn misfit(wanted: &str, found: &DataType) -> String {
    let hint = if *found == DataType::Utf8 {
        r#"; give the field a type with <field type="…"/>, or use CAST"#
    } else {
        ""
    };
    format!("it needs {wanted}, not {}{hint}", FieldType::describe(found))
}

/// The type that holds the values of both.
pub(crate) fn join(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        (DataType::Float64, other) | (other, DataType::Float64) if other.is_numeric() => {
            DataType::Float64
        }
        _ if a.is_numeric() && b.is_numeric() => {
            decimal(digits(a).0.max(digits(b).0), digits(a).1.max(digits(b).1))
        }
        (DataType::Date32, &TIMESTAMP) | (&TIMESTAMP, DataType::Date32) => TIMESTAMP,
        (DataType::List(a), DataType::List(b)) => {
            DataType::new_list(join(a.data_type(), b.data_type())?, true)
        }
        _ => return None,
    })
}

/// Brings expressions to one type, and returns that too.
pub(crate) fn unify(mut args: Vec<Expr>) -> Result<(Vec<Expr>, DataType), String> {
    if args.iter().any(|arg| arg.data_type.is_numeric()) {
        args = args
            .into_iter()
            .map(|arg| if arg.as_literal().is_some() { arg.numeric() } else { Ok(arg) })
            .collect::<Result<_, _>>()?;
    }
    let any_decimal = args.iter().any(|arg| matches!(arg.data_type, DataType::Decimal128(..)));
    let mut common = DataType::Null;
    for arg in args.iter().filter(|arg| arg.as_literal().is_none()) {
        // A small whole number does not make a decimal wider.
        let data_type = if any_decimal && arg.data_type == DataType::Int64 {
            decimal(arg.digits().0, 0)
        } else {
            arg.data_type.clone()
        };
        common = join(&common, &data_type).ok_or_else(|| match data_type {
            DataType::Utf8 => misfit(&FieldType::describe(&common), &data_type),
            _ if common == DataType::Utf8 => misfit(&FieldType::describe(&data_type), &common),
            _ => format!(
                "{} and {} do not go together",
                FieldType::describe(&common),
                FieldType::describe(&data_type)
            ),
        })?;
    }
    let common = if common.is_null()
        && (args.is_empty() || args.iter().any(|arg| arg.as_literal().is_some()))
    {
        DataType::Utf8
    } else {
        common
    };
    Ok((args.into_iter().map(|arg| arg.cast(&common, false)).collect::<Result<_, _>>()?, common))
}
