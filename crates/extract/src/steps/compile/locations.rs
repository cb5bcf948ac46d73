//! Locations and tests.

use std::cmp::Ordering;

use siftload_core::value::{DecimalMark, Moment, Number, ValueFormat};
use siftload_core::{Quoted, names};

use super::{Compiler, LocationKind};
use crate::steps::program::{
    ComparisonBound, Condition, Locator, Predicate, RecordPosition, ValueOrigin,
};
use crate::steps::{
    Length, RelativePosition, Site, StoredType, Test, ValueCheck, ValueLocation, ValueSource,
};
use crate::tree::Path;

impl Compiler<'_> {
    pub(super) fn path(&mut self, text: &str, site: &Site, of_each: bool) -> Path {
        let LocationKind::Tree(syntax) = self.medium else {
            self.require(false, site, if of_each { "each" } else { "path" });
            return Path::default();
        };
        match Path::parse(text, syntax) {
            Ok(mut path) => {
                self.program.names.note(&mut path, self.depth);
                if of_each { path.unwrapping() } else { path }
            }
            Err(reason) => {
                self.error(site, reason);
                Path::default()
            }
        }
    }

    /// `name` is that of the column or the member to read if the location names none.
    pub(super) fn locator(&mut self, location: &ValueLocation, name: Option<&str>) -> Locator {
        let site = &location.site;
        let origin = match &location.read {
            ValueSource::Input(spot) => ValueOrigin::Input(self.place(spot, name, site)),
            ValueSource::Property(name) => ValueOrigin::Property(self.property(name, site)),
            ValueSource::Constant(text) => ValueOrigin::Constant(text.clone(), StoredType::Text),
            ValueSource::Line => {
                self.require(
                    self.outer_medium.unwrap_or(self.medium) != LocationKind::Pdf,
                    site,
                    "line-into",
                );
                ValueOrigin::Line
            }
            ValueSource::Page => {
                self.require(
                    self.outer_medium.unwrap_or(self.medium).has_pages(),
                    site,
                    "page-into",
                );
                ValueOrigin::Page
            }
            ValueSource::Field(name) => {
                let program = &self.program;
                let fields = || program.fields.iter().enumerate().rev();
                let qualified = fields().find(|(_, field)| {
                    names::same(&program.qualified(field.table, &field.output.name), name)
                });
                let found = qualified
                    .or_else(|| fields().find(|(_, field)| names::same(&field.output.name, name)));
                found.map(|(field, _)| ValueOrigin::Field(field)).unwrap_or_else(|| {
                    self.error(site, format!("no field {} is extracted above", Quoted(name)));
                    ValueOrigin::Constant(String::new(), StoredType::Text)
                })
            }
        };
        Locator {
            origin,
            pattern: location.pattern.clone(),
            join: location.join.clone(),
            site: site.clone(),
        }
    }

    fn place(
        &mut self,
        spot: &RelativePosition,
        name: Option<&str>,
        site: &Site,
    ) -> RecordPosition {
        let (medium, RelativePosition { left, right, top, height, column, path, .. }) =
            (self.medium, spot);
        let name = spot.name.as_deref().or(name);
        for (attribute, length) in
            [("left", left), ("right", right), ("top", top), ("height", height)]
        {
            let is_known = medium.has_pages()
                || (medium == LocationKind::Table
                    && self.outer_medium.is_none()
                    && attribute == "top");
            match length {
                Some(_) if !is_known => self.require(false, site, attribute),
                Some(Length::Points(_)) => {
                    self.require(medium == LocationKind::Pdf, site, "a distance")
                }
                Some(Length::Count(count)) if matches!(attribute, "left" | "right") => match medium
                {
                    LocationKind::Pdf if *count != 0 => self.error(
                        site,
                        format!("in a PDF, {attribute} needs a unit, as in {count}mm"),
                    ),
                    LocationKind::Text if *count < 1 => {
                        self.error(site, "characters are counted from 1")
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        let amount = |length: Length| match length {
            Length::Count(count) => count as f64,
            Length::Points(points) => points,
        };
        let first = if medium == LocationKind::Text { 1.0 } else { 0.0 };
        let (left, right) =
            (left.map_or(f64::MIN, |left| amount(left) - first), right.map_or(f64::MAX, amount));
        if left >= right || height.is_some_and(|height| amount(height) < 0.0) {
            self.error(
                site,
                "the location is empty: right is before left, or its height is negative",
            );
        }
        self.require(column.is_none() || medium == LocationKind::Table, site, "column");
        let column =
            column.as_deref().or(name).filter(|_| medium == LocationKind::Table).map(|name| {
                let columns = &mut self.program.columns;
                columns.iter().position(|(other, _)| names::same(other, name)).unwrap_or_else(
                    || {
                        columns.push((name.into(), site.clone()));
                        columns.len() - 1
                    },
                )
            });
        let path = match (path, name, medium) {
            (Some(path), ..) => self.path(path, site, false),
            (None, Some(name), LocationKind::Tree(_)) => {
                let mut path = Path::of_member(name, !self.extracts);
                self.program.names.note(&mut path, self.depth);
                path
            }
            _ => Path::default(),
        };
        let (top, height) = (top.unwrap_or(Length::Count(0)), height.unwrap_or(Length::Count(1)));
        let in_line = match (medium, top, height) {
            (LocationKind::Text, Length::Count(top @ 0..), Length::Count(1)) => {
                Some((top as usize, left as usize, right as usize))
            }
            _ => None,
        };
        RecordPosition {
            left,
            right,
            top,
            height,
            column,
            path,
            in_line,
            keeps_spaces: false,
            is_number: false,
        }
    }

    pub(super) fn test(&mut self, test: &Test) -> Condition {
        let (location, check) = match test {
            Test::One(location, check) => (location, check),
            Test::All(tests) => {
                return Condition::All(tests.iter().map(|test| self.test(test)).collect());
            }
            Test::Any(tests) => {
                return Condition::Any(tests.iter().map(|test| self.test(test)).collect());
            }
            Test::Not(test) => return Condition::Not(self.test(test).into()),
        };
        let mut compare = |ordering, text: &str| {
            // In a pipeline, unlike in a file, a point is always a decimal point.
            let decimal = if text.contains(',') {
                self.program.numbers.decimal
            } else {
                Some(DecimalMark::Point)
            };
            let (format, text) =
                (ValueFormat { decimal, ..self.program.numbers.clone() }, text.trim());
            let number =
                Number::read(text, &format).map(|number| ComparisonBound::Number(number.to_f64()));
            let bound = number.or_else(|_| {
                Moment::read(text, &format)?.micros(&format).map(ComparisonBound::Moment)
            });
            Predicate::Compares(
                ordering,
                bound.unwrap_or_else(|_| {
                    self.error(
                        &location.site,
                        format!("{} is not plainly a number or a date", Quoted(text)),
                    );
                    ComparisonBound::Number(0.0)
                }),
            )
        };
        let predicate = match check {
            ValueCheck::Equals(text) => Predicate::Equals(text.trim().into()),
            ValueCheck::Contains(text) => Predicate::Contains(text.clone()),
            ValueCheck::Matches(pattern) => Predicate::Matches(pattern.clone()),
            ValueCheck::LessThan(bound) => compare(Ordering::Less, bound),
            ValueCheck::GreaterThan(bound) => compare(Ordering::Greater, bound),
            ValueCheck::Empty(is_empty) => Predicate::Empty(*is_empty),
        };
        Condition::One(self.locator(location, None).into(), predicate)
    }
}
