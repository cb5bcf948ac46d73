use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashMap;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use siftload_core::xml::{XmlText, describe, push_reference};
use siftload_core::{Location, Quoted, SourceFile, names};

use super::taxonomy::Taxonomy;
use siftload_dimensions::NO_ID;
use siftload_dimensions::{
    CheckedValues, Compare, Declaration, Declarations, DimensionError, DimensionOptions, MAX_DEPTH,
    ParentRef, Range, RangeBound, Value, ValueLocations,
};

/// Reads the dimension that `options` names, as a stream. No DTD or entity is ever fetched.
pub fn read(
    bytes: impl BufRead,
    file: Arc<SourceFile>,
    options: DimensionOptions,
) -> Result<(CheckedValues, ValueLocations), DimensionError> {
    let (wanted, mut all) = (
        Quoted(&options.name).to_string(),
        Collection { only: Some(options), ..Collection::default() },
    );
    all.read(bytes, file.clone(), false)?;
    let others: Vec<_> = all.entries.iter().map(|entry| Quoted(entry.name()).to_string()).collect();
    let only = all.only.take();
    all.entries.retain(|entry| only.as_ref().is_some_and(|only| only.name == entry.name()));
    all.finish()?.pop().ok_or_else(|| {
        let others = if others.is_empty() { "none".into() } else { others.join(", ") };
        DimensionError::at(
            Location { file, line: 1 },
            format!("no dimension is named {wanted}; the file has {others}"),
        )
    })
}

/// The dimensions in some files of dimension XML or of external taxonomies. Those that have one name
/// or id in several files are one. Their spellings compare exactly.
#[derive(Default)]
pub struct Collection {
    entries: Vec<DimensionEntry>,
    files: Vec<Arc<SourceFile>>,
    /// The settings of the one that is wanted, if only one is.
    only: Option<DimensionOptions>,
}

struct DimensionEntry {
    declarations: Declarations,
    places: Vec<(u32, u32)>,
    by_id: HashMap<i64, Value>,
    /// Once Forge's state is read: the values that were declared before it, by what matches them.
    by_spelling: Option<HashMap<String, Value>>,
}

impl DimensionEntry {
    /// The declared value that a generated one has become. If that has no id, it gets this one.
    fn successor(&mut self, id: Option<i64>, name: &str) -> Option<Value> {
        let dimension = self.declarations.declared();
        let spellings = || {
            dimension
                .spellings()
                .map(|spelling| (spelling.text.to_owned(), spelling.value))
                .collect()
        };
        let by_name = self.by_spelling.get_or_insert_with(spellings).get(name).copied();
        let value = id.and_then(|id| self.by_id.get(&id).copied()).or(by_name)?;
        id.into_iter().for_each(|id| self.declarations.offer_id(value, id));
        Some(value)
    }

    fn name(&self) -> &str {
        &self.declarations.declared().options().name
    }
}

impl Collection {
    /// Adds a file. With `is_saved` it is Forge's own state, which repeats the values that it hangs
    /// its generated ones from.
    pub fn read(
        &mut self,
        bytes: impl BufRead,
        file: Arc<SourceFile>,
        is_saved: bool,
    ) -> Result<(), DimensionError> {
        let at = |line, reason: String| {
            DimensionError::at(Location { file: file.clone(), line }, reason)
        };
        let mut reader =
            Reader::from_reader(XmlText::new(bytes).map_err(|error| at(1, describe(&error)))?);
        reader.config_mut().expand_empty_elements = true;
        self.files.push(file.clone());
        let mut walk = XmlWalker {
            all: self,
            is_saved,
            taxonomy: None,
            name: String::new(),
            id: None,
            current: None,
            nodes: Vec::new(),
            dval: Dval::default(),
            upper: false,
            property: String::new(),
            text: String::new(),
        };
        let (mut buffer, mut depth, mut has_root) = (Vec::new(), 0, false);
        loop {
            buffer.clear();
            let event = reader.read_event_into(&mut buffer);
            let line = reader.get_ref().line();
            has_root |= depth > 0;
            let outcome = match event {
                Err(error) => Err(describe(&error)),
                Ok(Event::Start(tag)) if depth == 0 && tag.name().0 == "external_dimensions" => {
                    (depth, walk.taxonomy) = (1, Some(Taxonomy::default()));
                    Ok(())
                }
                Ok(Event::Start(tag)) if depth == 0 && tag.name().0 != "DIMENSIONS" => {
                    Err(format!(
                        "a Forge dimension file starts with <DIMENSIONS>, not <{}>",
                        tag.name().0
                    ))
                }
                Ok(Event::Start(_)) if depth > 2 * MAX_DEPTH => {
                    Err(format!("the tree is deeper than the limit of {MAX_DEPTH} levels"))
                }
                Ok(Event::Start(tag)) => {
                    depth += 1;
                    walk.open(&tag, line)
                }
                Ok(Event::End(tag)) => {
                    depth -= 1;
                    walk.close(tag.name().0)
                }
                Ok(Event::Text(text)) => {
                    walk.text.push_str(&text.xml10_content());
                    continue;
                }
                Ok(Event::CData(text)) => {
                    walk.text.push_str(&text.xml10_content());
                    continue;
                }
                Ok(Event::GeneralRef(reference)) => push_reference(&mut walk.text, &reference),
                Ok(Event::Eof) if depth > 0 => {
                    Err("the file ends in the middle of an element".into())
                }
                Ok(Event::Eof) if !has_root => Err("it is empty: it has no element".into()),
                Ok(Event::Eof) => break,
                Ok(_) => Ok(()),
            };
            outcome.map_err(|reason| at(line, reason))?;
        }
        walk.taxonomy
            .map_or(Ok(()), |taxonomy| taxonomy.declare(self))
            .map_err(|(line, reason)| at(line.into(), reason))
    }

    /// The dimensions so far.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn find_or_add(&mut self, name: &str, id: Option<i64>) -> Result<usize, String> {
        let own_id = |entry: &DimensionEntry| entry.declarations.declared().options().number;
        let by_id = self
            .entries
            .iter()
            .position(|entry| self.only.is_none() && id.is_some() && own_id(entry) == id);
        if let Some(found) =
            by_id.or_else(|| self.entries.iter().position(|entry| names::same(entry.name(), name)))
        {
            let options = self.entries[found].declarations.options_mut();
            options.number = options.number.or(id);
            let is_other =
                by_id.is_none() && id.is_some() && options.number != id && self.only.is_none();
            return if is_other {
                Err(format!("two dimensions are named {}", Quoted(name)))
            } else {
                Ok(found)
            };
        }
        let wanted = self.only.clone().filter(|only| names::same(&only.name, name));
        let options = wanted.unwrap_or_else(|| DimensionOptions {
            compare: Compare::Exact,
            ..DimensionOptions::new(name)
        });
        let mut declarations =
            Declarations::new(DimensionOptions { number: options.number.or(id), ..options });
        declarations.ignore_paths();
        self.entries.push(DimensionEntry {
            declarations,
            places: Vec::new(),
            by_id: HashMap::default(),
            by_spelling: None,
        });
        Ok(self.entries.len() - 1)
    }

    /// The declarations of a dimension, to which one value from this line must now be added.
    pub(super) fn declarations(&mut self, dimension: usize, line: u32) -> &mut Declarations {
        let entry = &mut self.entries[dimension];
        entry.places.push((self.files.len() as u32 - 1, line));
        &mut entry.declarations
    }

    /// Checks each dimension, and that no two share an id.
    pub fn finish(self) -> Result<Vec<(CheckedValues, ValueLocations)>, DimensionError> {
        let check = |entry: DimensionEntry| {
            ValueLocations { places: entry.places, files: self.files.clone() }
                .check(entry.declarations)
        };
        let all = self.entries.into_iter().map(check).collect::<Result<Vec<_>, _>>()?;
        let mut owners = HashMap::default();
        for (dimension, places) in all
            .iter()
            .map(|(checked, places)| (checked.declared(), places))
            .filter(|_| all.len() > 1)
        {
            for value in dimension.values().filter(|&value| dimension.id(value) != NO_ID) {
                if let Some(other) = owners.insert(dimension.id(value), &dimension.options().name) {
                    let reason = format!(
                        "the id {} is also used in the dimension {}",
                        dimension.id(value),
                        Quoted(other)
                    );
                    return Err(DimensionError::at(places.of(value), reason));
                }
            }
        }
        Ok(all)
    }
}

#[derive(Default)]
struct Dval {
    line: u32,
    id: Option<i64>,
    kind: String,
    /// Each synonym with its DISPLAY and CLASSIFY flags.
    synonyms: Vec<(String, bool, bool)>,
    range: Range,
    has_text_bounds: bool,
    properties: Vec<(String, String)>,
}

struct XmlWalker<'a> {
    all: &'a mut Collection,
    is_saved: bool,
    taxonomy: Option<Taxonomy>,
    /// What the open DIMENSION has said of itself and, from its root on, its place.
    name: String,
    id: Option<i64>,
    current: Option<usize>,
    /// The value of each open DIMENSION_NODE. The root, which is the dimension itself, has none.
    nodes: Vec<Option<Value>>,
    dval: Dval,
    upper: bool,
    property: String,
    text: String,
}

impl XmlWalker<'_> {
    fn open(&mut self, tag: &BytesStart, line: u64) -> Result<(), String> {
        self.text.clear();
        let attribute = |name: &str| -> Result<String, String> {
            let Some(attribute) = tag.try_get_attribute(name).map_err(|error| describe(&error))?
            else {
                return Ok(String::new());
            };
            Ok(attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(|error| describe(&error))?
                .into_owned())
        };
        let id = || {
            attribute("ID").and_then(|id| {
                id.trim()
                    .parse::<i64>()
                    .map_err(|_| format!("the id {} is not a whole number", Quoted(&id)))
            })
        };
        let flag = |name| attribute(name).map(|flag| !flag.eq_ignore_ascii_case("FALSE"));
        let line = line.try_into().unwrap_or(u32::MAX);
        if let Some(taxonomy) = &mut self.taxonomy {
            return taxonomy.open(tag.name().0, &attribute, line);
        }
        match tag.name().0 {
            "DIMENSION" => (self.name, self.id, self.current) = (attribute("NAME")?, None, None),
            "DIMENSION_ID" => self.id = Some(id()?),
            "DIMENSION_NODE" => self.nodes.push(None),
            "DVAL" => {
                self.dval =
                    Dval { line, kind: attribute("TYPE")?.to_ascii_uppercase(), ..Dval::default() }
            }
            "DVAL_ID" => self.dval.id = Some(id()?),
            "SYN" => self.dval.synonyms.push((String::new(), flag("DISPLAY")?, flag("CLASSIFY")?)),
            name @ ("LBOUND" | "UBOUND") => self.upper = name == "UBOUND",
            "BOUND" => {
                self.dval.has_text_bounds |=
                    self.dval.kind == "RANGE" && attribute("TYPE")?.eq_ignore_ascii_case("STRING");
                let bound = RangeBound {
                    text: attribute("VALUE")?,
                    inclusive: !attribute("CLOSURE")?.eq_ignore_ascii_case("OPEN"),
                };
                *(if self.upper {
                    &mut self.dval.range.upper
                } else {
                    &mut self.dval.range.lower
                }) = Some(bound);
            }
            "PROP" => self.property = attribute("NAME")?,
            "PVAL" | "COMMENT" | "DIMENSIONS" | "NUM_DVALS" => {}
            other => return Err(format!("<{other}> has no meaning in a dimension")),
        }
        Ok(())
    }

    fn close(&mut self, name: &str) -> Result<(), String> {
        match name {
            _ if let Some(taxonomy) = &mut self.taxonomy => taxonomy.close(name, &self.text),
            "DIMENSION" if self.current.is_none() => self.enter("")?,
            "DIMENSION_NODE" => drop(self.nodes.pop()),
            "SYN" => self
                .dval
                .synonyms
                .last_mut()
                .into_iter()
                .for_each(|synonym| synonym.0.clone_from(&self.text)),
            "PVAL" => self.dval.properties.push((self.property.clone(), self.text.clone())),
            "DVAL" => return self.declare(),
            _ => {}
        }
        Ok(())
    }

    /// A dimension with no name of its own has that of its root.
    fn enter(&mut self, root: &str) -> Result<(), String> {
        let (name, known) =
            (if self.name.is_empty() { root } else { &self.name }, self.all.entries.len());
        let place = self.all.find_or_add(name, self.id)?;
        if place < known && self.all.files.len() == 1 {
            return Err(format!("two dimensions are named {}, or have one id", Quoted(name)));
        }
        self.current = Some(place);
        Ok(())
    }

    fn declare(&mut self) -> Result<(), String> {
        let dval = std::mem::take(&mut self.dval);
        let shown = dval.synonyms.iter().position(|&(_, display, _)| display).unwrap_or(0);
        let (parent, dimension) = match (&self.nodes[..], self.current) {
            ([_root], _) => {
                return self.enter(dval.synonyms.get(shown).map_or("", |synonym| &synonym.0));
            }
            (&[.., parent, _], Some(dimension)) => (parent, dimension),
            _ => {
                return Err("a <DVAL> belongs in a <DIMENSION_NODE>, below that of the root".into());
            }
        };
        let (entry, name) = (
            &mut self.all.entries[dimension],
            dval.synonyms.get(shown).map_or("", |synonym| &synonym.0),
        );
        let known = self.is_saved.then(|| entry.successor(dval.id, name)).flatten();
        if known.is_some() || self.all.only.as_ref().is_some_and(|only| only.name != entry.name()) {
            self.nodes.last_mut().into_iter().for_each(|node| *node = known);
            return Ok(());
        }
        let (name, _, classify) = dval.synonyms.get(shown).ok_or("a <DVAL> needs a <SYN>")?;
        let range = match dval.kind.as_str() {
            "RANGE" | "SIFT" => Some(dval.range),
            "EXACT" | "DVAL" | "" => None,
            other => return Err(format!("values of TYPE={} are not supported", Quoted(other))),
        };
        let declarations = self.all.declarations(dimension, dval.line);
        declarations.options_mut().text_bounds |= dval.has_text_bounds;
        let compare = declarations.declared().compare();
        let value = declarations.add(Declaration {
            id: dval.id,
            name: compare.tidy(name),
            name_is_label: !classify,
            code: None,
            parent: parent.map(ParentRef::Value),
            range,
            sift: dval.kind == "SIFT",
        });
        self.nodes.last_mut().into_iter().for_each(|node| *node = Some(value));
        for (index, (text, _, classify)) in dval.synonyms.iter().enumerate() {
            if *classify && index != shown {
                declarations.add_synonym(value, compare.tidy(text), None);
            }
        }
        dval.properties
            .iter()
            .for_each(|(name, text)| declarations.add_property(value, name, text));
        let is_project = self.all.only.is_none();
        self.all.entries[dimension]
            .by_id
            .extend(dval.id.filter(|_| is_project).map(|id| (id, value)));
        Ok(())
    }
}
