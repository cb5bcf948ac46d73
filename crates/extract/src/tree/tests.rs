//! The stream against a whole tree in memory, and the JSON reader against `serde_json`.

use std::io::Read;
use std::sync::Arc;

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
