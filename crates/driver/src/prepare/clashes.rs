//! Outputs that would destroy an input, or each other.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use siftload_core::{Quoted, names, pipe};
use siftload_dsl::syntax;
use siftload_loader::{Address, TableRequest};
use siftload_state::state_path;

use super::Preparation;

impl Preparation {
    /// No file may be written twice, or be both read and written.
    pub fn check_outputs(&mut self, pipeline: &syntax::Pipeline) {
        let resolve = |path: &Path| siftload_commit::resolve(path).unwrap_or_else(|_| path.into());
        let states = pipeline.dimensions.iter().map(|dimension| {
            (resolve(&state_path(&pipeline.state, &dimension.options.name)), "holds saved ids")
        });
        let mut taken: HashMap<PathBuf, &str> = self
            .inputs
            .iter()
            .filter(|path| !pipe::is_standard(path))
            .map(|path| (resolve(path), "is also an input"))
            .chain(states)
            .collect();
        let mut given = HashSet::new();
        for (name, span) in pipeline.flow.given_tables() {
            if !self.project.settings.outputs.contains_key(name) {
                self.project.diagnostics.error(span, format!("no output {} was given", Quoted(name))).help("a program gives it with `Settings::output`; any other table is named with `to`");
            } else if !given.insert(name) {
                self.project
                    .diagnostics
                    .error(span, format!("the output {} is written twice", Quoted(name)));
            }
        }
        let loads = pipeline.flow.loads();
        let is_loaded = |table: &Address| loads.iter().any(|(load, _)| load.to.is(table));
        for source in pipeline.flow.files() {
            if let Some(TableRequest::Table(table @ Address::Table(..))) = &source.table
                && is_loaded(table)
            {
                self.project
                    .diagnostics
                    .error(&source.span, format!("{table} is also an output"))
                    .help("write to another table");
            }
        }
        let mut tables = HashSet::new();
        for (path, table, span) in pipeline.outputs() {
            // The tables of one database share its file.
            let is_shared = tables.iter().any(|(file, _)| *file == resolve(path));
            if table.is_some_and(|table| tables.insert((resolve(path), names::key(table))))
                && is_shared
            {
                continue;
            }
            let fed_back = || {
                pipeline
                    .flow
                    .sources
                    .iter()
                    .any(|source| source.options.would_match(path))
                    .then_some("would be read by a source's glob in the next run")
            };
            if let Some(why) = taken.insert(resolve(path), "is written twice").or_else(fed_back) {
                self.project
                    .diagnostics
                    .error(span, format!("{} {why}", path.display()))
                    .help("write to another file");
            }
        }
    }
}
