//! Arrow's names and types as Delta Lake has them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use delta_kernel::engine::arrow_conversion::{TryIntoArrow, TryIntoKernel};
use delta_kernel::schema::StructField;

use crate::error::Result;
use crate::table::TableColumn;

/// Without column mapping, which locks out common readers, these may not be in a name.
pub(super) fn column_name(name: &str) -> String {
    name.replace([' ', ',', ';', '{', '}', '(', ')', '=', '\n', '\t'], "_")
}

/// The nearest type that Delta has and that loses nothing.
fn storable(field: &Field) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::UInt8 => DataType::Int16,
        DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Float16 => DataType::Float32,
        DataType::Date64 => DataType::Date32,
        DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::Timestamp(_, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into()))
        }
        DataType::Null
        | DataType::Time32(_)
        | DataType::Time64(_)
        | DataType::Duration(_)
        | DataType::Decimal128(_, ..0)
        | DataType::Decimal256(..) => DataType::Utf8,
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(storable(item))
        }
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| storable(field)).collect())
        }
        other => other.clone(),
    };
    Arc::new(Field::new(column_name(field.name()), data_type, true))
}

pub(super) fn new_column(field: &Field) -> Result<TableColumn> {
    column(&storable(field).as_ref().try_into_kernel()?)
}

pub(super) fn column(field: &StructField) -> Result<TableColumn> {
    let field: Field = field.try_into_arrow()?;
    Ok(TableColumn { metadata: Default::default(), ..TableColumn::of(&field) })
}

pub(super) fn field(column: &TableColumn) -> Result<StructField> {
    Ok((&column.field()).try_into_kernel()?)
}
