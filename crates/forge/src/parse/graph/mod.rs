//! `<PIPELINE>`: components in any order, linked by their names.

mod links;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::eval::JoinKind;
use crate::records::BagOptions;
use siftload_core::Quoted;

use super::adapter::{self, moved, url};
use super::assembler::{self, JoinSide};
use super::{mapper, statement};
use crate::syntax::{ForgeProject, Mapper, Statement};
use siftload_dsl::dialect::{ParseContext, Tag};
use siftload_dsl::plan::Log;
use siftload_dsl::syntax::{Pipeline, Source};
use siftload_dsl::{Span, Spanned};

const COMPONENTS: &[&str] = &[
    "RECORD_ADAPTER",
    "RECORD_CACHE",
    "RECORD_ASSEMBLER",
    "RECORD_MANIPULATOR",
    "PROP_MAPPER",
    "DIMENSION_ADAPTER",
    "DIMENSION_SERVER",
    "INDEXER_ADAPTER",
    "UPDATE_ADAPTER",
    "LOG",
];
const UNSUPPORTED: &[&str] = &["JAVA_MANIPULATOR", "PERL_MANIPULATOR", "SPIDER"];
/// They have no effect on records or dimension values.
const IDLE: &[&str] =
    &["COMMENT", "PROP_DECL", "ID_SERVER", "NAV_CONFIG_ADAPTER", "NAV_CONFIG_SERVER"];

/// These say how Forge stores, packs and indexes what it handles. Any component may have them.
const TUNING: &[&str] = &[
    "FRC_PVAL_IDX",
    "COMPRESSION_LEVEL",
    "DISK_BACKED",
    "IN_MEMORY_RECORDS",
    "MAX_MEMORY",
    "STATE",
    "PREFIX",
    "MULTI",
    "MULTI_PROP_NAME",
    "JAVA_CLASSNAME",
    "JAVA_CLASSPATH",
    "JAVA_HOME",
    "MATCH_COUNT_LOG",
    "OUTPUT_RECORD_FORMAT",
    "OUTPUT_DIMENSION_FORMAT",
    "ENCODING",
    "LABEL",
];

/// Those of them whose effect a user might look for.
const NOTICED: [&str; 3] = ["FRC_PVAL_IDX", "DISK_BACKED", "MATCH_COUNT_LOG"];

/// What a component does, before its links are followed.
enum UnlinkedComponent {
    Input(Box<(Source, BagOptions)>),
    /// An output adapter, with its file if it has one.
    Output(Spanned, Option<Spanned<PathBuf>>),
    Cache(Spanned),
    Assembler(JoinKind, Vec<JoinSide>),
    Manipulator(Spanned, Vec<Statement>),
    Mapper(Spanned, Mapper),
    Dimensions,
    /// It has been reported.
    Wrong,
    /// Its links are being followed.
    Open,
    Done(Option<usize>),
}

struct NamedComponent {
    name: Spanned,
    part: UnlinkedComponent,
    /// What is then done to its records, by this key.
    after: Vec<JoinKind>,
    key: Vec<String>,
}

struct Graph<'a> {
    cx: &'a ParseContext<'a>,
    entries: HashMap<String, NamedComponent>,
    /// The names of the sinks, of the output adapters, and of what is used for dimensions.
    sinks: Vec<Spanned>,
    outputs: Vec<Spanned>,
    dimension_links: Vec<Spanned>,
    /// For each component so far, how many it stands on, itself included.
    sizes: Vec<usize>,
    /// The settings that have been warned of.
    warned: RefCell<HashSet<&'static str>>,
    project: ForgeProject,
    pipeline: Pipeline,
}

/// The names in the children of one kind.
pub(super) fn linked(tag: &Tag, kind: &'static str) -> Vec<Spanned> {
    let name = |mut link: Tag| Spanned {
        value: link.content().trim().to_owned(),
        span: link.span().clone(),
    };
    tag.children(&[kind]).map(name).filter(|name| !name.is_empty()).collect()
}

pub(crate) fn pipeline(root: Tag) -> (Pipeline, ForgeProject) {
    root.allow(&["NAME", "VERSION"]);
    root.children(IDLE).for_each(Tag::abandon);
    let (entries, sinks, outputs, dimension_links, sizes, project, mut pipeline): (
        _,
        _,
        _,
        _,
        _,
        _,
        Pipeline,
    ) = Default::default();
    pipeline.state = root.cx.environment.folder.join("state");
    let mut graph = Graph {
        cx: root.cx,
        entries,
        sinks,
        outputs,
        dimension_links,
        sizes,
        warned: RefCell::default(),
        project,
        pipeline,
    };
    root.children(&[COMPONENTS, UNSUPPORTED].concat()).for_each(|tag| graph.add(tag));
    for link in &graph.dimension_links {
        if !matches!(
            graph.entries.get(&link.value).map(|entry| &entry.part),
            Some(UnlinkedComponent::Dimensions | UnlinkedComponent::Wrong)
        ) {
            root.cx.error(
                &link.span,
                format!("there is no dimension adapter or server named {}", Quoted(link)),
            );
        }
    }
    let (sinks, outputs) = (std::mem::take(&mut graph.sinks), std::mem::take(&mut graph.outputs));
    sinks.iter().skip(1).for_each(|second| {
        drop(root.cx.error(&second.span, "a second indexer or update adapter is not supported"))
    });
    let last = sinks.first().or(outputs.last());
    if last.is_none() && root.cx.diagnostics.borrow().errors() == 0 {
        root.cx.error(root.span(), "the pipeline writes nothing: it has no INDEXER_ADAPTER, UPDATE_ADAPTER or output adapter");
    }
    // The sink must be the last component, so the adapters that it does not pass through are linked after it and then cut off.
    let end = last.and_then(|last| graph.resolve(last, 0));
    let (components, sources) = (graph.project.components.len(), graph.pipeline.flow.sources.len());
    outputs.iter().for_each(|output| _ = graph.resolve(output, 0));
    let Graph { mut project, mut pipeline, .. } = graph;
    project.components.truncate(end.map_or(0, |_| components));
    pipeline.flow.sources.truncate(sources);
    pipeline.state = root.cx.environment.folders.state.clone().unwrap_or(pipeline.state);
    (pipeline, project)
}

impl Graph<'_> {
    fn add(&mut self, tag: Tag) {
        let Some(name) = tag.required_name("NAME") else { return tag.abandon() };
        tag.children(&["COMMENT"]).for_each(Tag::abandon);
        tag.allow(TUNING);
        for setting in NOTICED {
            tag.raw(setting)
                .filter(|value| !value.eq_ignore_ascii_case("FALSE"))
                .inspect(|value| self.warn_once(setting, &value.span));
        }
        let (dimension_links, mut sources) =
            (linked(&tag, "DIMENSION_SOURCE"), linked(&tag, "RECORD_SOURCE"));
        let is_output = tag
            .choice("DIRECTION", &[("INPUT", false), ("OUTPUT", true)])
            .is_some_and(|choice| *choice);
        let mut only = || {
            if sources.len() != 1 {
                self.cx.error(
                    &name.span,
                    format!("the {} {} needs one RECORD_SOURCE", tag.name(), Quoted(&name)),
                );
            }
            sources.pop()
        };
        let statements =
            || tag.children(&["EXPRESSION"]).filter_map(statement::parse).flatten().collect();
        // Any component may index what it gives. A join without keys of its own then takes this one.
        let (key, is_unique) = assembler::index(&tag);
        let mut after = Vec::from_iter(is_unique.then_some(JoinKind::Unique));
        if !is_unique && !["RECORD_CACHE", "RECORD_ADAPTER"].contains(&tag.name()) {
            tag.children(&["RECORD_INDEX"]).for_each(|index| {
                self.warn_once("RECORD_INDEX", index.span());
                index.abandon()
            });
        }
        let part = match tag.name() {
            "RECORD_ADAPTER" if is_output => {
                let (source, path) = (only(), url(&tag, "URL"));
                let to =
                    path.map(|path| Spanned { value: self.output(&tag, &path), span: path.span });
                self.outputs.push(name.clone());
                tag.abandon();
                source.map(|source| UnlinkedComponent::Output(source, to))
            }
            "RECORD_ADAPTER" => {
                if let Some(source) = sources.first() {
                    self.cx.error(&source.span, "an input adapter that is fed by another component, as in a crawl, is not supported");
                }
                adapter::input(tag, &name).map(|source| UnlinkedComponent::Input(source.into()))
            }
            "RECORD_CACHE" => {
                after = assembler::cache(&tag, &key, is_unique);
                only().map(UnlinkedComponent::Cache)
            }
            "RECORD_ASSEMBLER" => assembler::join(&tag, sources)
                .map(|(joining, sides)| UnlinkedComponent::Assembler(joining, sides)),
            "RECORD_MANIPULATOR" => {
                let body = statements();
                only().map(|source| UnlinkedComponent::Manipulator(source, body))
            }
            "PROP_MAPPER" => {
                let mapper = mapper::parse(&tag);
                only().map(|source| UnlinkedComponent::Mapper(source, mapper))
            }
            "INDEXER_ADAPTER" | "UPDATE_ADAPTER" => {
                let (own, source) = (statements(), only());
                self.sink(&tag, &name, !dimension_links.is_empty());
                source.map(|source| UnlinkedComponent::Manipulator(source, own))
            }
            "DIMENSION_ADAPTER" => self.dimension_adapter(tag, &name, is_output),
            "DIMENSION_SERVER" => Some(self.dimension_server(&tag)),
            "LOG" => return self.log(&tag, name),
            kind => {
                self.cx.error(
                    tag.span(),
                    format!("the {kind} {} cannot run: it is not supported", Quoted(&name)),
                );
                tag.abandon();
                None
            }
        };
        self.dimension_links.extend(dimension_links);
        let entry = NamedComponent {
            name: name.clone(),
            part: part.unwrap_or(UnlinkedComponent::Wrong),
            after,
            key,
        };
        if self.entries.insert(name.value.clone(), entry).is_some() {
            self.cx.error(&name.span, format!("two components are named {}", Quoted(&name)));
        }
    }

    fn warn_once(&self, setting: &'static str, span: &Span) {
        if self.warned.borrow_mut().insert(setting) {
            self.cx.warning(span, format!("{setting} only concerns Forge's own indexes, memory or logs, and has no effect here"));
        }
    }

    /// The table that takes the place of an output adapter's file.
    fn output(&self, tag: &Tag, path: &Path) -> PathBuf {
        let (base, path) = moved(tag, path, &self.cx.environment.folders.output);
        base.join(path).with_extension("parquet")
    }

    fn sink(&mut self, tag: &Tag, name: &Spanned, has_dimensions: bool) {
        tag.children(&["ROLLOVER"]).for_each(Tag::abandon);
        let (environment, project) = (self.cx.environment, &mut self.project);
        let own = environment
            .folder
            .join(url(tag, "OUTPUT_URL").map(|path| path.value).unwrap_or_default());
        let folder = environment.folders.output.clone().unwrap_or(own);
        project.prefix =
            tag.name_in("OUTPUT_PREFIX").map_or_else(|| "out".into(), |prefix| prefix.value);
        project.table = Some(Spanned {
            value: folder.join(format!("{}.parquet", project.prefix)),
            span: name.span.clone(),
        });
        (project.updates, project.drops_unknown) =
            (tag.name() == "UPDATE_ADAPTER", tag.boolean("FILTER_UNKNOWN_PROPS").unwrap_or(true));
        project.dimension_table =
            Some(folder.join(format!("{}.dimensions.parquet", project.prefix)))
                .filter(|_| has_dimensions || !project.updates);
        self.sinks.push(name.clone());
    }

    fn dimension_adapter(
        &mut self,
        tag: Tag,
        name: &Spanned,
        is_output: bool,
    ) -> Option<UnlinkedComponent> {
        adapter::refuse_transformer(&tag, name);
        tag.children(&["PASS_THROUGH"]).for_each(Tag::abandon);
        let is_xml = |format: &str| {
            format
                .to_ascii_uppercase()
                .contains("XML")
                .then_some(())
                .ok_or("only dimension XML and external taxonomies are supported")
        };
        if is_output {
            self.cx.warning(
                &name.span,
                format!(
                    "{} writes no file; the dimensions are in the indexer's table of them",
                    Quoted(name)
                ),
            );
            tag.abandon();
            return Some(UnlinkedComponent::Dimensions);
        }
        tag.convert("FORMAT", is_xml);

        let is_required = tag.boolean("REQUIRE_DATA").unwrap_or(true);
        let path = url(tag.require("URL"), "URL")?;
        let places =
            [&self.cx.environment.folders.input, &None].map(|folder| moved(&tag, &path, folder));
        self.project.dimension_files.push((
            places.iter().flat_map(|(base, path)| packed_or_not(&base.join(path))).collect(),
            is_required,
        ));
        Some(UnlinkedComponent::Dimensions)
    }

    fn dimension_server(&mut self, tag: &Tag) -> UnlinkedComponent {
        tag.choice("FORMAT", &[("INTERNAL_DIM_XML", ()), ("XML", ())]);
        if let Some(path) = url(tag, "PERSIST_URL") {
            let (base, own) = moved(tag, &path, &self.cx.environment.folders.state);
            let path = base.join(own);
            self.pipeline.state = path.parent().unwrap_or(&base).into();
            self.project.saved_dimensions = packed_or_not(&path).into();
        }
        for limits in tag.children(&["DVAL_ID_LIMITS"]) {
            let (least, most) = (
                limits.id("MIN").map_or(1, |id| *id),
                limits.id("MAX").map_or(i64::MAX - 1, |id| *id),
            );
            self.project.ids = Some(least..=most);
        }
        UnlinkedComponent::Dimensions
    }

    fn log(&mut self, tag: &Tag, name: Spanned) {
        let unique = tag
            .choice("TYPE", &[("SIMPLE", false), ("UNIQUE", true)])
            .is_some_and(|choice| *choice);
        let to = url(tag, "URL")
            .or(url(tag, "FILE"))
            .map(|path| self.cx.environment.folder.join(path.value));
        self.pipeline
            .logs
            .push(Spanned { value: Log { name: name.value, to, unique }, span: name.span });
    }
}

fn packed_or_not(path: &Path) -> [PathBuf; 2] {
    let is_packed = siftload_dsl::dialect::has_extension(path, "gz");
    [path.into(), if is_packed { path.with_extension("") } else { path.with_added_extension("gz") }]
}
