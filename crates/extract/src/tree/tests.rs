//! The stream against a whole tree in memory, and the JSON reader against `serde_json`.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use arrow::array::Array;
use arrow::util::display::array_value_to_string;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::document::Parser;
use super::json::Json;
use super::select::TreeView;
use super::tape::Tape;
use super::*;
use crate::steps::{UnitList, WholeUnit};
use crate::{SourceOptions, files};

fn whole(text: &str) -> Option<Tree> {
    // The padding puts the end of a read somewhere within the text.
    let padding = std::io::repeat(b' ').take((64 << 10) - text.len() as u64 / 2);
    let reader = padding.chain(std::io::Cursor::new(text.to_owned()));
    let (mut parser, mut tree) = (Json::new(Tape::new(Box::new(reader)), false), Tree::default());
    while let Some((event, mark)) = parser.next().ok()? {
        tree.add(event, mark);
    }
    Some(tree)
        .filter(|tree| tree.nodes.first().is_some_and(|top| top.end as usize == tree.nodes.len()))
}

fn view<'a>(tree: &'a Tree, names: &'a PathNames) -> TreeView<'a> {
    TreeView { tree, outer: None, syntax: Syntax::Json, names, found: None }
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (0..3).prop_map(Value::from),
        "[a\"\\\\é\n😀]{0,3}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 30, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[abc]", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_is_read_and_refused_as_serde_does(value in values(), at in any::<prop::sample::Index>(), slip in r#"[\[\]{},:"\\0.e+-]?"#) {
        let mut text = format!("{value:#}");
        text.insert_str(text.floor_char_boundary(at.index(text.len())), &slip);
        let ours = whole(&text).and_then(|tree| match tree.nodes[0].kind {
            NodeKind::String => Some(tree.value(&tree.nodes[0]).into()),
            NodeKind::Null => Some(Value::Null),
            _ => serde_json::from_str(&view(&tree, &PathNames::default()).text(0).ok()?).ok(),
        });
        prop_assert_eq!(ours, serde_json::from_str::<Value>(&text).ok());
    }

    #[test]
    fn a_stream_finds_the_units_that_a_whole_tree_has(
        value in values(),
        path in r"\$(\.[ab]|\.\.[ab]|\[\*\]|\.\*|\[-?1\]|\[\?\(@\.c\)\]){0,3}",
    ) {
        let (folder, text) = (tempfile::tempdir()?, value.to_string());
        std::fs::write(folder.path().join("in.json"), &text)?;
        let (each, names) = (Path::of_units(&path, Syntax::Json).unwrap(), PathNames::default());
        let options = SourceOptions::new(folder.path(), "in.json");
        let mut reader = TreeReader::open(&files::find(&options)?[0], &options, &each, &names, &Arc::default())?;
        let mut units = UnitList::default();
        while reader.fill(&mut units).unwrap_or(false) {}

        let tree = whole(&text).unwrap();
        let view = view(&tree, &names);
        let mut found = view.walk(0, &each.steps, false).ok().unwrap();
        found.retain(|&id| view.kind(id) != NodeKind::Null);
        let json = |id: u32| if view.kind(id) == NodeKind::String { Value::from(view.text(id).ok().unwrap()).to_string() } else { view.text(id).ok().unwrap().into() };
        prop_assert_eq!(units.items.iter().map(WholeUnit::raw).collect::<Vec<_>>(), found.into_iter().map(json).collect::<Vec<_>>());
    }
}

/// All that a source gives, record by record, or only that it fails.
fn read(options: &SourceOptions, rows: usize) -> Option<Vec<String>> {
    let (source, mut all) = (crate::Source::open(options.clone()).ok()?, Vec::new());
    all.push(format!("{:?}", source.header().collect::<Vec<_>>()));
    for chunk in source.chunks(rows) {
        let crate::ParsedChunk { batch, absences, .. } = chunk.ok()?.parse().ok()?;
        all.extend((0..batch.rows()).map(|row| {
            let cells: Vec<_> = batch
                .columns()
                .iter()
                .map(|column| (column.is_null(row), array_value_to_string(column, row).unwrap()))
                .collect();
            let errors: Vec<_> = batch
                .errors()
                .iter()
                .filter(|error| error.row == row)
                .map(|error| (error.line, &error.field, error.reason.kind))
                .collect();
            let absent = absences.iter().filter(|(_, flags)| match flags {
                crate::Absence::All(_) => true,
                crate::Absence::Some(flags) => array_value_to_string(flags, row).unwrap() != "0",
            });
            let absent: Vec<_> = absent.map(|(column, _)| column).collect();
            format!(
                "{} {} {cells:?} {errors:?} {absent:?}",
                batch.origins().lines[row],
                batch.origins().raw_text(row)
            )
        }));
    }
    Some(all)
}

/// JSON as people write it: with any spacing, and names that repeat or differ only in case.
fn written_objects() -> impl Strategy<Value = String> {
    let object = |value: BoxedStrategy<String>| {
        prop::collection::vec(
            (r#" ?"(a|b|c|a|b|c|A|\\u0062|a rather long name)" ?: ?"#, value),
            0..4,
        )
        .prop_map(|members| {
            format!(
                "{{{}}}",
                members
                    .into_iter()
                    .map(|(name, value)| name + value.as_str())
                    .collect::<Vec<_>>()
                    .join(",")
            )
        })
    };
    let leaf = r#"null|true|-?(0|12)(\.5)?(e1)?|"(x|é|\\"|\\\\|\\n|\]|\{| |,|12345678){0,3}""#;
    object(
        leaf.prop_recursive(2, 8, 3, move |inner| {
            prop_oneof![
                object(inner.clone()),
                prop::collection::vec(inner, 0..3)
                    .prop_map(|items| format!("[{} ]", items.join(", ")))
            ]
        })
        .boxed(),
    )
}

fn slipped(mut text: String, at: prop::sample::Index, slip: &str) -> String {
    text.insert_str(text.floor_char_boundary(at.index(text.len())), slip);
    text
}

fn with_paths(folder: &std::path::Path, file: &str, paths: &[String]) -> SourceOptions {
    let field = |(number, path): (usize, &String)| {
        let read = crate::ValueSource::Input(crate::RelativePosition {
            path: Some(path.clone()),
            ..Default::default()
        });
        let field_type = ["text", "float", "list(text)"][number % 3].parse().unwrap();
        crate::FieldOptions {
            input: crate::FieldInput::Located(
                crate::ValueLocation { read, ..Default::default() }.into(),
            ),
            ..crate::FieldOptions::new(&format!("f{number}"), field_type)
        }
    };
    let options = SourceOptions::new(folder, file);
    let undeclared = options.undeclared.clone().filter(|_| paths.is_empty());
    SourceOptions {
        fields: paths.iter().enumerate().map(field).collect(),
        undeclared,
        tracks_absence: true,
        ..options
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_in_pieces_is_read_as_the_stream_reads_it(
        objects in prop::collection::vec(written_objects(), 1..6), order in prop::collection::vec(any::<prop::sample::Index>(), 1..30),
        gap in "\n|\r\n|\n\n", layout in 0..4, paths in prop::collection::vec(r"[abc](\.[ab])?", 0..4),
        at in any::<prop::sample::Index>(), slip in "||||[\\[\\]{},:\"\\\\0\n\r ]",
    ) {
        let (folder, records) = (tempfile::tempdir()?, order.iter().map(|index| index.get(&objects).as_str()).collect::<Vec<_>>());
        let (file, text) = match layout {
            0 => ("in.jsonl", records.join(&gap)),
            1 => ("in.json", records.join(&gap)),
            2 => ("in.json", format!("[{}]", records.join(",").replace(": ", &format!(":{gap} ")))),
            _ => ("in.json", format!(r#"[{{"c": [{0}]}}, {{"c": [{0}]}}]"#, records.join(&format!(",{gap}")))),
        };
        std::fs::write(folder.path().join(file), slipped(text, at, &slip))?;
        let mut options = with_paths(folder.path(), file, &paths);
        options.steps.each = (layout == 3).then(|| ("$..c".into(), Default::default()));
        prop_assert_eq!(read(&options, 4096), read(&options, 7));
        if let Ok(source) = crate::Source::open(with_paths(folder.path(), file, &[])) && layout == 0 {
            let text = std::fs::read_to_string(folder.path().join(file))?;
            let lines = text.split(['\n', '\r']).filter_map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).ok());
            let names: BTreeSet<_> = lines.flat_map(|line| line.into_iter().map(|(name, _)| siftload_core::names::key(&name))).collect();
            prop_assert_eq!(source.header().map(siftload_core::names::key).collect::<BTreeSet<_>>(), names);
        }
    }

    #[test]
    fn xml_in_pieces_is_read_as_the_stream_reads_it(
        items in prop::collection::vec(r#"<i( c="(>|/>|'|x)")?(/>|>(<a>(1|&amp;|/>|<!\[CDATA\[</a>\]\]>)</a>|<b/>|<!-- </i> -->|<\?p </i>\?>|<i><a>2</a></i>|\r?\n){0,3}</i>)(\n|</g><g>)?"#, 1..30),
        paths in prop::collection::vec("a|b|@c", 0..3), at in any::<prop::sample::Index>(), slip in "|||[<>/\"&]",
    ) {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("in.xml"), slipped(format!("<r><g>{}</g></r>", items.concat()), at, &slip))?;
        let mut options = with_paths(folder.path(), "in.xml", &paths);
        options.steps.each = Some(("//i".into(), Default::default()));
        prop_assert_eq!(read(&options, 4096), read(&options, 7));
    }
}
