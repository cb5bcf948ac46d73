//! The settings of a connection as libpq finds them: in the address, the environment and the home folder.

use std::path::{Path, PathBuf};

use postgres::Config;

use crate::PostgresUrl;
use crate::error::{LoadError, Result};

/// Those that the client library reads, each with its variable unless the address has taken that in.
const PLAIN: [(&str, &str); 13] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", ""),
    ("host", ""),
    ("hostaddr", ""),
    ("keepalives_idle", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", ""),
    ("port", ""),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// The variables that would choose another server or ask for more safety, each with the values that do not.
const UNSUPPORTED: [(&str, &[&str]); 10] = [
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGREQUIRESSL", &["0"]),
    ("PGSERVICE", &[]),
    ("PGSSLCERTMODE", &["allow"]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLMAXPROTOCOLVERSION", &["TLSv1.3"]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

fn variable(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| std::env::var(name).ok())?.filter(|value| !value.is_empty())
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

/// A file of the home folder, if it is there.
pub(super) fn at_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name)).filter(|path| path.exists())
}

impl PostgresUrl {
    pub(super) fn setting(&self, name: &str, or_variable: &str) -> Option<String> {
        self.get(name).map(|text| decoded(&text)).or_else(|| variable(or_variable))
    }

    /// All but what concerns TLS.
    pub(super) fn config(&self) -> Result<Config> {
        let is_asked = |(name, harmless): &&(&str, &[&str])| {
            variable(name).is_some_and(|variable| !harmless.contains(&&*variable))
        };
        if let Some((name, _)) = UNSUPPORTED.iter().find(is_asked) {
            return Err(LoadError::Mismatch(format!(
                "{name} is set, which siftload does not support; unset it"
            )));
        }
        let pairs = PLAIN.iter().filter_map(|(name, variable)| {
            let value = self.setting(name, variable)?.replace('\\', r"\\").replace('\'', r"\'");
            Some(format!("{name}='{value}' "))
        });
        let mut config: Config = pairs.collect::<String>().parse()?;
        if config.get_hosts().is_empty() {
            // TLS needs a name for each server.
            for address in config.get_hostaddrs().to_vec() {
                config.host(&address.to_string());
            }
        }
        if config.get_hosts().is_empty() {
            config.host(
                ["/var/run/postgresql", "/tmp"]
                    .into_iter()
                    .find(|text| Path::new(text).exists())
                    .unwrap_or("localhost"),
            );
        }
        if let Some(zone) = variable("PGTZ") {
            let options = format!(
                "{} -c TimeZone={}",
                config.get_options().unwrap_or_default(),
                zone.replace(' ', r"\ ")
            );
            config.options(&options);
        }
        if config.get_application_name().is_none() {
            config.application_name("siftload");
        }
        let given = self.password.as_deref().map(decoded).or_else(|| variable("PGPASSWORD"));
        if let Some(password) = given.or_else(|| self.saved_password(&config)) {
            config.password(password);
        }
        Ok(config)
    }

    /// The one in the password file, if all hosts have the same.
    fn saved_password(&self, config: &Config) -> Option<String> {
        let path = self
            .setting("passfile", "PGPASSFILE")
            .map(PathBuf::from)
            .or_else(|| at_home(".pgpass"))?;
        #[cfg(unix)]
        (std::os::unix::fs::PermissionsExt::mode(&path.metadata().ok()?.permissions()) & 0o077
            == 0)
            .then_some(())?;
        let text = std::fs::read_to_string(path).ok()?;
        let user = config
            .get_user()
            .map(String::from)
            .or_else(|| variable("USER").or_else(|| variable("LOGNAME")))?;
        let hosts = self.setting("host", "").or_else(|| self.setting("hostaddr", ""));
        let ports = config.get_ports();
        let mut found =
            hosts.as_deref().unwrap_or("localhost").split(',').enumerate().map(|(place, host)| {
                let port = ports.get(place).or(ports.first()).unwrap_or(&5432).to_string();
                password_in(&text, [host, &port, config.get_dbname().unwrap_or(&user), &user])
            });
        let first = found.next()?;
        first.clone().filter(|_| found.all(|other| other == first))
    }
}

/// The password on the first line that has this host, port, database and user.
fn password_in(text: &str, wanted: [&str; 4]) -> Option<String> {
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        // Each with whether it has an escape, which makes a star a plain one.
        let (mut fields, mut letters) = (vec![(String::new(), false)], line.chars());
        while let Some(letter) = letters.next() {
            let (field, is_escaped) = fields.last_mut()?;
            match letter {
                '\\' => {
                    field.push(letters.next().unwrap_or('\\'));
                    *is_escaped = true;
                }
                ':' => fields.push(Default::default()),
                _ => field.push(letter),
            }
        }
        let fits = |((cell, is_escaped), wanted): (&(String, bool), &str)| {
            cell == wanted || (cell == "*" && !is_escaped)
        };
        fields
            .get(4)
            .filter(|_| fields.iter().zip(wanted).all(fits))
            .map(|(password, _)| password.clone())
    })
}

#[test]
fn the_first_line_that_fits_gives_the_password() {
    let text =
        "# a:1:shop:etl:no\na:1:shop\n\\*:*:*:*:star\na:*:shop:etl:p\\:w\\\\:more\n*:2:*:*:other\n";
    assert_eq!(password_in(text, ["a", "1", "shop", "etl"]).as_deref(), Some(r"p:w\"));
    assert_eq!(password_in(text, ["b", "2", "shop", "etl"]).as_deref(), Some("other"));
    assert_eq!(password_in(text, ["b", "1", "shop", "etl"]), None);
}
