//! Endeca Forge's dimension XML.

mod read;
mod taxonomy;
mod write;

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use siftload_core::SourceFile;
use siftload_dimensions::{
    CheckedValues, Dimension, DimensionError, DimensionFormat, DimensionOptions, ValueLocations,
};

pub(crate) use self::read::Collection;

/// The format of one dimension in Forge's XML, or in that of an external taxonomy.
#[derive(Debug)]
pub struct DimensionXml;

impl DimensionFormat for DimensionXml {
    fn read(
        &self,
        text: &mut dyn BufRead,
        file: Arc<SourceFile>,
        options: DimensionOptions,
    ) -> Result<(CheckedValues, ValueLocations), DimensionError> {
        read::read(text, file, options)
    }

    fn write(&self, dimension: &Dimension, out: &mut dyn Write) -> io::Result<()> {
        write::write(dimension, out)
    }
}
