//! Why a value, a row or a file is refused. It is data, and becomes a sentence only to be shown.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

macro_rules! error_kinds {
    ($($(#[$meta:meta])* $name:ident = $code:literal,)*) => {
        /// What kind of fault a row has. Each has a [code](Self::code) that never changes.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$meta])* #[serde(rename = $code)] $name,)*
        }

        impl ErrorKind {
            /// Every kind, in the order in which the manual lists them.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Returns the word for it in the rejects and in `--json`.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$name => $code,)*
                }
            }
        }
    };
}

error_kinds! {
    /// A text is not a value of its field's type, or could be two.
    BadValue = "bad-value",
    /// A row has too many or too few cells, or a stray quote.
    BadRow = "bad-row",
    /// A file cannot be read to its end, or a fault in it puts its other rows in doubt.
    BadFile = "bad-file",
    /// A row looks like a total.
    Total = "total-row",
    /// A row looks like a subtotal.
    Subtotal = "subtotal-row",
    /// A row looks like a note or a title.
    Note = "note-row",
    /// A row looks like units, or like the header in another order.
    Header = "header-row",
    /// A row looks like the header of another table.
    OtherTable = "other-table",
    /// An extraction step has failed, or has rejected the record.
    Extraction = "extraction",
    /// An expression has failed, as in a division by zero.
    Expression = "expression",
    /// An `<assert>` is not true.
    Assertion = "assertion",
    /// A lookup finds several rows, or none where it must.
    Lookup = "lookup",
    /// A match that rejects its misses has found no value.
    Unmatched = "unmatched",
    /// A value does not fit its column in the table.
    Misfit = "misfit",
    /// A key, or another column that needs a value, has none.
    MissingValue = "missing-value",
    /// The table or an earlier row has this key.
    DuplicateKey = "duplicate-key",
    /// No row has the key that is to be updated.
    UnknownKey = "unknown-key",
    /// A database has refused the row.
    Constraint = "constraint",
}

impl ErrorKind {
    /// Gives a reason this kind.
    pub fn because(self, reason: impl Into<Reason>) -> Reason {
        Reason { kind: self, ..reason.into() }
    }
}

/// A fault's kind, its cause and what would put it right.
///
/// It dereferences to the cause, and is displayed with its remedies after that. One that is made
/// from a text is of the kind [`ErrorKind::BadValue`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    /// The kind of the fault.
    pub kind: ErrorKind,
    /// What faults with the same cause have in common. It never cites a value.
    pub topic: Cow<'static, str>,
    cause: Cow<'static, str>,
    /// What the user can do, the likeliest first.
    pub remedies: Vec<Remedy>,
}

/// One way to put a fault right.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remedy {
    /// The attribute of the pipeline that it sets, if it is that simple.
    pub attribute: Option<Cow<'static, str>>,
    /// The advice as a clause of a message.
    pub advice: Cow<'static, str>,
}

/// Makes a [`Reason`] as `format!` makes a string. The template is its topic.
#[macro_export]
macro_rules! reason {
    ($template:literal $($arguments:tt)*) => {
        $crate::Reason::from($template).reworded(|_| format!($template $($arguments)*))
    };
}

impl Reason {
    /// Adds advice that sets an attribute.
    pub fn set(mut self, attribute: &'static str, advice: impl Into<Cow<'static, str>>) -> Self {
        self.remedies.push(Remedy { attribute: Some(attribute.into()), advice: advice.into() });
        self
    }

    /// Adds any other advice.
    pub fn advise(mut self, advice: impl Into<Cow<'static, str>>) -> Self {
        self.remedies.push(Remedy { attribute: None, advice: advice.into() });
        self
    }

    /// Changes the words of the cause, as a caller does that can say where it arose.
    pub fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { cause: reword(&self.cause).into(), ..self }
    }

    /// Returns the attributes that its remedies set.
    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        self.remedies.iter().filter_map(|remedy| remedy.attribute.as_deref())
    }

    /// Whether one of its remedies sets this attribute.
    pub fn sets(&self, attribute: &str) -> bool {
        self.attributes().any(|named| named == attribute)
    }
}

impl From<&'static str> for Reason {
    fn from(cause: &'static str) -> Self {
        let (topic, cause) = (cause.into(), cause.into());
        Self { kind: ErrorKind::BadValue, topic, cause, remedies: Vec::new() }
    }
}

impl From<String> for Reason {
    fn from(cause: String) -> Self {
        Self { cause: cause.into(), .."".into() }
    }
}

impl Deref for Reason {
    type Target = str;

    fn deref(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.remedies.iter().try_for_each(|remedy| write!(f, "; {}", remedy.advice))
    }
}

impl std::error::Error for Reason {}
