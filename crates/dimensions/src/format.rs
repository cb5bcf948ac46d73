//! The contract for a kind of dimension file that another crate adds.

use std::fmt::Debug;
use std::io::{self, BufRead, Write};
use std::sync::Arc;

use siftload_core::SourceFile;

use crate::{CheckedValues, Dimension, DimensionError, DimensionOptions, ValueLocations};

/// A file format that holds one dimension.
pub trait DimensionFormat: Debug + Send + Sync {
    /// Returns the values that a file declares, and the place of each for messages.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or declares values that are wrong.
    fn read(
        &self,
        text: &mut dyn BufRead,
        file: Arc<SourceFile>,
        options: DimensionOptions,
    ) -> Result<(CheckedValues, ValueLocations), DimensionError>;

    /// Writes a dimension.
    ///
    /// # Errors
    ///
    /// An error of the kind `InvalidData` says that the format cannot hold it. Any other is that of
    /// `out`.
    fn write(&self, dimension: &Dimension, out: &mut dyn Write) -> io::Result<()>;
}
