//! What the fuzz targets share.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use arrow::util::display::array_value_to_string;
use siftload::{Error, Pipeline, Settings, Summary};
use siftload_dsl::{Diagnostics, Environment};
use siftload_extract::{ExtractError, Source};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// The folder of this process.
pub fn folder() -> &'static Path {
    FOLDER.path()
}

/// Writes a file there.
pub fn save(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Text as the value of an attribute.
pub fn escaped(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

/// Opens a `<source>`, unless its attributes or its file's header are wrong.
pub fn open(source: &str) -> Option<Source> {
    let mut diagnostics = Diagnostics::new("p.xml", format!("<pipeline>{source}</pipeline>"));
    let environment = Environment { folder: folder().into(), ..Environment::default() };
    let parsed = siftload_dsl::parse(&environment, &mut diagnostics).flow.sources.pop();
    Source::open(parsed.filter(|_| diagnostics.errors() == 0)?.options).ok()
}

/// Reads the bytes with each of some sources. The records must not depend on the size of a batch.
pub fn read(name: &str, bytes: &[u8], sources: &[&str]) {
    save(name, bytes);
    for source in sources.iter().filter_map(|source| open(source)) {
        assert_eq!(records(&source, 1).ok(), records(&source, 4096).ok());
    }
}

/// Reads XML or JSON as it is, and then all but its first line with that line as a path.
pub fn read_tree(file: &str, bytes: &[u8], records: &str, children: &str) {
    read(file, bytes, &[&format!(r#"<source from="{file}"/>"#)]);
    let first = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let path = escaped(first);
    let each = format!(r#"<source from="{file}" each="{path}"/>"#);
    let steps = format!(
        r#"<source from="{file}" each="{records}">
             <extract><field name="a" path="{path}" type="list(text)"/></extract>
             <repeat each="{children}">
               <extract detail="d"><field name="b" path="{path}" join=","/></extract>
             </repeat>
           </source>"#
    );
    read(file, &bytes[first.len()..], &[&each, &steps]);
}

fn records(source: &Source, rows: usize) -> Result<Vec<String>, ExtractError> {
    let mut all = Vec::new();
    for chunk in source.chunks(rows) {
        let batch = chunk?.parse()?.batch;
        let mut errors = batch.errors().iter().peekable();
        for row in 0..batch.rows() {
            while let Some(error) = errors.next_if(|error| error.row == row) {
                let located = error.locate(batch.origins());
                if error.fatal {
                    return Err(located.into());
                }
                all.push(format!("{located} {}", batch.origins().raw_text(row)));
            }
            let values = batch.columns().iter().filter(|_| batch.live().value(row));
            all.extend(values.map(|column| array_value_to_string(column, row).unwrap_or_default()));
        }
    }
    Ok(all)
}

/// Runs a pipeline in the folder, and writes nothing.
///
/// # Errors
///
/// Fails as the run does.
pub fn dry_run(pipeline: &str) -> Result<Summary, Error> {
    let settings = Settings { threads: 1, dry_run: true, ..Settings::default() };
    Pipeline::open(&save("p.xml", pipeline), settings)?.run()
}
