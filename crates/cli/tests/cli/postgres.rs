//! An address means what it means to psql, with the same variables and files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::siftload;

#[test]
#[ignore = "needs PostgreSQL"]
fn the_environment_and_the_home_folder_complete_an_address() {
    let variable = |name| std::env::var(name).unwrap();
    let (server, folder) = (variable("SIFTLOAD_TEST_POSTGRES"), tempfile::tempdir().unwrap());
    let (home, port) = (folder.path(), server.rsplit([':', '/']).nth(1).unwrap());
    let show = |table: &str, more: &[(&str, &str)]| {
        let place = [
            ("PGHOST", "localhost"),
            ("PGPORT", port),
            ("PGUSER", "siftload"),
            ("PGDATABASE", "postgres"),
        ];
        let mut command = siftload(home);
        command.env_remove("PGPASSWORD").env("HOME", home).envs(place).envs(more.iter().copied());
        let output = command
            .args(["show", &format!("postgres://#{table}"), "--format=csv"])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let save = |name: &str, text: &str, mode| {
        fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
        fs::write(home.join(name), text).unwrap();
        fs::set_permissions(home.join(name), Permissions::from_mode(mode)).unwrap();
    };
    let (table, line) = (
        "information_schema.information_schema_catalog_name",
        format!("localhost:{port}:*:siftload:{}", variable("PGPASSWORD")),
    );
    let is_reached = |more: &[(&str, &str)]| show(table, more) == "catalog_name\npostgres\n";

    save(".pgpass", &line, 0o644);
    assert!(show(table, &[]).contains("password missing"));
    save("other", &line, 0o600);
    assert!(is_reached(&[("PGPASSFILE", "other")]));
    save(".pgpass", &line, 0o600);
    assert!(is_reached(&[]));

    let bare = "information_schema_catalog_name";
    assert!(show(bare, &[]).contains("there is no table"));
    assert!(
        show(bare, &[("PGOPTIONS", "-c search_path=information_schema")])
            .contains("catalog_name\n")
    );
    assert!(show(table, &[("PGSERVICE", "shop")]).contains("does not support"));
    assert!(show(table, &[("PGSSLCERT", "other")]).contains("cannot read sslkey"));

    assert!(!is_reached(&[("PGSSLMODE", "verify-full")]));
    save(
        ".postgresql/root.crt",
        &fs::read_to_string(variable("SIFTLOAD_TEST_CERTIFICATE")).unwrap(),
        0o644,
    );
    assert!(is_reached(&[("PGSSLMODE", "verify-full")]));
    save(".postgresql/root.crt", "", 0o644);
    assert!(show(table, &[("PGSSLMODE", "require")]).contains("certificate"));
}
