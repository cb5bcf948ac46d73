//! Finds the ranges that hold a position. Their ends cut the scale into segments, within each of
//! which the answer is the same.

use arrow::array::{Array, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimeUnit, TimestampMicrosecondType,
};
use siftload_core::value::MICROS_PER_DAY;
use siftload_dimensions::{Dimension, Scale, ScalePoint, Value};

use crate::hit::Hit;

#[derive(Debug, Clone)]
pub(crate) struct Ranges {
    scale: Scale,
    cuts: Vec<ScalePoint>,
    /// The cuts again, in the forms that the kernels compare.
    numbers: Vec<i128>,
    floats: Vec<f64>,
    /// For each segment: its only value, a miss, or `UNSURE` where ranges overlap.
    hits: Vec<Hit>,
    /// A segment tree, as sorted pairs of a node and a range that covers all of it. Lists for each
    /// segment would be quadratic for ranges such as "N or more".
    covers: Vec<(u32, u32)>,
    values: Vec<Value>,
}

impl Ranges {
    pub fn new(dimension: &Dimension) -> Option<Self> {
        let intervals = Some(dimension.intervals()).filter(|intervals| !intervals.is_empty())?;
        let mut cuts: Vec<ScalePoint> = intervals
            .iter()
            .flat_map(|(_, interval)| interval.start.iter().chain(&interval.end))
            .cloned()
            .collect();
        cuts.sort_unstable();
        cuts.dedup();
        let segments = cuts.len() + 1;
        let after = |cut: &ScalePoint| cuts.partition_point(|other| other <= cut);
        // Where the count is one, the XOR of the values that have come and gone is that one.
        let mut changes = vec![(0_i32, 0); segments + 1];
        let mut covers = Vec::new();
        for ((value, interval), number) in intervals.iter().zip(0..) {
            let (start, end) = (
                interval.start.as_ref().map_or(0, after),
                interval.end.as_ref().map_or(segments, after),
            );
            changes[start] = (changes[start].0 + 1, changes[start].1 ^ value.0);
            changes[end] = (changes[end].0 - 1, changes[end].1 ^ value.0);
            let (mut low, mut high) = ((start + segments) as u32, (end + segments) as u32);
            while low < high {
                covers.extend((low % 2 == 1).then_some((low, number)));
                covers.extend((high % 2 == 1).then_some((high - 1, number)));
                (low, high) = (low.div_ceil(2), high / 2);
            }
        }
        covers.sort_unstable();
        let hits = changes[..segments].iter().scan((0, 0), |(count, value), change| {
            (*count, *value) = (*count + change.0, *value ^ change.1);
            Some(
                [Hit::MISS, Hit::one(Value(*value))]
                    .get(*count as usize)
                    .copied()
                    .unwrap_or(Hit::UNSURE),
            )
        });
        let numbers: Vec<i128> = cuts
            .iter()
            .filter_map(|cut| if let ScalePoint::Number(at) = cut { Some(*at) } else { None })
            .collect();
        Some(Self {
            scale: dimension.scale(),
            floats: floats(&numbers, dimension.scale()),
            numbers,
            hits: hits.collect(),
            cuts,
            covers,
            values: intervals.iter().map(|(value, _)| *value).collect(),
        })
    }

    pub fn segment(&self, position: &ScalePoint) -> usize {
        self.cuts.partition_point(|cut| cut <= position)
    }

    /// Appends the ranges that hold a segment, in the order of their declaration.
    pub fn values_in(&self, segment: usize, found: &mut Vec<Value>) {
        if self.hits[segment] != Hit::UNSURE {
            return found.extend(self.hits[segment].value());
        }
        let mut numbers = Vec::new();
        let mut node = (segment + self.hits.len()) as u32;
        while node > 0 {
            let first = self.covers.partition_point(|cover| cover.0 < node);
            numbers.extend(
                self.covers[first..]
                    .iter()
                    .take_while(|cover| cover.0 == node)
                    .map(|cover| cover.1),
            );
            node /= 2;
        }
        numbers.sort_unstable();
        found.extend(numbers.into_iter().map(|number| self.values[number as usize]));
    }

    /// The hit of each value, nulls aside, if this type has a kernel. `overlap` gives the hit of a
    /// segment that several ranges hold.
    pub fn find_all(
        &self,
        values: &dyn Array,
        mut overlap: impl FnMut(usize) -> Hit,
    ) -> Option<Vec<Hit>> {
        let mut hit = |segment: usize| {
            if self.hits[segment] == Hit::UNSURE { overlap(segment) } else { self.hits[segment] }
        };
        let mut at = |position: i128| hit(rank(&self.numbers, position));
        // Twice the units of the scale in one unit of the column.
        let factor = |places: u8, scale: i8| {
            10_i64
                .checked_pow(places.checked_sub(scale.try_into().ok()?)?.into())?
                .checked_mul(2)
                .map(i128::from)
        };
        Some(match (values.data_type(), self.scale) {
            (DataType::Int64, Scale::Number { places }) => {
                let factor = factor(places, 0)?;
                each::<Int64Type>(values, |value| at(i128::from(value) * factor))
            }
            (DataType::Int32, Scale::Number { places }) => {
                let factor = factor(places, 0)?;
                each::<Int32Type>(values, |value| at(i128::from(value) * factor))
            }
            (&DataType::Decimal128(_, scale), Scale::Number { places }) => {
                let factor = factor(places, scale)?;
                let position = |value: i128| {
                    i64::try_from(value).map_or_else(
                        |_| value.saturating_mul(factor),
                        |small| i128::from(small) * factor,
                    )
                };
                each::<Decimal128Type>(values, |value| at(position(value)))
            }
            (DataType::Float64, Scale::Number { .. }) => each::<Float64Type>(values, |value| {
                if value.is_finite() { hit(rank(&self.floats, value)) } else { Hit::MISS }
            }),
            (DataType::Date32, Scale::Moment) => {
                each::<Date32Type>(values, |days| at(i128::from(days) * i128::from(MICROS_PER_DAY)))
            }
            (DataType::Timestamp(TimeUnit::Microsecond, _), Scale::Moment) => {
                each::<TimestampMicrosecondType>(values, |micros| at(micros.into()))
            }
            (DataType::Time64(TimeUnit::Microsecond), Scale::Time) => {
                each::<Time64MicrosecondType>(values, |micros| at(micros.into()))
            }
            _ => return None,
        })
    }
}

/// The cuts at or before a position. Counting beats searching for the usual handful of bands.
#[inline(always)]
fn rank<T: PartialOrd + Copy>(cuts: &[T], position: T) -> usize {
    match cuts.len() {
        ..=8 => cuts.iter().map(|&cut| usize::from(cut <= position)).sum(),
        _ => cuts.partition_point(|&cut| cut <= position),
    }
}

#[inline]
fn each<T: ArrowPrimitiveType>(values: &dyn Array, hit: impl FnMut(T::Native) -> Hit) -> Vec<Hit> {
    values.as_primitive::<T>().values().iter().copied().map(hit).collect()
}

/// A bound such as 0.1 becomes the float that the text "0.1" does, so that the two are equal.
fn floats(cuts: &[i128], scale: Scale) -> Vec<f64> {
    let Scale::Number { places } = scale else { return Vec::new() };
    let floats = cuts.iter().scan(f64::MIN, |last, cut| {
        let bound: f64 = format!("{}e-{places}", cut.div_euclid(2)).parse().ok()?;
        *last = last.max(if cut % 2 == 0 { bound } else { bound.next_up() });
        Some(*last)
    });
    floats.collect()
}
