//! The text of a pipeline, and the language that it is read in.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use siftload_commit::place;
use siftload_core::xml::XmlText;
use siftload_dsl::dialect::Dialect;
use siftload_dsl::{Diagnostics, Environment, syntax};
use siftload_engine::{Error, Settings};

use crate::{OpenedInputs, Result};

/// Far above any pipeline; what is larger is a data file that was named by mistake.
const MAX_PIPELINE_BYTES: u64 = 64 << 20;

/// A pipeline as text. A run that starts again parses the same text, whatever became of the file.
#[derive(Clone)]
pub(crate) struct Document {
    pub path: PathBuf,
    pub text: Arc<str>,
    pub opened: OpenedInputs,
    /// What `now()` gives, in every process of a run.
    pub now: SystemTime,
    /// Headers are read even if all files are in buckets and have been loaded.
    pub needs_headers: bool,
    /// For a worker, what its coordinator has in its environment, and what that has opened.
    pub variables: Option<HashMap<String, String>>,
    pub opened_sources: Option<Vec<crate::worker::OpenedSource>>,
}

impl Document {
    pub fn new(path: &Path, text: &str) -> Self {
        Self {
            path: path.into(),
            text: text.into(),
            opened: OpenedInputs::default(),
            now: SystemTime::now(),
            needs_headers: false,
            variables: None,
            opened_sources: None,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let read = place::open(path).and_then(|file| {
            XmlText::new(BufReader::new(file))?.take(MAX_PIPELINE_BYTES).read_to_string(&mut text)
        });
        let reason = match read {
            Ok(bytes) if (bytes as u64) < MAX_PIPELINE_BYTES => {
                return Ok(Self::new(path, &text));
            }
            Ok(_) => "it is larger than the limit of 64 MiB".into(),
            Err(error)
                if error.raw_os_error().is_none()
                    && (!place::is_remote(path)
                        || error.kind() == std::io::ErrorKind::InvalidData) =>
            {
                format!("{error}; save it as UTF-8, or declare its encoding")
            }
            Err(error) => error.to_string(),
        };
        let mut diagnostics = Diagnostics::new(path.display().to_string(), text);
        diagnostics.error(None, format!("cannot read the pipeline {}: {reason}", path.display()));
        Err(Error::Pipeline(diagnostics.into()))
    }

    pub fn parse(&self, settings: &Settings) -> (syntax::Pipeline, Diagnostics) {
        let mut diagnostics = Diagnostics::new(self.path.display().to_string(), &*self.text);
        let environment = Environment {
            folder: self.path.parent().unwrap_or(&self.path).into(),
            params: settings.params.clone(),
            variables: self.variables.clone().unwrap_or_else(variables),
            folders: settings.folders.clone(),
            dialect: dialect(),
            now: Some(self.now),
        };
        (siftload_dsl::parse(&environment, &mut diagnostics), diagnostics)
    }
}

fn dialect() -> Option<Arc<dyn Dialect>> {
    #[cfg(feature = "forge")]
    return Some(Arc::new(siftload_forge::Forge::default()));
    #[cfg(not(feature = "forge"))]
    None
}

/// Returns an XML Schema of pipelines, with which an editor can complete and check them.
pub fn xml_schema() -> String {
    siftload_dsl::schema(dialect().map_or(&[], |dialect| dialect.steps()))
}

/// Returns the environment variables that a pipeline can use: those that are Unicode.
pub fn variables() -> HashMap<String, String> {
    let text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(text).collect()
}
