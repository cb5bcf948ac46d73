//! SQLite tables that were made by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use siftload_commit::{CommitError, Disk, Operation};
use siftload_core::Limit;
use siftload_loader::{
    Address, DeleteMissing, LoadError, LoadOptions, Mode, Session, SessionOptions,
};
use tempfile::TempDir;

use crate::{batch, lines, load, options, refused};

fn table(statements: &str, mode: Mode) -> (TempDir, rusqlite::Connection, LoadOptions) {
    let folder = tempfile::tempdir().unwrap();
    let connection = rusqlite::Connection::open(folder.path().join("db.sqlite")).unwrap();
    connection.execute_batch(statements).unwrap();
    let options = options("db.sqlite#T", folder.path(), mode, &[]);
    (folder, connection, options)
}

#[test]
fn a_table_keeps_its_types_defaults_and_constraints() {
    for suffix in ["", "WITHOUT ROWID"] {
        let (_folder, _, options) = table(
            &format!(
                "CREATE TABLE t (sku TEXT PRIMARY KEY, qty INT NOT NULL CHECK (qty < 100), price NUMERIC(20,2),
                    code STRING, made TEXT DEFAULT 'here') {suffix};
                INSERT INTO t VALUES ('a', 1, '', 'x', 'there'), ('b', 2, 2, 'y', 'there')"
            ),
            Mode::AutoCorrect,
        );
        let rows = "sku|qty|price|code\na|1||x\nc|3|1.5|7\nd|1.5||\ne|||\nf|1|12345678901234567.89|\ng|1||1.50";
        assert_eq!(
            refused(&options, rows),
            [(2, "qty"), (3, "qty"), (4, "price"), (5, "code")]
                .map(|(row, field)| (row, field.into()))
        );
        assert_eq!(lines(&options), ["a|1||x|there", "b|2|2.00|y|there", "c|3|1.50|7|here"]);

        let Err(LoadError::Refused(errors)) = load(&options, batch("sku|qty\nb|5\na|100")) else {
            panic!()
        };
        assert!(errors[0].row == 1 && errors[0].reason.contains("CHECK"), "{errors:?}");
        assert_eq!(lines(&options)[1], "b|2|2.00|y|there");
    }
}

#[test]
fn keys_trade_places_and_their_rows_take_their_children_along() {
    let (_folder, connection, options) = table(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE child (id REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE);
        INSERT INTO t VALUES (1, 'one'), (2, 'two'); INSERT INTO child VALUES (1)",
        Mode::AutoCorrect,
    );
    let options = LoadOptions { old_key: vec!["was".into()], update_key_columns: true, ..options };
    let rows = batch("id|was|name\n9|1|one\n1|2|two\n2|9|first");
    assert!(matches!(load(&options, rows.clone()), Err(LoadError::Guard { code: "cascade", .. })));
    load(&LoadOptions { cascade: true, ..options.clone() }, rows).unwrap();
    assert_eq!(lines(&options), ["1|two", "2|first"]);
    assert_eq!(connection.query_row("SELECT id FROM child", [], |row| row.get(0)), Ok(2));
}

#[test]
fn a_key_is_found_however_it_was_spelled() {
    let (_folder, _, options) = table(
        "CREATE TABLE t (at DATETIME, n, v TEXT, PRIMARY KEY (at, n)); INSERT INTO t VALUES ('2026-01-02T03:04:00', 7, 'old')",
        Mode::AutoCorrect,
    );
    assert_eq!(
        load(&options, batch("at:timestamp|n|v\n2026-01-02 03:04|7|new")).unwrap().0.updated,
        1
    );
}

#[test]
fn a_new_version_copies_other_columns_and_gets_an_id_of_its_own() {
    let (_folder, _, options) = table(
        "CREATE TABLE t (n INTEGER PRIMARY KEY, sku TEXT, v TEXT, note TEXT DEFAULT 'none',
            valid_from TIMESTAMP NOT NULL, valid_to TIMESTAMP, is_current BOOLEAN NOT NULL);
        CREATE UNIQUE INDEX current ON t (sku) WHERE is_current;
        INSERT INTO t VALUES (1, 'a', 'old', 'mine', '2999-01-01 00:00:00', NULL, true)",
        Mode::History,
    );
    let options = LoadOptions { key: vec!["sku".into()], ..options };
    load(&options, batch("sku|v\na|new\na|newer\nb|new")).unwrap();
    let lines = lines(&options);
    let expected = [
        "1|a|old|mine|2999-01-01T00:00:00|2999-01-01T00:00:00.000001|false",
        "2|a|new|mine|2999-01-01T00:00:00.000001|2999-01-01T00:00:00.000002|false",
        "3|a|newer|mine|2999-01-01T00:00:00.000002||true",
    ];
    assert_eq!(lines[..3], expected);
    assert!(lines[3].starts_with("4|b|new|none|2") && lines[3].ends_with("||true"), "{lines:?}");
}

#[test]
fn every_type_and_any_name_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let options =
        options(r#"db.sqlite#"; DROP TABLE x; --"#, folder.path(), Mode::AutoCorrect, &["a\"b"]);
    let rows = "a\"b|f:float|d:decimal(38,2)|s:decimal(9,2)|b:boolean|day:date|t:time|at:timestamp|l:list(text)
        007|0.1|1234567890123.10|0.07|yes|2026-01-02|09:30|2026-01-02 03:04:05.5|['a\"', 'b']";
    load(&options, batch(rows)).unwrap();
    let expected = r#"007|0.1|1234567890123.10|0.07|true|2026-01-02|09:30:00|2026-01-02T03:04:05.500|["a\"","b"]"#;
    assert_eq!(lines(&options), [expected]);
    assert_eq!(load(&options, batch(rows)).unwrap().0.unchanged, 1);
}

/// A unique value passes from one row to another, a row refers to a new one, and one leaves a
/// parent that then goes.
pub const TREE: &str =
    "CREATE TABLE t (k int PRIMARY KEY, e text UNIQUE, p int REFERENCES t ON DELETE CASCADE);
    INSERT INTO t VALUES (1, 'x', NULL), (2, 'y', NULL), (3, 'gone', NULL), (4, 'w', 3)";

pub fn check_tree(options: LoadOptions) {
    let options = LoadOptions { operation: Some("op".into()), ..options };
    load(&options, batch("op|k|e|p\nU|2|z|\nI|5|v|\nU|1|y|5\nU|4|w|2\nD|3||")).unwrap();
    assert_eq!(lines(&options), ["1|y|5", "2|z|", "4|w|2", "5|v|"]);

    let delete_missing = Some(DeleteMissing { scope: Vec::new(), max: Limit::Percent(100.0) });
    let options = LoadOptions { operation: None, delete_missing, ..options };
    let outcome = load(&options, batch("k|e|p\n1|y|5\n2|z|\n4|w|2"));
    assert!(matches!(outcome, Err(LoadError::Guard { code: "cascade", .. })), "{outcome:?}");
    assert_eq!(load(&options, batch("k|e|p\n2|z|\n4|w|2")).unwrap().0.deleted, 2);
}

#[test]
fn rows_that_are_right_in_their_order_pass_the_constraints() {
    let (_folder, _, options) = table(TREE, Mode::AutoCorrect);
    check_tree(options);
}

#[test]
fn a_conflict_clause_drops_no_row() {
    let (_folder, _, options) = table(
        "CREATE TABLE t (k TEXT PRIMARY KEY, e TEXT UNIQUE ON CONFLICT REPLACE); INSERT INTO t VALUES ('a', 'x')",
        Mode::AutoCorrect,
    );
    assert!(matches!(load(&options, batch("k|e\nb|x")), Err(LoadError::Refused(_))));
}

#[test]
fn a_history_takes_no_other_mode() {
    let (_folder, _, options) = table("", Mode::History);
    load(&LoadOptions { key: vec!["k".into()], ..options.clone() }, batch("k|v\na|x")).unwrap();
    let error =
        load(&LoadOptions { mode: Mode::Append, ..options }, batch("k|v\nb|y")).unwrap_err();
    assert!(error.to_string().contains("it is a history"), "{error}");
}

pub const SHOP: &str = "CREATE TABLE t (id int PRIMARY KEY, name text);
    CREATE TABLE plain (id int REFERENCES t); CREATE TABLE orders (id int REFERENCES t ON DELETE CASCADE);
    INSERT INTO t VALUES (1, 'Saw'), (2, 'Axe'), (3, 'Awl'); INSERT INTO plain VALUES (1); INSERT INTO orders VALUES (1), (2)";

/// `options` replace the table `t` of the [`SHOP`].
pub fn check_replacing(options: LoadOptions) {
    let Address::Table(database, name) = &options.to else { panic!() };
    let to = Address::Table(database.clone(), name.replace('T', "orders"));
    let orders = LoadOptions { to, ..options.clone() };
    let counts = load(&options, batch("id|name\n1|Saw\n2|Big axe\n4|Pin")).unwrap().0;
    assert_eq!((counts.unchanged, counts.updated, counts.inserted, counts.deleted), (1, 1, 1, 1));
    assert_eq!(lines(&options), ["1|Saw", "2|Big axe", "4|Pin"]);
    let emptying = LoadOptions { mode: Mode::AutoCorrect, delete_first: true, ..options.clone() };
    assert!(load(&emptying, batch("id|name\n1|Saw")).is_err());
    let outcome = load(&options, batch("id|name\n1|Saw"));
    assert!(matches!(outcome, Err(LoadError::Guard { code: "cascade", .. })), "{outcome:?}");
    assert_eq!(lines(&orders), ["1", "2"]);
    load(&LoadOptions { cascade: true, ..options }, batch("id|name\n1|Saw")).unwrap();
    assert_eq!(lines(&orders), ["1"]);
}

#[test]
fn replacing_a_table_spares_those_that_refer_to_it() {
    let (_folder, _, options) = table(SHOP, Mode::Replace);
    check_replacing(options);
}

#[test]
fn keys_compare_as_the_table_compares_them() {
    for (columns, stored, given) in [
        ("k TEXT COLLATE NOCASE PRIMARY KEY, v", "'Ab'", "aB"),
        ("k TEXT, v, PRIMARY KEY (k COLLATE NOCASE)", "'Ab'", "aB"),
        ("k TEXT COLLATE NOCASE, v", "'Ab'", "aB"),
        ("k TEXT COLLATE RTRIM, v", "'a  '", "a"),
        ("k REAL PRIMARY KEY, v", "0.0", "-0.0"),
        ("k DATETIME PRIMARY KEY, v", "1767225600", "2026-01-01 00:00"),
    ] {
        let statements =
            format!("CREATE TABLE t ({columns}); INSERT INTO t VALUES ({stored}, 'old')");
        let (_folder, _, options) = table(&statements, Mode::AutoCorrect);
        let options = LoadOptions { key: vec!["k".into()], ..options };
        let counts = load(&options, batch(&format!("k|v\n{given}|new"))).unwrap().0;
        assert_eq!((counts.inserted, counts.updated), (0, 1), "{columns}");
    }
}

#[test]
fn new_values_are_stored_as_the_table_would_compare_them() {
    let statements = "CREATE TABLE t (at DATETIME); INSERT INTO t VALUES (1767225600)";
    let (_folder, connection, options) = table(statements, Mode::Append);
    let options = LoadOptions { add_columns: true, ..options };
    let rows = "at|price:decimal(18,2)\n2026-01-01 00:01|9.50\n|1234567890123456.78";
    assert_eq!(crate::refused(&options, rows), [(1, "price".into())]);
    let query = "SELECT at - 1767225600, price < 100 FROM t WHERE price NOT NULL";
    assert_eq!(connection.query_row(query, [], |row| row.try_into()), Ok((60, true)));
}

#[test]
fn a_strict_table_gets_columns_of_its_own_types() {
    let (_folder, _, options) =
        table("CREATE TABLE t (k TEXT PRIMARY KEY) STRICT", Mode::AutoCorrect);
    let options = LoadOptions { add_columns: true, ..options };
    let rows = batch("k|b:boolean|d:date|p:decimal(9,2)\na|yes|2026-01-02|9.50");
    load(&options, rows.clone()).unwrap();
    assert_eq!(lines(&options), ["a|1|2026-01-02|9.5"]);
    assert_eq!(load(&options, rows).unwrap().0.unchanged, 1);
}

#[test]
fn a_decimal_that_is_stored_as_text_keeps_all_its_digits() {
    let (_folder, _, options) = table("CREATE TABLE t (d DECIMAL_TEXT(38,2))", Mode::Append);
    load(&options, batch("d\n123456789012345678901234567890.10")).unwrap();
    assert_eq!(lines(&options), ["123456789012345678901234567890.10"]);
}

#[test]
fn a_constraint_that_refuses_an_unfinished_load_stops_only_one_run() {
    let plan = "CREATE TABLE t (sku TEXT PRIMARY KEY, ean TEXT UNIQUE)";
    let (_first_folder, _, first) = table(plan, Mode::AutoCorrect);
    let (folder, connection, second) = table(plan, Mode::AutoCorrect);
    let name = folder.path().file_name().unwrap().to_owned();
    let disk = Disk::observed(move |operation, path| {
        match operation == Operation::Commit && path.iter().any(|part| part == name) {
            true => Err(std::io::Error::other("the disk is full")),
            false => Ok(()),
        }
    });
    let failing = SessionOptions { disk, ..SessionOptions::default() };
    let session = Session::begin(&[], &[&first.to, &second.to], failing).unwrap();
    for options in [&first, &second] {
        let rows = batch("sku|ean\na|1");
        let mut load = session.load(options.clone(), rows.schema().into()).unwrap();
        load.push(&rows.into(), 0).unwrap();
        load.resolve().unwrap().stage(None).unwrap();
    }
    let outcome = session.commit();
    assert!(
        matches!(outcome, Err(LoadError::Commit(CommitError::Unfinished { .. }))),
        "{outcome:?}"
    );

    connection.execute_batch("INSERT INTO t VALUES ('b', '1')").unwrap();
    let outcome = load(&second, batch("sku|ean\nc|2"));
    assert!(
        matches!(outcome, Err(LoadError::Commit(CommitError::Overtaken { .. }))),
        "{outcome:?}"
    );
    load(&second, batch("sku|ean\nc|2")).unwrap();
    assert_eq!(lines(&first), ["a|1"]);
    assert_eq!(lines(&second), ["b|1", "c|2"]);
}

#[test]
fn replacing_a_table_fires_its_trigger_only_for_the_missing_rows() {
    let (_folder, connection, options) = table(
        "CREATE TABLE t (k int PRIMARY KEY); CREATE TABLE notes (k int);
        INSERT INTO t VALUES (1), (2); INSERT INTO notes VALUES (1), (2);
        CREATE TRIGGER tidy AFTER DELETE ON t BEGIN DELETE FROM notes WHERE k = old.k; END",
        Mode::Replace,
    );
    load(&options, batch("k\n1")).unwrap();
    let left = connection.query_row("SELECT group_concat(k) FROM notes", [], |row| row.get(0));
    assert_eq!(left, Ok("1".to_owned()));
}

pub const CHAIN: &str = "CREATE TABLE t (id int PRIMARY KEY);
    CREATE TABLE products (sku int PRIMARY KEY, id int REFERENCES t);
    CREATE TABLE orders (sku int REFERENCES products ON DELETE CASCADE);
    INSERT INTO t VALUES (1), (2), (3); INSERT INTO products VALUES (10, 1), (20, 2), (30, 3);
    INSERT INTO orders VALUES (10), (20)";

/// `options` replace the table `t` of the [`CHAIN`].
pub fn check_chain(options: LoadOptions) {
    let Address::Table(database, name) = &options.to else { panic!() };
    let [products, orders] = ["products", "orders"].map(|table| LoadOptions {
        to: Address::Table(database.clone(), name.replace('T', table)),
        ..options.clone()
    });
    let replace = |inputs: [&str; 2]| {
        let tables = [&options.to, &products.to];
        let session = Session::begin(&[], &tables, SessionOptions::default())?
            .emptying(tables.map(Clone::clone).into());
        for (options, rows) in [&options, &products].into_iter().zip(inputs.map(batch)) {
            let mut load = session.load(options.clone(), rows.schema().into())?;
            load.push(&rows.into(), 0)?;
            load.resolve()?.stage(None)?;
        }
        session.commit()
    };
    replace(["id\n1\n4", "sku|id\n10|1\n20|4"]).unwrap();
    let all = || [&options, &products, &orders].map(|table| lines(table).join(" "));
    assert_eq!(all(), ["1 4", "10|1 20|4", "10 20"]);
    let error = replace(["id\n1", "sku|id\n10|1\n20|4"]).unwrap_err();
    assert!(error.to_string().contains("refuses to delete a row of"), "{error}");
    assert_eq!(all(), ["1 4", "10|1 20|4", "10 20"]);
}

#[test]
fn replaced_tables_above_one_that_stays_lose_only_their_missing_rows() {
    let (_folder, _, options) = table(CHAIN, Mode::Replace);
    check_chain(options);
}

pub const FAMILY: &str =
    "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE CASCADE);
    CREATE TABLE products (sku int PRIMARY KEY, id int REFERENCES t ON DELETE CASCADE, note text);
    INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2); INSERT INTO products VALUES (10, 1, 'kept')";

/// `options` upsert into the table `t` of the [`FAMILY`].
pub fn check_family(options: LoadOptions) {
    let Address::Table(database, name) = &options.to else { panic!() };
    let to = Address::Table(database.clone(), name.replace('T', "products"));
    let products = LoadOptions { to, ..options.clone() };
    let snapshot =
        options.delete_missing(DeleteMissing { max: "100%".parse().unwrap(), scope: Vec::new() });
    let run = |inputs: [&str; 2]| {
        let session =
            Session::begin(&[], &[&snapshot.to, &products.to], SessionOptions::default())?;
        for (options, rows) in [&snapshot, &products].into_iter().zip(inputs.map(batch)) {
            let mut load = session.load(options.clone(), rows.schema().into())?;
            load.push(&rows.into(), 0)?;
            load.resolve()?.stage(None)?;
        }
        session.commit()
    };
    run(["id|parent\n9|\n2|9\n3|2", "sku|id\n10|9"]).unwrap();
    let all = || [&snapshot, &products].map(|table| lines(table).join(" "));
    assert_eq!(all(), ["2|9 3|2 9|", "10|9|kept"]);
    let error = run(["id|parent\n9|\n3|2", "sku|id\n10|9"]).unwrap_err();
    assert!(error.to_string().contains("to itself would delete rows"), "{error}");
    let error = run(["id|parent\n2|\n3|2", "sku|id\n10|9"]).unwrap_err();
    assert!(error.to_string().contains("still refer to rows that the run deletes"), "{error}");
    assert_eq!(all(), ["2|9 3|2 9|", "10|9|kept"]);
}

#[test]
fn rows_move_away_before_their_parent_is_deleted() {
    let (_folder, _, options) = table(FAMILY, Mode::AutoCorrect);
    check_family(options);
}

#[test]
fn a_new_row_never_takes_the_id_that_a_deferred_key_refers_to() {
    let (_folder, _, options) = table(
        "CREATE TABLE t (id integer PRIMARY KEY, code text UNIQUE);
        CREATE TABLE products (id int REFERENCES t DEFERRABLE INITIALLY DEFERRED);
        INSERT INTO t (code) VALUES ('tools'), ('toys'); INSERT INTO products VALUES (2)",
        Mode::Replace,
    );
    let snapshot = LoadOptions { mode: Mode::AutoCorrect, ..options.clone() }
        .key(["code"])
        .delete_missing(DeleteMissing { max: "100%".parse().unwrap(), scope: Vec::new() });
    for options in [&options, &snapshot] {
        load(options, batch("code\ntools\nfood")).unwrap_err();
        assert_eq!(lines(options), ["1|tools", "2|toys"]);
    }
}

/// `options` are for a table that another holds.
pub fn check_interruption(options: &LoadOptions) {
    let interrupt = Arc::new(AtomicBool::new(false));
    let disk = Disk::default().interrupted_by(interrupt.clone());
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(500));
        interrupt.store(true, Ordering::Relaxed);
    });
    let begun = Session::begin(&[], &[&options.to], SessionOptions { disk, ..Default::default() });
    let error = begun.err().unwrap().to_string();
    assert!(error.contains("interrupted") || error.contains("user request"), "{error}");
}

#[test]
fn an_interruption_ends_the_wait_for_a_lock() {
    let (_folder, connection, options) = table("CREATE TABLE t (k int)", Mode::Append);
    connection.execute_batch("BEGIN EXCLUSIVE").unwrap();
    check_interruption(&options);
}

/// `options` are for a table `t (k, v)` with the row 0. `execute` is another program's, and does not wait.
pub fn check_pause(options: LoadOptions, mut execute: impl FnMut(&str)) {
    let mut load_around = |statement: &str| {
        let session = Session::begin(&[], &[&options.to], SessionOptions::default())?;
        let rows = batch(&format!("k|v\n1|{UUID}"));
        let mut load = session.load(options.clone(), rows.schema().into())?;
        session.pause()?;
        load.push(&rows.into(), 0)?;
        execute(statement);
        let counts = load.resolve()?.stage(None)?.counts;
        session.commit().map(|_| counts)
    };
    const UUID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    // Other tests make foreign keys in the same database, which counts as a conflict.
    let mut inserting =
        (0..20).map(|_| load_around("INSERT INTO t VALUES (1, NULL) ON CONFLICT DO NOTHING"));
    assert_eq!(inserting.find_map(Result::ok).unwrap().updated, 1);
    assert_eq!(lines(&options), ["0|".into(), format!("1|{UUID}")]);
    for statement in ["ALTER TABLE t ADD COLUMN w text", "DELETE FROM t"] {
        assert!(matches!(load_around(statement), Err(LoadError::Conflict(_))), "{statement}");
    }
}

#[test]
fn a_paused_session_holds_nothing() {
    let statements = "CREATE TABLE t (k int PRIMARY KEY, v text); INSERT INTO t VALUES (0, NULL)";
    let (_folder, connection, options) = table(statements, Mode::AutoCorrect);
    connection.busy_timeout(Duration::ZERO).unwrap();
    check_pause(options, |statement| connection.execute_batch(statement).unwrap());
}
