//! Expressions, each of which gives a record any number of values.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use md5::{Digest, Md5};
use siftload_core::LINEAGE_SEPARATOR;

use super::math::{float, integer};
use super::values::{PropertyColumn, drop_repeats};
use super::{Coercion, MathOperator, PropertyValue};
use siftload_transform::pieces;

/// A chain of replacements could otherwise double a text again and again.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// An expression over the columns of a [`TermKernel`](super::TermKernel).
#[derive(Debug, Clone)]
pub enum Term {
    /// The same value for every record.
    Constant(PropertyValue<'static>),
    /// The values of a column.
    Input(usize),
    /// A function of others.
    Apply(ForgeFunction, Vec<Term>),
}

/// Where a function needs one value of an argument, it takes the first.
#[derive(Debug, Clone)]
pub enum ForgeFunction {
    /// The values of all.
    All,
    /// The same, each once.
    Distinct,
    /// The one in this place, from 0.
    Nth(usize),
    /// Gives the number of values.
    Count,
    /// The values, of which more than so many are an error with this reason.
    AtMost(usize, &'static str),
    /// The values, while the greatest number of them is noted.
    Measure(Arc<AtomicUsize>),
    /// The values of no more than so many characters, while the others are counted.
    Short(usize, Arc<AtomicUsize>),
    /// The values of the first argument that has any.
    FirstFilled,
    /// Of pairs of a condition and a result, the result of the first that is true.
    Case,
    /// The second argument for each value of the first, which is a column that then has only that
    /// value. A value for which it gives nothing stays.
    Each,
    /// Whether all are true.
    And,
    /// Gives whether none of its arguments is true.
    None,
    /// An operator on two.
    Math(Coercion, MathOperator),
    /// A number cut toward zero.
    Whole,
    /// Joins the texts of its arguments.
    Concat,
    /// An MD5 digest, in hexadecimal.
    Digest,
    /// A number with so many decimal places, and perhaps a plus sign.
    Format(Option<usize>, bool),
    /// A text with each occurrence of another replaced.
    Replace(String, String),
    /// The trimmed pieces of every value, less the empty ones.
    Split(String),
    /// Something of dimension values that are given by their [lineages](LINEAGE_SEPARATOR).
    Lineages(Lineages),
}

/// What is taken from lineages.
#[derive(Debug, Clone, Copy)]
pub enum Lineages {
    /// The ids of the values.
    Ids,
    /// The names of the values, and not their ids.
    Names,
    /// Their paths, with `/` between names.
    Paths,
    /// The lineages of those that are no ancestor of another.
    Deepest,
}

#[derive(Clone, Copy)]
pub(super) struct RecordRef<'a, 'b> {
    pub inputs: &'a [PropertyColumn],
    pub row: usize,
    /// A column that for now has just this value.
    pub bound: Option<(usize, &'b PropertyValue<'a>)>,
}

impl Term {
    fn first<'a>(
        &'a self,
        at: RecordRef<'a, '_>,
        out: &mut Vec<PropertyValue<'a>>,
    ) -> Result<Option<PropertyValue<'a>>, String> {
        let start = out.len();
        self.evaluate(at, out)?;
        Ok(out.drain(start..).next())
    }

    pub(super) fn holds<'a>(
        &'a self,
        at: RecordRef<'a, '_>,
        out: &mut Vec<PropertyValue<'a>>,
    ) -> Result<bool, String> {
        Ok(float(self.first(at, out)?)?.is_some_and(|number| number != 0.0))
    }

    /// Appends the values that it has for a record.
    pub(super) fn evaluate<'a>(
        &'a self,
        at: RecordRef<'a, '_>,
        out: &mut Vec<PropertyValue<'a>>,
    ) -> Result<(), String> {
        match self {
            Self::Constant(PropertyValue::Text(text)) => {
                out.push(PropertyValue::Text(Cow::Borrowed(text)))
            }
            Self::Constant(number) => out.push(number.clone()),
            Self::Input(column) => match at.bound {
                Some((bound, value)) if bound == *column => out.push(value.clone()),
                _ => out.extend(at.inputs[*column].of(at.row)),
            },
            Self::Apply(function, args) => function.choose(args, at, out)?,
        }
        Ok(())
    }
}

impl ForgeFunction {
    /// The functions that decide which of their arguments are evaluated.
    fn choose<'a>(
        &'a self,
        args: &'a [Term],
        at: RecordRef<'a, '_>,
        out: &mut Vec<PropertyValue<'a>>,
    ) -> Result<(), String> {
        let start = out.len();
        match (self, args) {
            (Self::FirstFilled, _) => args.iter().try_for_each(|arg| {
                if out.len() == start { arg.evaluate(at, out) } else { Ok(()) }
            })?,
            (Self::Case, _) => {
                for [condition, result] in args.as_chunks().0 {
                    if condition.holds(at, out)? {
                        return result.evaluate(at, out);
                    }
                }
            }
            (Self::Each, [Term::Input(column), result]) => {
                for value in at.inputs[*column].of(at.row) {
                    let property_value =
                        result.first(RecordRef { bound: Some((*column, &value)), ..at }, out)?;
                    out.push(property_value.unwrap_or(value));
                }
            }
            (Self::And | Self::None, _) => {
                let wanted = matches!(self, Self::And);
                let all = args.iter().try_fold(true, |all, arg| {
                    Ok::<_, String>(all && arg.holds(at, out)? == wanted)
                })?;
                out.push(PropertyValue::Integer(all.into()));
            }
            (Self::Math(coercion, operator), [a, b]) => {
                let operands = [a.first(at, out)?, b.first(at, out)?];
                out.extend(operator.apply(*coercion, operands)?);
            }
            (Self::Concat, _) => {
                let mut text = None::<String>;
                for arg in args {
                    arg.first(at, out)?
                        .into_iter()
                        .for_each(|part| text.get_or_insert_default().push_str(&part.into_text()));
                }
                check_size(text.as_ref().map_or(0, String::len))?;
                out.extend(text.map(|text| PropertyValue::Text(text.into())));
            }
            _ => {
                args.iter().try_for_each(|arg| arg.evaluate(at, out))?;
                self.reshape(out, start)?;
            }
        }
        Ok(())
    }

    /// Replaces the values of the arguments, from `start` on, by the result.
    fn reshape<'a>(&self, out: &mut Vec<PropertyValue<'a>>, start: usize) -> Result<(), String> {
        let count = out.len() - start;
        match self {
            Self::All => {}
            Self::Distinct => drop_repeats(out, start),
            Self::AtMost(most, reason) => {
                return if count > *most { Err((*reason).into()) } else { Ok(()) };
            }
            Self::Measure(most) => _ = most.fetch_max(count, Ordering::Relaxed),
            Self::Short(most, dropped) => {
                let is_long = |value: &mut PropertyValue| matches!(value, PropertyValue::Text(text) if text.len() > *most && text.chars().count() > *most);
                let long = out.extract_if(start.., is_long).count();
                (long > 0).then(|| dropped.fetch_add(long, Ordering::Relaxed));
            }
            Self::Split(separator) => {
                for text in out.split_off(start).into_iter().map(PropertyValue::into_text) {
                    match text {
                        Cow::Borrowed(text) => out.extend(
                            pieces(text, separator).map(|piece| PropertyValue::Text(piece.into())),
                        ),
                        Cow::Owned(text) => out.extend(pieces(&text, separator).map(owned)),
                    }
                }
            }
            Self::Lineages(wanted) => {
                let all: Vec<_> = out.drain(start..).map(PropertyValue::into_text).collect();
                out.extend(all.iter().filter_map(|text| wanted.of(text, &all)));
            }
            _ => {
                let value =
                    out.drain(start..).nth(if let Self::Nth(place) = self { *place } else { 0 });
                out.extend(self.of_one(value, count)?);
            }
        }
        Ok(())
    }

    fn of_one<'a>(
        &self,
        value: Option<PropertyValue<'a>>,
        count: usize,
    ) -> Result<Option<PropertyValue<'a>>, String> {
        Ok(match (self, value) {
            (Self::Count, _) => Some(PropertyValue::Integer(count as i64)),
            (Self::Whole, value) => integer(value)?.map(PropertyValue::Integer),
            (Self::Digest, Some(value)) => {
                let digest = u128::from_be_bytes(Md5::digest(value.into_text().as_bytes()).into());
                Some(owned(format!("{digest:032x}")))
            }
            (&Self::Format(places, shows_sign), value) => float(value)?.map(|number| {
                let sign = if shows_sign && number.is_sign_positive() { "+" } else { "" };
                owned(places.map_or_else(
                    || format!("{sign}{number}"),
                    |places| format!("{sign}{number:.places$}"),
                ))
            }),
            (Self::Replace(target, replacement), Some(value)) => {
                let text = value.into_text();
                check_size(text.len() + text.matches(target).count() * replacement.len())?;
                Some(owned(text.replace(target, replacement)))
            }
            (_, value) => value,
        })
    }
}

impl Lineages {
    fn of<'a>(self, own: &str, all: &[Cow<str>]) -> Option<PropertyValue<'a>> {
        let mut parts = own.split_terminator(LINEAGE_SEPARATOR);
        match self {
            Self::Ids => parts.nth_back(1)?.parse().ok().map(PropertyValue::Integer),
            Self::Names => parts.next_back().map(owned),
            Self::Paths => Some(owned(parts.skip(1).step_by(2).collect::<Vec<_>>().join("/"))),
            Self::Deepest => {
                (!all.iter().any(|other| other.len() > own.len() && other.starts_with(own)))
                    .then(|| owned(own))
            }
        }
    }
}

fn owned<'a>(text: impl Into<String>) -> PropertyValue<'a> {
    PropertyValue::Text(text.into().into())
}

fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > MAX_TEXT_BYTES {
        Err("the text would be longer than the limit of 64 MiB".into())
    } else {
        Ok(())
    }
}
