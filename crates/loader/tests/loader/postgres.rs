//! Tables on a real server. `.ci/run` starts one with TLS, whose certificate it names in
//! `SIFTLOAD_TEST_CERTIFICATE`.

use std::io::{Read, Write};
use std::path::Path;

use siftload_core::source::{RecordSource, SourceReader};
use siftload_loader::{Address, LoadError, LoadOptions, Mode, Query, TableRequest, TableSource};

use crate::{batch, lines, load, options, refused, server};

/// A schema for one test.
pub struct Schema {
    pub name: &'static str,
    client: postgres::Client,
}

impl Schema {
    pub fn new(name: &'static str) -> Self {
        let mut config: postgres::Config = server().parse().unwrap();
        std::env::var("PGPASSWORD").into_iter().for_each(|password| _ = config.password(password));
        let mut client = config.connect(postgres::NoTls).unwrap();
        client.batch_execute(&format!("DROP SCHEMA IF EXISTS {name} CASCADE; CREATE SCHEMA {name}; SET search_path = {name}")).unwrap();
        Self { name, client }
    }

    fn table(&mut self, statements: &str, mode: Mode) -> LoadOptions {
        self.client.batch_execute(statements).unwrap();
        options(&format!("{}#{}.T", server(), self.name), Path::new(""), mode, &[])
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_keeps_its_types_defaults_and_constraints() {
    let options = Schema::new("existing").table(
        "CREATE TYPE size AS ENUM ('S', 'L'); CREATE DOMAIN code AS varchar(3);
        CREATE TABLE t (id uuid PRIMARY KEY, qty smallint NOT NULL CHECK (qty < 100), price numeric(5,2), code code,
            size size, at timestamp(0), sizes size[], n serial, made text DEFAULT 'here')",
        Mode::AutoCorrect,
    );
    let id = |n: u8| format!("A000000{n}-0000-0000-0000-000000000000");
    let cells = [
        "1|1.5|abc|S|2026-01-02 03:04:05|['L']",
        "40000|||||",
        "|||||",
        "1|1.5051||||",
        "1||abcd|||",
        "1|||M||",
        "1||||2026-01-02 03:04:05.5|",
        "1|||||['S', 'M']",
    ];
    let rows = cells.iter().zip(0..).map(|(cells, n)| format!("{}|{cells}\n", id(n)));
    let rows =
        format!("id|qty|price|code|size|at|sizes\n{}no uuid|1|||||", rows.collect::<String>());
    let fields = ["qty", "qty", "price", "code", "size", "at", "sizes", "id"];
    assert_eq!(refused(&options, &rows), (1..).zip(fields.map(String::from)).collect::<Vec<_>>());
    let stored =
        format!(r#"{}|1|1.50|abc|S|2026-01-02T03:04:05|["L"]|1|here"#, id(0).to_lowercase());
    assert_eq!(lines(&options), [stored.as_str()]);
    assert_eq!(load(&options, batch(&rows)).unwrap().0.unchanged, 1);

    let rows = (1..9).map(|n| format!("{}|{}\n", id(n), if n == 6 || n == 8 { 100 } else { 1 }));
    let Err(LoadError::Refused(errors)) =
        load(&options, batch(&format!("id|qty\n{}", rows.collect::<String>())))
    else {
        panic!()
    };
    assert!(
        errors.iter().map(|error| error.row).eq([5, 7]) && errors[0].reason.contains("t_qty_check"),
        "{errors:?}"
    );
    assert_eq!(lines(&options), [stored]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn keys_trade_places_across_partitions() {
    let mut schema = Schema::new("partitions");
    let options = schema.table(
        "CREATE TABLE t (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (2); CREATE TABLE high PARTITION OF t DEFAULT;
        INSERT INTO t VALUES (1, 'one'), (2, 'two')",
        Mode::AutoCorrect,
    );
    let options = LoadOptions { old_key: vec!["was".into()], update_key_columns: true, ..options };
    load(&options, batch("id|was|name\n9|1|one\n1|2|two\n2|9|first")).unwrap();
    assert_eq!(lines(&options), ["1|two", "2|first"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_and_any_name_comes_back() {
    let schema = Schema::new("types");
    let to = format!(r#"{}#{}."; DROP TABLE x; --"#, server(), schema.name);
    let options = options(&to, Path::new(""), Mode::History, &["a\"b"]);
    let rows = "a\"b|f:float|d:decimal(38,2)|b:boolean|day:date|t:time|at:timestamp|l:list(text)|n:list(decimal(3,1))
        0\t\\N|-inf|123456789012345678901234567890.10|yes|2026-01-02|09:30|2026-01-02 03:04:05.5|['a\"\\\\', 'NULL', '{,}']|[1.5, null]";
    load(&options, batch(rows)).unwrap();
    let expected = "0\t\\N|-inf|123456789012345678901234567890.10|true|2026-01-02|09:30:00|2026-01-02T03:04:05.500|\
        [\"a\\\"\\\\\",\"NULL\",\"{,}\"]|[1.5,null]|2";
    assert!(
        lines(&options)[0].starts_with(expected) && lines(&options)[0].ends_with("Z||true"),
        "{:?}",
        lines(&options)
    );
    assert_eq!(load(&options, batch(rows)).unwrap().0.unchanged, 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn writers_at_once_lose_no_update() {
    let schema = Schema::new("writers");
    let options = options(
        &format!("{}#{}.t", server(), schema.name),
        Path::new(""),
        Mode::AutoCorrect,
        &["id"],
    );
    std::thread::scope(|scope| {
        for writer in 0..4 {
            // Another name for the server gives each a lock file of its own, as on another machine.
            let to = format!("{}?application_name=w{writer}#{}.t", server(), schema.name);
            let options = LoadOptions {
                add_columns: true,
                ..crate::options(&to, Path::new(""), Mode::AutoCorrect, &["id"])
            };
            scope.spawn(move || {
                (0..5).for_each(|id| {
                    _ = load(&options, batch(&format!("id|w{writer}\n{id}|x"))).unwrap()
                })
            });
        }
    });
    assert_eq!(lines(&options), (0..5).map(|id| format!("{id}|x|x|x|x")).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_line_is_encrypted_and_the_server_verified_as_sslmode_says() {
    let certificate = std::env::var("SIFTLOAD_TEST_CERTIFICATE").unwrap();
    let mut schema = Schema::new("tls");
    schema.table(
        "CREATE VIEW t AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid();
        CREATE ROLE holder LOGIN SUPERUSER; CREATE ROLE clear LOGIN SUPERUSER PASSWORD 'open'",
        Mode::Append,
    );
    let by_address = server().replace("localhost", "127.0.0.1");
    for (server, parameters, expected) in [
        (&server(), "sslmode=disable".to_owned(), Ok("false")),
        (&server(), "connect_timeout=5".to_owned(), Ok("true")),
        (&server(), format!("sslmode=verify-full&sslrootcert={certificate}"), Ok("true")),
        (&by_address, format!("sslmode=verify-ca&sslrootcert={certificate}"), Ok("true")),
        (&by_address, format!("sslmode=verify-full&sslrootcert={certificate}"), Err("certificate")),
        (&server(), "channel_binding=require".to_owned(), Ok("true")),
        (&server().replace("localhost", ""), "hostaddr=127.0.0.1".to_owned(), Ok("true")),
        (&server(), "user=clear&password=open".to_owned(), Ok("true")),
        (&server(), "user=clear&password=open&sslmode=disable".to_owned(), Ok("false")),
        (
            &server(),
            format!("user=holder&sslcert={certificate}.client&sslkey={certificate}.client-key"),
            Ok("true"),
        ),
        (&server(), "user=holder".to_owned(), Err("client certificate")),
        (&server(), "sslmode=verify-full".to_owned(), Err("certificate")),
        (&server(), "sslrootcert=system".to_owned(), Err("certificate")),
        (
            &server(),
            "sslmode=require&sslrootcert=system".to_owned(),
            Err("needs sslmode=verify-full"),
        ),
        (&server(), "sslmode=verify-ca".to_owned(), Err("no certificate")),
        (&server(), "password=hunter2".to_owned(), Err("password authentication failed")),
    ] {
        let options =
            options(&format!("{server}?{parameters}#tls.t"), Path::new(""), Mode::Append, &[]);
        match expected {
            Ok(is_encrypted) => assert_eq!(lines(&options), [is_encrypted]),
            Err(cause) => {
                let error = load(&options, batch("ssl\nx")).unwrap_err().to_string();
                assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
            }
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_that_are_right_in_their_order_pass_the_constraints() {
    crate::sqlite::check_tree(Schema::new("tree").table(crate::sqlite::TREE, Mode::AutoCorrect));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_server_cuts_and_rounds_nothing() {
    let options = Schema::new("modifiers").table(
        r#"CREATE TABLE t (k numeric PRIMARY KEY, i interval(0), c "char", b bit(3)); INSERT INTO t VALUES (1.50)"#,
        Mode::AutoCorrect,
    );
    let rows = "k|i|c|b\n1.5|2 s|h|101\n2|1.7 s||\n3||hello|\n4|||11111\n1,200.25|||";
    assert_eq!(refused(&options, rows), [(1, "i".into()), (2, "c".into()), (3, "b".into())]);
    assert_eq!(lines(&options), ["1.50|00:00:02|h|101", "1200.25|||"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replacing_a_table_spares_those_that_refer_to_it() {
    crate::sqlite::check_replacing(Schema::new("shop").table(crate::sqlite::SHOP, Mode::Replace));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_key_of_citext_is_found_in_any_case() {
    let options = Schema::new("cases").table(
        "CREATE EXTENSION citext SCHEMA public; CREATE TABLE t (k public.citext PRIMARY KEY, v text); INSERT INTO t VALUES ('Ab', 'old')",
        Mode::AutoCorrect,
    );
    load(&options, batch("k|v\naB|new")).unwrap();
    assert_eq!(lines(&options), ["Ab|new"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_sequence_moves_past_the_keys_and_never_back() {
    let options = Schema::new("sequences").table(
        "CREATE TABLE t (id serial PRIMARY KEY, n int GENERATED BY DEFAULT AS IDENTITY (START 100), v text)",
        Mode::Append,
    );
    load(&options, batch("id|n|v\n7|7|a")).unwrap();
    load(&options, batch("v\nb")).unwrap();
    assert_eq!(lines(&options), ["7|7|a", "8|100|b"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_that_can_only_select_and_insert_appends() {
    let mut schema = Schema::new("roles");
    let owner = schema.table(
        "CREATE TABLE t (k int PRIMARY KEY); CREATE ROLE adder PASSWORD 'plain' LOGIN;
        GRANT USAGE ON SCHEMA roles TO adder; GRANT SELECT, INSERT ON t TO adder",
        Mode::Append,
    );
    let to = format!("{}?user=adder&password=plain#roles.t", server());
    load(&options(&to, Path::new(""), Mode::Append, &[]), batch("k\n1")).unwrap();
    assert_eq!(lines(&owner), ["1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_zone_and_the_lock_timeout_of_a_connection_hold() {
    let mut schema = Schema::new("zones");
    schema.table("CREATE TABLE t (at timestamptz PRIMARY KEY, zone text DEFAULT current_setting('TimeZone'))", Mode::Append);
    let to = format!("{}?options=-cTimeZone=Europe/Berlin%20-clock_timeout=50#zones.t", server());
    let options = options(&to, Path::new(""), Mode::AutoCorrect, &[]);
    let rows = batch("at:timestamp\n1850-01-01 12:00\n2026-07-01 12:00");
    load(&options, rows.clone()).unwrap();
    assert_eq!(
        lines(&options),
        ["1850-01-01T12:00:00Z|Europe/Berlin", "2026-07-01T12:00:00Z|Europe/Berlin"]
    );
    assert_eq!(load(&options, rows.clone()).unwrap().0.unchanged, 2);
    schema.client.batch_execute("BEGIN; LOCK TABLE t").unwrap();
    assert!(load(&options, rows).unwrap_err().to_string().contains("lock timeout"));
}

#[test]
fn a_server_that_falls_silent_is_given_up() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let to = format!("postgres://etl@{}/shop?connect_timeout=1#t", listener.local_addr().unwrap());
    let error = load(&options(&to, Path::new(""), Mode::Append, &[]), batch("k\n1")).unwrap_err();
    assert!(error.to_string().contains("within 1 s"), "{error}");
}

#[test]
fn a_server_without_tls_does_not_get_the_password_in_clear_text() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let to = format!("postgres://etl:hunter2@{}/shop#t", listener.local_addr().unwrap());
    let impostor = std::thread::spawn(move || {
        let (mut line, mut heard) = (listener.accept().unwrap().0, vec![0; 8]);
        line.read_exact(&mut heard).unwrap();
        // It declines TLS, and then asks for a password in clear text.
        line.write_all(b"N").unwrap();
        line.read_exact(&mut heard).unwrap();
        line.write_all(b"R\0\0\0\x08\0\0\0\x03").unwrap();
        line.read_to_end(&mut heard).unwrap();
        String::from_utf8_lossy(&heard).into_owned()
    });
    let error = load(&options(&to, Path::new(""), Mode::Append, &[]), batch("k\n1")).unwrap_err();
    assert!(error.to_string().contains("set sslmode=disable"), "{error}");
    let heard = impostor.join().unwrap();
    assert!(heard.contains("etl") && !heard.contains("hunter2"), "{heard:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_interruption_ends_the_wait_for_a_lock() {
    let mut schema = Schema::new("waits");
    let options = schema.table("CREATE TABLE t (k int)", Mode::Append);
    schema.client.batch_execute("BEGIN; LOCK TABLE t").unwrap();
    crate::sqlite::check_interruption(&options);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_paused_session_holds_nothing() {
    let mut schema = Schema::new("pauses");
    let options = schema.table(
        "CREATE TABLE t (k int PRIMARY KEY, v uuid); INSERT INTO t VALUES (0)",
        Mode::AutoCorrect,
    );
    crate::sqlite::check_pause(options, |statement| {
        let locked = format!("BEGIN; LOCK TABLE t NOWAIT; {statement}; COMMIT");
        schema.client.batch_execute(&locked).unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replaced_tables_above_one_that_stays_lose_only_their_missing_rows() {
    crate::sqlite::check_chain(Schema::new("chain").table(crate::sqlite::CHAIN, Mode::Replace));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_move_away_before_their_parent_is_deleted() {
    crate::sqlite::check_family(
        Schema::new("family").table(crate::sqlite::FAMILY, Mode::AutoCorrect),
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replacing_a_table_spares_the_rows_that_refer_to_a_partition() {
    let mut schema = Schema::new("parted");
    let options = schema.table(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t DEFAULT;
        CREATE TABLE notes (id int REFERENCES low ON DELETE CASCADE); INSERT INTO t VALUES (1), (2); INSERT INTO notes VALUES (1)",
        Mode::Replace,
    );
    load(&options, batch("id\n1\n3")).unwrap();
    assert_eq!(schema.client.query("SELECT FROM notes", &[]).unwrap().len(), 1);
}

/// The lines of a source, and the rows and fields of its errors.
type Outcome = (Vec<String>, Vec<(usize, String)>);

fn source(request: &TableRequest) -> Result<Outcome, String> {
    let source =
        TableSource::open(request, &Default::default()).map_err(|error| error.to_string())?;
    let reader = SourceReader::new(source).unwrap();
    let mut reader = reader.collect_rejects();
    let batches =
        reader.by_ref().collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    let line = |row: crate::Cells| {
        row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("|")
    };
    let place = |error: &siftload_core::LocatedError| {
        (error.location.line as usize, error.error.field.clone().unwrap())
    };
    Ok((
        crate::cells(batches).1.into_iter().map(line).collect(),
        reader.rejects().iter().map(place).collect(),
    ))
}

fn query(table: &LoadOptions, texts: &[&str], values: &[&str]) -> TableRequest {
    let Address::Table(database, _) = table.to.clone() else { unreachable!() };
    let values =
        values.iter().zip(&texts[1..]).map(|(&value, &after)| (value.into(), after.into()));
    TableRequest::Query(database, Query { start: texts[0].into(), values: values.collect() })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn binary_rows_are_those_that_the_server_spells() {
    let table = Schema::new("binary_rows").table(
        "CREATE TYPE size AS ENUM ('S', 'L'); CREATE DOMAIN code AS numeric(5,2); SELECT setseed(0.5);
        CREATE TABLE t AS SELECT n::int2 AS a, -n * 70000 AS b, n::int8 << 40 AS c, (n / 7.0)::float4 AS d, random() AS e,
            round(((random() - 0.5) * 10 ^ (n % 25 - 5))::numeric, 9)::numeric(30,9) AS f, (n % 900 / 4.0)::code AS g,
            (n * 100)::numeric(9,0) AS h, nullif(n % 3, 0) = 1 AS i, md5(n::text)::uuid AS j, sha224(n::text::bytea) AS k,
            date '1890-01-01' + n * 9 AS l, timestamp '1969-12-01' + n * interval '1000.000001 s' AS m,
            timestamptz '2026-03-01 12:00+05' + n * interval '1 h' AS o, time '00:00' + n * interval '7.5 s' AS p,
            (ARRAY[n, NULL, 3])[:n % 4] AS q, ARRAY['S'::size] AS r, jsonb_build_object('é', n) AS s,
            repeat('é', n % 5) AS u, n * interval '1 day' AS v FROM generate_series(1, 9000) n",
        Mode::Append,
    );
    let mut spelled = lines(&table);
    let (mut decoded, errors) = source(&TableRequest::Table(table.to.clone())).unwrap();
    spelled.sort();
    decoded.sort();
    assert_eq!((decoded.len(), errors), (9000, vec![]));
    decoded.iter().zip(&spelled).for_each(|(decoded, spelled)| assert_eq!(decoded, spelled));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_binds_its_values_writes_nothing_and_rounds_nothing() {
    let table = Schema::new("queries")
        .table("CREATE TABLE t AS SELECT 1 AS n, 'a''b' AS name; CREATE SEQUENCE s", Mode::Append);
    let ask = |texts: &[&str], values: &[&str]| source(&query(&table, texts, values));
    let by_name = ["SELECT n FROM queries.t WHERE name = ", " AND n < ", "; "];
    assert_eq!(ask(&by_name, &["a'b", "10"]).unwrap().0, ["1"]);
    assert_eq!(ask(&by_name, &["x' OR 'a' = 'a", "10"]).unwrap().0, [""; 0]);
    assert_eq!(
        ask(&["SELECT 2.5, 'x' AS b -- the end"], &[]).unwrap().0,
        ["2.500000000000000000|x"]
    );
    for (texts, values, words) in [
        (&["SELECT n FROM queries.t WHERE name = '", "'"][..], &["a"][..], "within quotes"),
        (&["DELETE FROM queries.t RETURNING n"], &[], "cannot write"),
        (
            &["WITH gone AS (DELETE FROM queries.t RETURNING n) SELECT n FROM gone"],
            &[],
            "cannot write",
        ),
        (&["SELECT nextval('queries.s')"], &[], "read-only"),
        (&["SELECT 1; DROP TABLE queries.t"], &[], "multiple commands"),
        (&["SELECT 1 / (5000 - n) FROM generate_series(1, 9000) n"], &[], "division by zero"),
    ] {
        let error = ask(texts, values).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    let misfits = "SELECT * FROM (VALUES ('NaN'::numeric, date 'epoch', '{1}'::int[]), (1e-19, 'epoch', '{}'), (1e20, 'epoch', '{}'),
        (0, 'infinity', '{}'), (0, '-infinity', '{}'), (0, 'epoch', '{{1},{2}}'), (-1e-18, 'epoch', NULL)) v(a, b, c)";
    let (rows, errors) = ask(&[misfits], &[]).unwrap();
    assert_eq!(rows, ["-0.000000000000000001|1970-01-01|"]);
    assert_eq!(
        errors,
        (1..).zip(["a", "a", "a", "b", "b", "c"].map(String::from)).collect::<Vec<_>>()
    );

    let changing =
        TableSource::open(&query(&table, &["SELECT random()"], &[]), &Default::default()).unwrap();
    let is_whole = || changing.read(10).all(|batch| batch.is_ok());
    assert!(is_whole() && !is_whole());
}
