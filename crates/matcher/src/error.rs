use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use siftload_core::value::FieldType;
use siftload_dimensions::{DimensionError, Problems, Scale};

/// Why a match cannot be made. A value that matches nothing is not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MatchError {
    /// The input has no text form.
    #[error("values of type {} cannot be matched", FieldType::describe(.0))]
    Type(DataType),
    /// The input could never lie in the dimension's ranges.
    #[error("the values are {}, and the ranges are over {}", FieldType::describe(.0), .1)]
    Scale(DataType, Scale),
    /// The columns of one call differ in length.
    #[error("the columns to match have different lengths")]
    Lengths,
    /// The spellings do not make a dimension.
    #[error(transparent)]
    Declared(#[from] Problems),
    /// The dimension cannot grow.
    #[error(transparent)]
    Dimension(#[from] DimensionError),
    /// An array cannot be converted or built.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}
