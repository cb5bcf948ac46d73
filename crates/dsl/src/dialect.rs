//! The contract for another language that lowers to the same [plan](crate::plan).
//!
//! A dialect can add steps to native pipelines, add formats of dimension files, and take over whole
//! documents. It parses with a [`Tag`] and binds with the [`Binder`], as the native elements do.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use siftload_dimensions::{CheckedValues, DimensionError, DimensionFormat, ValueLocations};
use siftload_extract::{ExtractError, Source, SourceOptions};

pub use crate::bind::scope::{HIDDEN, MatchedField, Scope, Slot, TableScope};
pub use crate::bind::{Binder, LoadHook};
pub use crate::parse::matching::MAX_SIFT_DEPTH;
pub use crate::parse::output::has_extension;
pub use crate::parse::source::encoding;
pub use crate::parse::tag::{ParseContext, Tag};
pub use crate::xml::{Element, parse as parse_xml};
use crate::{Diagnostics, Environment, OpenedSchema, plan, syntax};

/// Another language for pipelines. One of these serves one pipeline.
pub trait Dialect: Debug + Send + Sync {
    /// Returns the names of the elements that it adds to the steps of a native pipeline.
    fn steps(&self) -> &'static [&'static str];

    /// Parses one of those. It gives `None` after it has reported why it cannot.
    fn parse_step(&self, tag: Tag) -> Option<Box<dyn CustomStep>>;

    /// Parses the text that `diagnostics` holds, or returns `None` if that is not in its language.
    fn parse_document(
        &self,
        environment: &Environment,
        diagnostics: &mut Diagnostics,
    ) -> Option<syntax::Pipeline>;

    /// Returns the format of a dimension file, if it knows the file's name.
    fn dimension_format(&self, path: &Path) -> Option<Arc<dyn DimensionFormat>>;
}

/// A step of a dialect in a native pipeline.
pub trait CustomStep: Debug + Send + Sync {
    /// Returns the fields that it reads, and those that it makes.
    fn fields(&self) -> (Vec<&str>, Vec<&str>);

    /// Adds its steps to the plan, and its fields to the scope.
    fn bind(&self, binder: &mut Binder);
}

/// What a document of a dialect has in place of steps. Its methods are called in their order here,
/// and those that read files are the dialect's only way to do so.
pub trait CustomFlow: Debug + Send + Sync {
    /// Reads its dimensions, and whatever else stands beside it.
    ///
    /// # Errors
    ///
    /// Fails if one of those files cannot be read, or a dimension is wrong.
    fn declare(&mut self) -> Result<DeclaredFiles, DeclareError>;

    /// Opens the source with this number.
    ///
    /// # Errors
    ///
    /// Fails as [`Source::open`] does.
    fn open(&self, number: usize, options: SourceOptions) -> Result<Source, ExtractError>;

    /// Returns the records' way, or `None` after an error has been reported.
    fn bind(&self, binder: &mut Binder, sources: &[OpenedSchema]) -> Option<plan::Flow>;
}

/// What a [`CustomFlow`] has found beside its document.
#[derive(Debug, Default)]
pub struct DeclaredFiles {
    /// The dimensions, each with the places of its values.
    pub dimensions: Vec<(CheckedValues, ValueLocations)>,
    /// The names of those that only exist because an earlier run [wanted](crate::DiscoveredSchema::wanted_dimensions) them.
    pub wanted: Vec<String>,
    /// Set if the dimensions take their ids from one counter.
    pub shared_ids: Option<siftload_dimensions::SharedIds>,
    /// The files that it has read.
    pub files: Vec<PathBuf>,
    /// What its user may want to know.
    pub notes: Vec<String>,
}

/// Why a [`CustomFlow`] cannot read what it needs.
#[derive(Debug, thiserror::Error)]
pub enum DeclareError {
    /// A file cannot be read.
    #[error(transparent)]
    File(#[from] ExtractError),
    /// A dimension is wrong.
    #[error(transparent)]
    Dimension(#[from] DimensionError),
}
