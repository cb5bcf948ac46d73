//! The tables and fields that extracts fill.

use arrow::util::display::array_value_to_string;
use siftload_core::value::{FieldType, ValueFormat};
use siftload_core::{Quoted, absence, names};

use super::{Compiler, FilledFields, LocationKind};
use crate::columns::OutputColumn;
use crate::steps::program::{
    FillOp, Locator, ProgramField, ProgramTable, RecordPosition, ValueOrigin,
};
use crate::steps::{Append, Length, Site, StoredType, ValueLocation};
use crate::{FieldInput, FieldOptions};

const MAX_SPLIT_LINES: usize = 1000;

impl Compiler<'_> {
    fn table(&mut self, path: &str, site: &Site) -> usize {
        let find = |tables: &[ProgramTable], name: &str| {
            tables.iter().position(|table| names::same(&table.name, name))
        };
        let path = path.split('.').map(str::trim).collect::<Vec<_>>().join(".");
        if let Some(table) = find(&self.program.tables, &path) {
            return table;
        }
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", &path));
        let found = find(&self.program.tables, parent);
        if found.is_none() || name.is_empty() {
            self.error(
                site,
                format!("no <extract> above this one makes the detail table {}", Quoted(parent)),
            );
        }
        self.program.tables.push(ProgramTable {
            name: path.clone(),
            parent: found.unwrap_or(0),
            ..ProgramTable::default()
        });
        self.program.tables.len() - 1
    }

    pub(super) fn extract(
        &mut self,
        detail: Option<&str>,
        append: Append,
        fields: &[FieldOptions],
        site: &Site,
        filled: &mut FilledFields,
    ) -> (usize, Vec<FillOp>) {
        let table = detail.map_or(0, |path| self.table(path, site));
        if table > 0 && append != Append::Current {
            filled.retain(|&field| self.program.fields[field].table != table);
        }
        let mut fills = Vec::new();
        for field in fields {
            let fill = self.fill(table, field);
            for &(target, _) in fill.targets.iter().filter(|_| !fill.continues) {
                if !filled.insert(target) {
                    let name = Quoted(&self.program.fields[target].output.name);
                    let message = format!(
                        r#"the field {name} is extracted twice; only different branches of one <condition> may both do so, unless continue="true" joins the texts"#
                    );
                    self.error(&field.site, message);
                }
            }
            fills.push(fill);
        }
        if append == Append::Next {
            filled.retain(|&field| self.program.fields[field].table != table);
        }
        (table, fills)
    }

    fn fill(&mut self, table: usize, field: &FieldOptions) -> FillOp {
        let location = match &field.input {
            FieldInput::Located(location) => (**location).clone(),
            _ => ValueLocation { site: field.site.clone(), ..ValueLocation::default() },
        };
        let (mut field, is_list) =
            (field.clone(), matches!(field.format.field_type, FieldType::List(_)));
        if field.fills_down && table > 0 {
            self.error(
                &field.site,
                r#"fill="down" is for a field of the records; in a detail, use a <property>"#,
            );
        }
        if let Some(column) = field.column() {
            self.program.names.add_aliases(column, &field.aliases);
        }
        let mut from = match &field.input {
            FieldInput::Column(name) => self.locator(&location, Some(name)),
            FieldInput::Located(_) => self.locator(&location, Some(&field.name)),
            // A step's constant is for the rows that it fills, and not for all that are null.
            FieldInput::Constant => {
                let spell = |value: arrow::array::ArrayRef| match value.data_type() {
                    arrow::datatypes::DataType::List(_) => crate::steps::gather::list_text(&value),
                    _ => array_value_to_string(&value, 0).ok(),
                };
                let origin = ValueOrigin::Constant(
                    field.fill.take().and_then(spell).unwrap_or_default(),
                    StoredType::Plain,
                );
                Locator { origin, pattern: None, join: None, site: location.site.clone() }
            }
        };
        if let ValueOrigin::Input(place) = &mut from.origin {
            (place.keeps_spaces, place.is_number) =
                (location.keeps_spaces, field.format.field_type.data_type().is_numeric());
            place.in_line.take_if(|_| location.keeps_spaces);
        }
        let mut fill = FillOp {
            from,
            targets: Vec::new(),
            splits_lines: false,
            continues: location.continues,
            is_list,
        };
        if !location.splits_lines {
            let (number, _) = *fill.targets.push_mut(self.field(table, &field));
            let field = &mut self.program.fields[number];
            match &fill.from.origin {
                ValueOrigin::Input(_) if matches!(self.medium, LocationKind::Tree(_)) => {
                    field.absence = absence::UNDECIDED
                }
                ValueOrigin::Input(place) if self.outer_medium.is_none() => {
                    field.column = place.column
                }
                ValueOrigin::Line | ValueOrigin::Page => field.is_provenance = true,
                _ => {}
            }
            return fill;
        }
        self.require(self.medium.has_pages(), &location.site, r#"split="lines""#);
        let lines = match fill.from.origin {
            ValueOrigin::Input(RecordPosition { height: Length::Count(lines @ 1..), .. }) => {
                Some(lines as usize)
            }
            _ => self.line_counts.get(&self.program.qualified(table, &field.name)).copied(),
        };
        let Some(lines) = lines else {
            field.format = ValueFormat::new(FieldType::List(FieldType::Text.into()));
            let target = self.field(table, &FieldOptions { fill: None, ..field });
            self.program.fields[target.0].counts_lines = true;
            return FillOp { targets: vec![target], is_list: true, ..fill };
        };
        if lines > MAX_SPLIT_LINES {
            self.error(&location.site, format!("it would make more fields than the limit of {MAX_SPLIT_LINES}; use a detail table"));
        }
        let part = |line| FieldOptions { name: format!("{}_{line}", field.name), ..field.clone() };
        fill.targets = (1..=lines.clamp(1, MAX_SPLIT_LINES))
            .map(|line| self.field(table, &part(line)))
            .collect();
        FillOp { splits_lines: true, ..fill }
    }

    /// Finds or adds a field, and the way in which a step reads it.
    fn field(&mut self, table: usize, options: &FieldOptions) -> (usize, u8) {
        let (fields, own) = (&mut self.program.fields, &mut self.program.tables[table].fields);
        let found = own
            .iter()
            .copied()
            .find(|&field| names::same(&fields[field].output.name, &options.name));
        let number = found.unwrap_or_else(|| {
            self.untyped.insert(*own.push_mut(fields.len()));
            let (output, is_seen) = (OutputColumn::new(options, None), Default::default());
            fields.push(ProgramField {
                table,
                output,
                formats: Vec::new(),
                is_seen,
                counts_lines: false,
                column: None,
                absence: 0,
                is_provenance: false,
            });
            fields.len() - 1
        });
        let field = &mut fields[number];
        let (known, given) = (field.output.format.field_type.clone(), &options.format.field_type);
        let fill = field.output.fill.take().or(options.fill.clone());
        let rules = (
            field.output.fills_down || options.fills_down,
            field.output.is_required || options.is_required,
        );
        let mut error = None;
        if !options.keep_type && self.untyped.remove(&number) {
            // Steps that give no type read it as the one that does.
            field.output = OutputColumn::new(
                &FieldOptions { name: field.output.name.clone(), ..options.clone() },
                None,
            );
            field.formats.iter_mut().for_each(|format| *format = options.format.clone());
        } else if !options.keep_type && known != *given {
            error = Some(format!(
                "the field {} is {given} here and {known} above",
                Quoted(&options.name)
            ));
        }
        (field.output.fill, (field.output.fills_down, field.output.is_required)) = (fill, rules);
        let format = if options.keep_type && known != FieldType::Text {
            &field.output.format
        } else {
            &options.format
        };
        let variant =
            field.formats.iter().position(|other| other == format).unwrap_or(field.formats.len());
        if variant == field.formats.len() {
            field.formats.push(format.clone());
        }
        error.into_iter().for_each(|message| self.error(&options.site, message));
        (
            number,
            variant.try_into().unwrap_or_else(|_| {
                self.error(&options.site, "the field is read in too many ways");
                0
            }),
        )
    }
}
