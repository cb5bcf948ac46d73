//! The source of an XML or a JSON file: which nodes are records, and the paths of their values.

use siftload_extract::{ExtractError, PathOutline, Survey, survey};

use super::profile::Profile;
use super::sketch::{DraftTable, PipelineDraft};
use crate::written::{comment, commented};
use crate::{ToolError, counted};

/// What lies deeper or is wider than this stays one value: its text, or its JSON.
const MAX_STEPS: usize = 10;
const MAX_DETAIL_DEPTH: usize = 3;
const MAX_MEMBERS: usize = 300;
const MAX_FIELDS: usize = 5000;
const OUTER_SHOWN: usize = 12;
/// Those of RSS and Atom.
const FEED_ITEMS: [&str; 3] = ["/rss/channel/item", "/RDF/item", "/feed/entry"];

fn is_of_schema(node: &PathOutline) -> bool {
    ["/@nil", "/@schemaLocation", "/@noNamespaceSchemaLocation"]
        .iter()
        .any(|name| node.path.ends_with(name))
}

struct Outline {
    all: Vec<PathOutline>,
    children: Vec<Vec<usize>>,
    /// For each path, the values at it and below it.
    values: Vec<u64>,
}

pub(super) fn sketch(sketch: &mut PipelineDraft) -> Result<Profile, ToolError> {
    let Survey::Paths(all, _) =
        survey(&sketch.options()?, 1, 0, usize::MAX).map_err(ToolError::run)?
    else {
        unreachable!("XML and JSON have paths")
    };
    let (outline, file) = (Outline::new(all), sketch.file.display().to_string());
    let record = match sketch.get("each") {
        Some(each) => outline.at(each).ok_or_else(|| {
            ToolError::Request(format!(
                "for init, each must be one of the paths that `siftload preview {file}` lists"
            ))
        })?,
        None => outline.record().ok_or_else(|| {
            ToolError::run(ExtractError::File {
                file: file.clone(),
                reason: "it holds no record to learn from".into(),
            })
        })?,
    };
    let PathOutline { path, count, .. } = &outline.all[record];
    sketch.guess(
        "each",
        path,
        format!(
            "The file has {} at {path}. Only the paths below are read.",
            counted(*count, "record")
        ),
    );
    (sketch.extracts, sketch.tables) = (true, Vec::new());
    outline.add_table(record, String::new(), String::new(), &mut sketch.tables);
    if sketch.tables.iter().map(|table| table.fields.len()).sum::<usize>() > MAX_FIELDS {
        let reason = format!("its records have more paths than the limit of {MAX_FIELDS} for init");
        return Err(ToolError::run(ExtractError::File { file, reason: reason.into() }));
    }
    sketch.steps = outline.outside(record);
    Profile::read(&sketch.open()?, sketch)
}

impl Outline {
    fn new(all: Vec<PathOutline>) -> Self {
        let (mut children, mut values) = (vec![Vec::new(); all.len()], vec![0; all.len()]);
        for (place, outline) in all.iter().enumerate().rev() {
            values[place] += if outline.example.is_empty() { 0 } else { outline.count };
            if let Some(parent) = outline.parent.filter(|_| !is_of_schema(outline)) {
                children[parent].push(place);
                values[parent] += values[place];
            }
        }
        children.iter_mut().for_each(|child| child.reverse());
        Self { all, children, values }
    }

    fn is_json(&self) -> bool {
        self.all[0].path == "$"
    }

    /// The path from an ancestor.
    fn path(&self, from: usize, to: usize) -> &str {
        match self.all[to].path[self.all[from].path.len()..].trim_start_matches('/') {
            "" => ".",
            path => path,
        }
    }

    fn step(&self, node: usize) -> &str {
        self.all[node].parent.map_or("", |parent| self.path(parent, node))
    }

    fn repeats(&self, node: usize) -> bool {
        self.all[node].repeats || matches!(self.step(node), "[*]" | ".*")
    }

    fn at(&self, each: &str) -> Option<usize> {
        let spellings = [each.to_owned() + "[*]", each.to_owned()];
        let exact = spellings
            .iter()
            .find_map(|path| self.all.iter().position(|outline| outline.path == *path));
        exact.or_else(|| {
            self.all.iter().position(|outline| {
                outline.path.ends_with(&format!("/{}", each.trim_start_matches('/')))
            })
        })
    }

    /// The outermost nodes that repeat, if they hold half the values; otherwise the document is one record.
    fn record(&self) -> Option<usize> {
        // What a news feed says of itself may well outweigh its items.
        if let Some(item) =
            self.all.iter().position(|node| FEED_ITEMS.contains(&node.path.as_str()))
        {
            return Some(item);
        }
        let (mut waiting, mut outermost) =
            (self.all.first().map(|_| 0).into_iter().collect::<Vec<_>>(), Vec::new());
        while let Some(node) = waiting.pop() {
            // Lines that are arrays give their items.
            let is_array = self.children[node].iter().any(|&child| self.step(child) == "[*]");
            if self.repeats(node) && !(node == 0 && is_array) {
                outermost.push(node)
            } else {
                waiting.extend(&self.children[node])
            }
        }
        let holds_most = |&node: &usize| {
            let is_all = self.values[node] == self.values[0];
            is_all || (!self.children[node].is_empty() && self.values[node] * 2 >= self.values[0])
        };
        let only_child = |&node: &usize| match self.children[node][..] {
            [only] if !self.children[only].is_empty() || self.all[node].path.is_empty() => {
                Some(only)
            }
            _ => None,
        };
        let whole = || std::iter::successors(Some(0), only_child).take(MAX_STEPS).last();
        self.values.first().filter(|&&values| values > 0)?;
        outermost
            .into_iter()
            .max_by_key(|&node| self.values[node])
            .filter(holds_most)
            .or_else(whole)
    }

    /// Whether a node is read as one value, apart from its attributes.
    fn is_value(&self, node: usize) -> bool {
        let members =
            self.children[node].iter().filter(|&&child| !self.step(child).starts_with('@'));
        let has_items = members.clone().any(|&child| self.step(child) == "[*]");
        let is_irregular = has_items && (self.step(node) == "[*]" || members.clone().count() > 1);
        !self.all[node].example.is_empty()
            || self.children[node].is_empty()
            || is_irregular
            || members.count() > MAX_MEMBERS
    }

    fn add_table(&self, root: usize, name: String, each: String, tables: &mut Vec<DraftTable>) {
        let (mut table, mut details) = (DraftTable::default(), Vec::new());
        if self.step(root) == ".*" {
            let name = table.free_name("key");
            table.add(name, vec![("path", "~".into())]);
        }
        let may_nest = name.split_terminator('.').count() < MAX_DETAIL_DEPTH;
        self.add_fields(root, root, 0, &mut table, may_nest.then_some(&mut details));
        // An <extract> needs a field.
        if table.fields.is_empty() {
            let name = table.free_name("node");
            table.add(name, vec![("path", if self.is_json() { "~" } else { "name()" }.into())]);
        }
        let names: Vec<_> =
            details.iter().map(|&detail| table.free_name(self.path(root, detail))).collect();
        (table.name, table.each) = (name.clone(), each);
        tables.push(table);
        for (detail, text) in details.into_iter().zip(names) {
            let own = if name.is_empty() { text } else { format!("{name}.{text}") };
            self.add_table(detail, own, self.path(root, detail).into(), tables);
        }
    }

    fn add_fields(
        &self,
        root: usize,
        node: usize,
        steps: usize,
        table: &mut DraftTable,
        mut details: Option<&mut Vec<usize>>,
    ) {
        let (path, is_value) = (self.path(root, node), self.is_value(node) || steps == MAX_STEPS);
        let is_several = node != root && self.repeats(node);
        if let Some(details) =
            details.as_mut().filter(|_| is_several && !self.children[node].is_empty())
        {
            return details.push(node);
        }
        if is_value || is_several {
            let name = table.free_name(if node == root { self.step(node) } else { path });
            let path = path.strip_suffix("[*]").filter(|array| !array.is_empty()).unwrap_or(path);
            let list = is_several.then(|| ("type", "list(text)".to_owned()));
            table.add(name, [("path", path.to_owned())].into_iter().chain(list).collect());
        }
        let is_read =
            |child: &&usize| !is_several && (!is_value || self.step(**child).starts_with('@'));
        for &child in self.children[node].iter().filter(is_read) {
            self.add_fields(root, child, steps + 1, table, details.as_deref_mut());
        }
    }

    /// A comment on the values that the records leave out.
    fn outside(&self, record: usize) -> Vec<String> {
        let is_within = |node: usize| {
            std::iter::successors(Some(node), |&child| self.all[child].parent)
                .any(|successor| successor == record)
        };
        let outer = (0..self.all.len())
            .filter(|&node| !self.all[node].example.is_empty() && !is_within(node));
        let outer: Vec<_> = outer.filter(|&node| !is_of_schema(&self.all[node])).collect();
        if outer.is_empty() {
            return Vec::new();
        }
        let mut lines = comment(&format!(
            "Not read, as they lie outside the records: {}. A field can take one by its whole path:",
            counted(outer.len() as u64, "path")
        ));
        let shown = outer
            .iter()
            .take(OUTER_SHOWN)
            .map(|&node| format!("<!--   {} -->", commented(&self.all[node].path)));
        lines.extend(
            shown.chain(
                (outer.len() > OUTER_SHOWN)
                    .then(|| "<!--   `siftload preview FILE` lists them all. -->".into()),
            ),
        );
        lines
    }
}
