//! Ids never change, whatever happens to the declarations.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use siftload_core::{Batch, Origins, RawRecords, SourceFile, Unit};
use siftload_dimensions::{
    CheckedValues, Dimension, DimensionOptions, Edit, Journal, Ledger, TableReader, Value,
};

fn options() -> DimensionOptions {
    DimensionOptions { first_id: 100, ..DimensionOptions::new("D") }
}

fn file() -> Arc<SourceFile> {
    Arc::new(SourceFile { name: "d".into(), unit: Unit::Line })
}

/// A table with `/` between its rows and commas between their cells.
fn declare(table: &str) -> Result<CheckedValues, String> {
    let rows: Vec<Vec<&str>> = table.split('/').map(|row| row.split(',').collect()).collect();
    let schema = Schema::new(
        rows[0].iter().map(|name| Field::new(*name, DataType::Utf8, true)).collect::<Vec<_>>(),
    );
    let column = |place: usize| {
        Arc::new(
            rows[1..]
                .iter()
                .map(|row| Some(row[place]).filter(|cell| !cell.is_empty()))
                .collect::<StringArray>(),
        ) as ArrayRef
    };
    let origins = Origins {
        file: file(),
        lines: (2..=rows.len() as u64).collect(),
        raw: RawRecords::Text(Default::default(), Vec::new()),
    };
    let mut reader = TableReader::new(options(), &schema, (0..rows[0].len()).collect())?;
    reader
        .read(&Batch::new((0..rows[0].len()).map(column).collect(), origins))
        .map_err(|error| error.to_string())?;
    Ok(reader.finish().map_err(|error| error.to_string())?.0)
}

fn listing(dimension: &Dimension) -> String {
    let values = dimension.values().map(|value| {
        format!("{}={}", dimension.id(value), dimension.path(dimension.survivor(value)))
    });
    values.collect::<Vec<_>>().join(", ")
}

/// One run after another on the same state, which goes through its text each time.
struct Runs(String);

impl Runs {
    fn new() -> Self {
        Self(Journal::new("D").to_string())
    }

    fn with(&mut self, table: &str, work: impl FnOnce(&mut Dimension, &mut Ledger)) -> String {
        let (mut dimension, mut ledger) =
            match declare(table).unwrap().open(Journal::parse("D", &self.0).unwrap()) {
                Ok(opened) => opened,
                Err(error) => return error.to_string(),
            };
        work(&mut dimension, &mut ledger);
        self.0 = ledger.journal().to_string();
        listing(&dimension)
    }

    fn open(&mut self, table: &str) -> String {
        self.with(table, |_, _| {})
    }

    fn generate(&mut self, table: &str, parent: Option<i64>, name: &str) -> String {
        self.with(table, |dimension, ledger| {
            assert!(
                ledger.generate(dimension, parent.and_then(|id| dimension.by_id(id)), name).is_ok()
            )
        })
    }

    fn edit<'a>(
        &mut self,
        table: &str,
        edit: impl FnOnce(&dyn Fn(i64) -> Value) -> Edit<'a>,
    ) -> String {
        self.with(table, |dimension, ledger| {
            let edit = edit(&|id| dimension.by_id(id).unwrap());
            ledger.edit(dimension, edit).unwrap();
        })
    }
}

#[test]
fn a_value_without_an_id_is_known_by_code_then_path_then_unique_name() {
    let mut runs = Runs::new();
    assert_eq!(
        runs.open("path/Audio > Cables/Garden > Cables/Garden > Hoses"),
        "100=Audio, 101=Audio > Cables, 102=Garden, 103=Garden > Cables, 104=Garden > Hoses"
    );
    assert_eq!(
        runs.open("path/GARDEN > cables/Water > Hoses/Video > Cables"),
        "102=GARDEN, 103=GARDEN > cables, 105=Water, 104=Water > Hoses, 106=Video, 107=Video > Cables"
    );
    assert_eq!(
        runs.open("code,name,parent_code/h,Hoses,w/w,Water,"),
        "104=Water > Hoses, 105=Water"
    );
    assert_eq!(runs.open("code,name,parent_code/h,Pipes,/x,Water,"), "104=Pipes, 108=Water");
    let saved = runs.0.clone();
    runs.open("code,name,parent_code/h,Pipes,/x,Water,");
    assert_eq!(runs.0, saved);
}

#[test]
fn an_exact_name_keeps_its_id_when_a_loose_twin_comes_first() {
    let mut runs = Runs::new();
    runs.open("name/Pink");
    assert_eq!(runs.open("name/PINK/Pink/Pink"), "101=PINK, 100=Pink");
    assert_eq!(
        Runs::new().open("id,path/,audio > Cables/1,Audio/,AUDIO > Amps"),
        "100=Audio > Cables, 1=Audio, 101=Audio > Amps"
    );
}

#[test]
fn an_id_is_never_used_again_and_returns_with_its_value() {
    let mut runs = Runs::new();
    runs.open("name/Acme/Bolt");
    assert_eq!(
        runs.generate("id,name/,Acme/102,Cogs", None, "Zeta"),
        "100=Acme, 102=Cogs, 103=Zeta"
    );
    assert_eq!(runs.generate("name/Acme", None, "BOLT"), "100=Acme, 103=Zeta, 101=BOLT");
    assert!(runs.open("id,name/103,Yota").contains("collides"));
    assert_eq!(runs.open("id,name/103,zeta"), "103=zeta, 101=BOLT");
    assert_eq!(runs.open("id,name/103,Zeta Ltd"), "103=Zeta Ltd, 101=BOLT");
}

#[test]
fn a_value_generated_by_its_path_is_not_taken_for_a_namesake() {
    let mut runs = Runs::new();
    runs.generate("name/Men", Some(100), "Tops");
    assert_eq!(
        runs.open("path/Women > Tops"),
        "102=Women, 103=Women > Tops, 100=Men, 101=Men > Tops"
    );
}

#[test]
fn edits_last_and_the_file_may_catch_up_with_them() {
    let (mut runs, table) = (Runs::new(), "path/Audio > Cables/Video");
    runs.edit(table, |value| Edit::Rename(value(101), "Leads"));
    runs.edit(table, |value| Edit::Move(value(101), Some(value(102))));
    assert_eq!(runs.open(table), "100=Audio, 101=Video > Leads, 102=Video");
    assert_eq!(runs.open("path/Audio/Video > Leads"), "100=Audio, 102=Video, 101=Video > Leads");
    runs.edit("path/Audio/Video > Leads", |value| Edit::Merge(value(102), value(100)));
    assert_eq!(runs.open("path/Audio/Video > Leads"), "100=Audio, 102=Audio, 101=Audio > Leads");
    runs.with("path/Audio/Video > Leads", |dimension, ledger| {
        let (audio, leads) = (dimension.by_id(102).unwrap(), dimension.by_id(101).unwrap());
        assert_eq!(dimension.id(audio), 100);
        for edit in [
            Edit::Move(audio, Some(leads)),
            Edit::Merge(audio, leads),
            Edit::Merge(audio, audio),
            Edit::Rename(audio, " "),
        ] {
            assert!(ledger.edit(dimension, edit).is_err(), "{edit:?}");
        }
    });
}

#[test]
fn a_merged_id_outlives_its_declaration() {
    let (mut runs, table) = (Runs::new(), "id,name,synonyms/1,Acme,/2,Acme Inc,ACM");
    runs.generate(table, Some(2), "Tools");
    runs.edit(table, |value| Edit::Merge(value(2), value(1)));
    assert_eq!(runs.open("id,name/1,Acme"), "1=Acme, 100=Acme > Tools, 2=Acme");
    runs.with("id,name/1,Acme", |dimension, _| {
        assert!(
            dimension
                .spellings()
                .any(|spelling| (spelling.text, spelling.value) == ("ACM", Value(0)))
        )
    });
}

#[test]
fn a_merge_joins_children_of_one_name() {
    let (mut runs, table) = (Runs::new(), "path/Men > Tops/Mens > TOPS > Tees");
    assert_eq!(
        runs.edit(table, |value| Edit::Merge(value(102), value(100))),
        "100=Men, 101=Men > Tops, 102=Men, 103=Men > Tops, 104=Men > Tops > Tees"
    );
}

#[test]
fn a_file_may_take_up_any_name_that_a_value_was_given() {
    let mut runs = Runs::new();
    runs.edit("name/A", |value| Edit::Rename(value(100), "B"));
    assert_eq!(Runs(runs.0.clone()).open("name/A/B"), "101=A, 100=B");
    runs.edit("name/A", |value| Edit::Rename(value(100), "C"));
    assert_eq!(runs.open("name/B"), "100=C");
}

#[test]
fn an_id_that_was_once_declared_is_not_given_out() {
    let mut runs = Runs::new();
    runs.with("id,name/100,Old/101,Older/103,Oldest", |_, ledger| ledger.reserve_declared_ids());
    runs.generate("id,name", None, "New");
    assert_eq!(runs.generate("id,name", None, "Newer"), "102=New, 104=Newer");
}

#[test]
fn a_broken_table_is_refused_with_its_line() {
    let cases = [
        ("id,name,parent_id/1,A,2/2,B,1", "line 2: the parents make a cycle"),
        ("id,name/1,A/1,B", "line 3: the id 1 is repeated"),
        ("id,name,parent_id/1,A,/2,B,9", "line 3: the parent of \"B\" is missing"),
        ("code,name/a,A/a,B", "line 3: the code \"a\" is repeated"),
        ("id,name/x1,A", "line 2: the id \"x1\" is not a whole number"),
        ("id,name/1,", "line 2: the value has no name"),
        ("name,min,max/A,5,4", "line 2: the range (min 5, max 4) holds nothing"),
        ("name,min/A,5/B,1O", "line 3: the bound \"1O\""),
        ("label/A", "a column named name or path"),
    ];
    for (table, message) in cases {
        let error = declare(table).err().unwrap();
        assert!(error.contains(message), "{error}");
    }
    assert!(declare(&format!("path/{}", ["a"; 300].join(" > "))).is_err());
}

#[test]
fn any_text_survives_the_state_file_and_damage_does_not_pass() {
    let mut runs = Runs::new();
    for name in ["", "a\tb", "two\r\nlines", r"back\\n\", " é "] {
        let listed = runs.generate("id,name", None, name);
        assert_eq!(runs.open("id,name"), listed);
    }
    let saved = Journal::parse("d", &runs.0).unwrap();
    for end in ["\r\n", "\r\r\n"] {
        assert_eq!(Journal::parse("D", &runs.0.replace('\n', end)).unwrap().stamp(), saved.stamp());
    }
    for (damaged, message) in [
        (&runs.0[..runs.0.len() - 2], "damaged"),
        (&runs.0.replacen("ids\t1", "ids\t3", 1), "upgrade"),
        ("", "damaged"),
    ] {
        assert!(Journal::parse("D", damaged).unwrap_err().to_string().contains(message));
    }
    runs.generate("id,name", None, "later");
    let later = Journal::parse("D", &runs.0).unwrap();
    assert_eq!(later.continues(&saved.stamp()), Ok(()));
    assert!(saved.continues(&later.stamp()).is_err());
    assert!(
        Journal::parse("D", &runs.0.replace("two", "too"))
            .unwrap()
            .continues(&saved.stamp())
            .is_err()
    );
}
