use std::fmt;
use std::str::FromStr;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

/// The type of a field, as a pipeline spells it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum FieldType {
    /// A `text` is UTF-8 of any length.
    #[default]
    Text,
    /// An `integer` is signed and has 64 bits.
    Integer,
    /// A `float` has 64 bits.
    Float,
    /// A `decimal(p,s)` is exact.
    Decimal {
        /// Digits in all, up to 38.
        precision: u8,
        /// Digits after the mark.
        scale: u8,
    },
    /// A `boolean` is true or false.
    Boolean,
    /// A `date` has no time of day.
    Date,
    /// A `time` of day is kept in microseconds.
    Time,
    /// `timestamp`: microseconds, with no zone.
    Timestamp,
    /// `list(TYPE)`, of any type but a list.
    List(Box<FieldType>),
}

impl FieldType {
    /// The spellings of the types, for messages.
    pub const NAMES: [&str; 9] = [
        "text",
        "integer",
        "float",
        "decimal(p,s)",
        "boolean",
        "date",
        "time",
        "timestamp",
        "list(TYPE)",
    ];

    /// The Arrow type of such a column.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::List(item) => DataType::new_list(item.data_type(), true),
        }
    }

    /// The type whose columns have exactly this Arrow type.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let candidate = match data_type {
            &DataType::Decimal128(precision, scale) => {
                Self::Decimal { precision, scale: scale.try_into().ok()? }
            }
            DataType::List(item) => Self::List(Box::new(Self::of(item.data_type())?)),
            DataType::Int64 => Self::Integer,
            DataType::Float64 => Self::Float,
            DataType::Boolean => Self::Boolean,
            DataType::Date32 => Self::Date,
            DataType::Time64(_) => Self::Time,
            DataType::Timestamp(..) => Self::Timestamp,
            _ => Self::Text,
        };
        (candidate.data_type() == *data_type).then_some(candidate)
    }

    /// An Arrow type in a pipeline's words, where there are any.
    pub fn describe(data_type: &DataType) -> String {
        Self::of(data_type).map_or_else(|| data_type.to_string(), |known| known.to_string())
    }

    /// The type of a list's items, or else this type.
    pub fn item(&self) -> &Self {
        match self {
            Self::List(item) => item,
            other => other,
        }
    }

    fn scalar(text: &str) -> Result<Self, String> {
        if let Some(arguments) = argument(text, "decimal") {
            let (precision, scale) = arguments.split_once(',').unwrap_or((arguments, "0"));
            return match (precision.trim().parse(), scale.trim().parse()) {
                (Ok(precision @ 1..=DECIMAL128_MAX_PRECISION), Ok(scale)) if scale <= precision => {
                    Ok(Self::Decimal { precision, scale })
                }
                _ => Err("decimal(p,s) needs 1 to 38 digits, of which s follow the mark".into()),
            };
        }
        Ok(match text {
            "text" => Self::Text,
            "integer" => Self::Integer,
            "float" => Self::Float,
            "boolean" => Self::Boolean,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" => Self::Timestamp,
            _ if text.starts_with("list") => {
                return Err("a list holds a type that is not a list, as in list(text)".into());
            }
            _ => return Err(format!("the types are {}", Self::NAMES.join(", "))),
        })
    }
}

fn argument<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.strip_prefix(name)?.trim_start().strip_prefix('(')?.strip_suffix(')')?.trim())
}

impl FromStr for FieldType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        match argument(&text, "list") {
            Some(item) => Ok(Self::List(Box::new(Self::scalar(item)?))),
            None => Self::scalar(&text),
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("text"),
            Self::Integer => f.write_str("integer"),
            Self::Float => f.write_str("float"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Boolean => f.write_str("boolean"),
            Self::Date => f.write_str("date"),
            Self::Time => f.write_str("time"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::List(item) => write!(f, "list({item})"),
        }
    }
}
