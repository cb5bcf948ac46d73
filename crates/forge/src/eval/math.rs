//! `INTEGER MATH` and `FLOAT MATH`.

use std::cmp::Ordering;

use siftload_core::Quoted;

use super::PropertyValue;

/// What both operands are made into first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coercion {
    /// Whole numbers, cut toward zero.
    Integer,
    /// Operands are read as floating-point numbers.
    Float,
    /// Operands are read as text.
    Text,
}

/// What is done with two operands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MathOperator {
    /// The operands are added.
    Add,
    /// The second is taken from the first.
    Subtract,
    /// The operands are multiplied.
    Multiply,
    /// The first is divided by the second.
    Divide,
    /// The remainder of that.
    Modulo,
    /// The first to the power of the second.
    Power,
    /// The first as a percentage of the second.
    Percent,
    /// Whether they compare in one of these ways.
    Is(&'static [Ordering]),
    /// -1, 0 or 1.
    Compare,
    /// Whether neither is 0, or as text empty.
    And,
    /// Whether either is not.
    Or,
    /// Whether the first has the second in it.
    Contains,
}

impl MathOperator {
    /// Each with its name in Forge.
    pub const NAMED: [(&str, Self); 17] = [
        ("ADD", Self::Add),
        ("SUBTRACT", Self::Subtract),
        ("MULTIPLY", Self::Multiply),
        ("DIVIDE", Self::Divide),
        ("POWER", Self::Power),
        ("PERCENT", Self::Percent),
        ("MOD", Self::Modulo),
        ("EQUAL", Self::Is(&[Ordering::Equal])),
        ("NE", Self::Is(&[Ordering::Less, Ordering::Greater])),
        ("GT", Self::Is(&[Ordering::Greater])),
        ("GTE", Self::Is(&[Ordering::Greater, Ordering::Equal])),
        ("LT", Self::Is(&[Ordering::Less])),
        ("LTE", Self::Is(&[Ordering::Less, Ordering::Equal])),
        ("CMP", Self::Compare),
        ("AND", Self::And),
        ("OR", Self::Or),
        ("SUBSTR", Self::Contains),
    ];

    /// Whether it gives a number that is computed from both.
    pub fn is_arithmetic(self) -> bool {
        !matches!(self, Self::Is(_) | Self::Compare | Self::And | Self::Or | Self::Contains)
    }

    fn decide(self, order: Ordering, truths: [bool; 2]) -> i64 {
        match self {
            Self::Is(orders) => orders.contains(&order).into(),
            Self::And => (truths[0] && truths[1]).into(),
            Self::Or => (truths[0] || truths[1]).into(),
            _ => order as i64,
        }
    }

    /// As text, no value is an empty one. As a number, it gives no result, except that it is false.
    pub(super) fn apply<'a>(
        self,
        coercion: Coercion,
        [a, b]: [Option<PropertyValue>; 2],
    ) -> Result<Option<PropertyValue<'a>>, String> {
        let is_logical = matches!(self, Self::And | Self::Or);
        Ok(match coercion {
            Coercion::Text => {
                let [a, b] =
                    [a, b].map(|value| value.map(PropertyValue::into_text).unwrap_or_default());
                let decided = self.decide(a.cmp(&b), [!a.is_empty(), !b.is_empty()]);
                Some(PropertyValue::Integer(if self == Self::Contains {
                    a.contains(&*b).into()
                } else {
                    decided
                }))
            }
            Coercion::Integer => {
                let [a, b] =
                    [integer(a)?, integer(b)?].map(|number| number.or(is_logical.then_some(0)));
                a.zip(b)
                    .map(|(a, b)| self.on_integers(a, b))
                    .transpose()?
                    .map(PropertyValue::Integer)
            }
            Coercion::Float => {
                let [a, b] =
                    [float(a)?, float(b)?].map(|number| number.or(is_logical.then_some(0.0)));
                a.zip(b).map(|(a, b)| self.on_floats(a, b)).transpose()?.map(PropertyValue::Float)
            }
        })
    }

    fn on_integers(self, a: i64, b: i64) -> Result<i64, String> {
        let result = match self {
            Self::Divide | Self::Modulo | Self::Percent if b == 0 => {
                return Err("division by zero".into());
            }
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Modulo => a.checked_rem(b),
            Self::Power if b < 0 => {
                integer(Some(PropertyValue::Float(self.on_floats(a as f64, b as f64)?)))?
            }
            Self::Power => b.try_into().ok().and_then(|b| a.checked_pow(b)),
            Self::Percent => (i128::from(a) * 100 / i128::from(b)).try_into().ok(),
            _ => Some(self.decide(a.cmp(&b), [a != 0, b != 0])),
        };
        result.ok_or_else(|| TOO_LARGE.into())
    }

    fn on_floats(self, a: f64, b: f64) -> Result<f64, String> {
        let result = match self {
            Self::Divide | Self::Modulo | Self::Percent if b == 0.0 => {
                return Err("division by zero".into());
            }
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Modulo => a % b,
            Self::Power => a.powf(b),
            Self::Percent => 100.0 * a / b,
            _ => self.decide(a.partial_cmp(&b).unwrap_or(Ordering::Equal), [a != 0.0, b != 0.0])
                as f64,
        };
        // Digits past the fifteenth are left over from binary arithmetic, and would show in text.
        let shown = if result.fract() == 0.0 {
            result
        } else {
            format!("{result:.14e}").parse().unwrap_or(result)
        };
        Some(shown)
            .filter(|shown| shown.is_finite())
            .ok_or_else(|| "the result is too large, or is no number".into())
    }
}

const TOO_LARGE: &str = "the number is too large for an integer";

pub(super) fn float(value: Option<PropertyValue>) -> Result<Option<f64>, String> {
    Ok(match value {
        Some(PropertyValue::Text(text)) if !text.trim().is_empty() => {
            let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
            Some(number.ok_or_else(|| format!("{} is not a number", Quoted(&text)))?)
        }
        Some(PropertyValue::Integer(number)) => Some(number as f64),
        Some(PropertyValue::Float(number)) => Some(number),
        _ => None,
    })
}

pub(super) fn integer(value: Option<PropertyValue>) -> Result<Option<i64>, String> {
    match value {
        Some(PropertyValue::Integer(number)) => Ok(Some(number)),
        Some(PropertyValue::Text(text)) if let Ok(number) = text.trim().parse() => Ok(Some(number)),
        other => match float(other)? {
            Some(number) if number.abs() >= i64::MAX as f64 => Err(TOO_LARGE.into()),
            number => Ok(number.map(|number| number as i64)),
        },
    }
}
