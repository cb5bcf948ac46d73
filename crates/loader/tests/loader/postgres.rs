//! Tables on a real server. `.ci/run` starts one with TLS, whose certificate it names in
//! `SIFTLOAD_TEST_CERTIFICATE`.

use std::io::{Read, Write};
use std::path::Path;

use siftload_loader::{LoadError, LoadOptions, Mode};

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
