//! `<field>`.

use siftload_core::names;
use siftload_core::value::{CurrencyRule, DecimalMark, FieldType, ValueFormat};
use siftload_extract::{Absent, FieldInput, FieldOptions, ValueSource};

use super::location::{self, SourceDefaults};
use super::tag::Tag;

/// Every row of a batch may get a copy.
const MAX_CONSTANT_BYTES: usize = 16 << 10;

pub(super) fn absent(tag: &Tag) -> Option<Absent> {
    tag.choice("absent", &[("null", Absent::Null), ("keep", Absent::Keep)]).map(|choice| *choice)
}

/// The attributes that a field inherits from its source.
pub(super) fn value_rules(tag: &Tag, mut format: ValueFormat) -> ValueFormat {
    let mark = tag.choice("decimal", &[(".", DecimalMark::Point), (",", DecimalMark::Comma)]);
    format.decimal = mark.map(|mark| mark.value).or(format.decimal);
    format.trim = tag.boolean("trim").unwrap_or(format.trim);
    if let Some(nulls) = tag.text("null") {
        // "NA,N/A" is two spellings, but "0,00" is one.
        let is_list = !nulls
            .split(',')
            .all(|part| part.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()));
        format
            .nulls
            .extend(nulls.split(',').filter(|_| is_list).map(|null| null.trim().to_owned()));
        format.nulls.push(nulls.value);
    }
    format
}

/// How values are read, and whether a type is given.
pub(super) fn value_format(tag: &Tag, inherited: ValueFormat) -> (ValueFormat, bool) {
    let field_type = tag.convert("type", |text| {
        text.parse::<FieldType>().map_err(|help| {
            names::closest(text, FieldType::NAMES)
                .map_or(help, |name| format!("did you mean {name}?"))
        })
    });
    let well_typed = field_type.is_some() || tag.raw("type").is_none();
    let format = ValueFormat {
        field_type: field_type
            .as_ref()
            .map(|field_type| field_type.value.clone())
            .unwrap_or_default(),
        pattern: tag.convert("format", str::parse).map(|pattern| pattern.value),
        round: tag.flag("round"),
        percent: tag.flag("percent"),
        implied: tag.whole("implied", 0..=38).map_or(0, |places| places.value),
        ..value_rules(tag, inherited)
    };
    let item = format.field_type.item();
    let number = matches!(item, FieldType::Integer | FieldType::Float | FieldType::Decimal { .. });
    let temporal = matches!(item, FieldType::Date | FieldType::Time | FieldType::Timestamp);
    for (attribute, applies) in [
        ("decimal", number),
        ("implied", number),
        ("percent", number),
        ("round", number || temporal),
        ("format", temporal),
    ] {
        if well_typed && !applies {
            tag.refuse(
                attribute,
                &format!("has no meaning for a field of type {}", format.field_type),
            );
        }
    }
    (format, field_type.is_some())
}

/// A field, and then the one for its currency. Without a header, `position` is the column of the field before.
pub(super) fn fields(
    tag: &Tag,
    around: &SourceDefaults,
    position: &mut Option<usize>,
    is_extracted: bool,
) -> Vec<FieldOptions> {
    let currency = tag.name_in("currency-into");
    let Some(mut amount) = field(tag, around, position, is_extracted) else { return Vec::new() };
    let Some(name) = currency else { return vec![amount] };
    if !amount.format.field_type.data_type().is_numeric()
        || matches!(amount.input, FieldInput::Constant)
    {
        tag.refuse("currency-into", "is for a number that is read from the input");
    }
    let mut input = amount.input.clone();
    if let FieldInput::Located(location) = &mut input
        && let ValueSource::Input(spot) = &mut location.read
    {
        spot.name.get_or_insert_with(|| amount.name.clone());
    }
    let format = ValueFormat {
        currency: CurrencyRule::Only,
        nulls: amount.format.nulls.clone(),
        ..ValueFormat::default()
    };
    let currency = FieldOptions {
        name: name.value,
        input,
        format,
        fill: None,
        is_required: false,
        ..amount.clone()
    };
    amount.format.currency = CurrencyRule::Any;
    vec![amount, currency]
}

fn field(
    tag: &Tag,
    around: &SourceDefaults,
    position: &mut Option<usize>,
    is_extracted: bool,
) -> Option<FieldOptions> {
    let name = tag.required_name("name");
    let (format, is_typed) = value_format(tag, around.format.clone());
    let aliases = tag.names("aliases").into_iter().flatten().map(|alias| alias.value).collect();
    let (fills_down, is_required) =
        (tag.choice("fill", &[("down", ())]).is_some(), tag.flag("required"));
    if !around.has_header
        || ["value", "path", "left", "right", "field", "property"]
            .iter()
            .any(|name| tag.raw(name).is_some())
    {
        tag.refuse("aliases", "is for a field that is found by the name of its column");
    }
    let is_located = location::is_located(tag) || (is_extracted && tag.raw("column").is_some());
    let constant = !is_located && tag.raw("value").is_some();
    if constant {
        ["column", "default"].into_iter().for_each(|attribute| {
            tag.refuse(attribute, "cannot stand beside value, which makes a constant")
        });
    }
    let fill = tag.convert(if constant { "value" } else { "default" }, |text| {
        if text.len() > MAX_CONSTANT_BYTES {
            return Err("it is longer than the limit of 16 KiB".into());
        }
        // It may be spelled as the file spells it, or in the plain way.
        let value_format = ValueFormat { nulls: Vec::new(), implied: 0, ..format.clone() };
        value_format.read_one(text).or_else(|reason| {
            ValueFormat::new(format.field_type.clone()).read_one(text).map_err(|_| reason)
        })
    });
    let absent = absent(tag);
    let mut numbered = |number: Option<usize>| {
        let position = position.as_mut()?;
        *position = number.unwrap_or(position.saturating_add(1));
        Some(format!("column{position}"))
    };
    let mut site = name.as_ref().map(|name| name.span.clone());
    let input = if constant {
        FieldInput::Constant
    } else if is_located {
        let mut location = location::location(tag, around);
        if let ValueSource::Input(spot) = &mut location.read {
            spot.column = numbered(
                spot.column
                    .as_ref()
                    .and_then(|name| name.trim_start_matches("column").parse().ok()),
            )
            .or(spot.column.take());
        }
        (location.splits_lines, location.continues) =
            (tag.choice("split", &[("lines", ())]).is_some(), tag.flag("continue"));
        location.keeps_spaces = tag.boolean("trim").map_or(around.keeps_spaces, |trims| !trims);
        FieldInput::Located(location.into())
    } else if around.has_header {
        let column = tag.name_in("column").or(name.clone())?;
        site = Some(column.span);
        FieldInput::Column(column.value)
    } else {
        FieldInput::Column(numbered(location::column_number(tag))?)
    };
    Some(FieldOptions {
        name: name?.value,
        input,
        format,
        aliases,
        fills_down,
        is_required,
        keep_type: !is_typed,
        fill: fill.map(|fill| fill.value),
        absent,
        site: site?,
    })
}
