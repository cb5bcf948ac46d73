//! Where a table is.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use siftload_commit::place;
use siftload_core::{names, pipe};

/// Where a table is. It displays, and serialises, without a password.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Address {
    /// A table that is one Parquet file.
    Parquet(PathBuf),
    /// A CSV or JSON Lines file.
    Lines(PathBuf, LineFormat),
    /// A sheet of an xlsx workbook, by its name.
    Sheet(PathBuf, String),
    /// The folder of a Delta Lake table.
    Delta(PathBuf),
    /// A table of a database, by its name.
    Table(Database, String),
    /// A named pipe or, with the path `-`, standard output. It gets its rows after the commit.
    Pipe(PathBuf, PipeFormat),
    /// One of a session's [`targets`](crate::SessionOptions::targets), by its name.
    Custom(String),
}

/// How a row is written as a line of text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineFormat {
    /// With commas, under a header.
    Csv,
    /// As a JSON object.
    Json,
}

/// How rows are written to a pipe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PipeFormat {
    /// As CSV or JSON Lines.
    Lines(LineFormat),
    /// As one Parquet file.
    Parquet,
    /// As an Arrow IPC stream.
    Arrow,
}

/// Where a database is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Database {
    /// A SQLite database in this file.
    Sqlite(PathBuf),
    /// A PostgreSQL server, with the database on it.
    Postgres(PostgresUrl),
}

/// A URL in libpq's form, taken apart. Its parts are still percent-encoded.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostgresUrl {
    /// The server as `user@host:port/database`, for messages.
    pub(crate) place: String,
    pub(crate) parameters: Vec<(String, String)>,
    #[serde(skip)]
    pub(crate) password: Option<String>,
}

const PARAMETERS: [&str; 16] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives_idle",
    "options",
    "passfile",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "target_session_attrs",
    "user",
];

const PLACE_VARIABLES: [(&str, &str); 5] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
];

impl Address {
    /// Reads an address whose relative paths start in `folder`.
    ///
    /// # Errors
    ///
    /// Says what is wrong with it, and never repeats the text, which may hold a password.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        let table = |name: &str| match name.trim() {
            name if name.is_empty() || name.contains(['@', '\0']) => {
                Err("a database needs the name of a table at its end, as in #products".to_owned())
            }
            name => Ok(name.to_owned()),
        };
        let (before, name) = text.rsplit_once('#').unwrap_or((text, ""));
        if let Some((scheme, url)) = before.split_once("://")
            && ["postgres", "postgresql"].contains(&scheme.trim().to_lowercase().as_str())
        {
            let name = table(name)?;
            return Ok(Self::Table(Database::Postgres(PostgresUrl::parse(url)?), name));
        }
        // As in `user:password@host/database#table`, of which no folder must be made.
        let has_login = text.split_once(':').is_some_and(|(user, rest)| {
            user.len() > 1 && !user.contains('/') && rest.contains('@')
        });
        let lowered = text.to_lowercase();
        if place::is_remote(text) {
            place::check(text)?;
        } else if has_login
            || ["://", "password=", "postgres:", "postgresql:"]
                .iter()
                .any(|sign| lowered.contains(sign))
        {
            return Err(
                "the kinds of URL are postgres://user@host/database#table and s3://bucket/table"
                    .into(),
            );
        }
        let extension = |text: &str| {
            Path::new(text).extension().map(|end| end.to_string_lossy().to_lowercase())
        };
        if matches!(extension(before).as_deref(), Some("sqlite" | "sqlite3" | "db" | "db3")) {
            let file = Some(place::join(folder, before)).filter(|file| !place::is_remote(file));
            let file = file.ok_or("a SQLite database cannot be in a bucket; use a Delta table")?;
            return Ok(Self::Table(Database::Sqlite(file), table(name)?));
        }
        let mut books = text
            .match_indices('#')
            .map(|(at, _)| (&text[..at], text[at + 1..].trim()))
            .chain([(text, "Sheet1")]);
        if let Some((book, sheet)) =
            books.find(|(book, _)| extension(book).as_deref() == Some("xlsx"))
        {
            let is_fit = (1..=31).contains(&sheet.encode_utf16().count())
                && !sheet.contains(|c: char| c.is_control() || r"[]:*?/\".contains(c))
                && sheet.trim_matches('\'') == sheet;
            return is_fit.then(|| Self::Sheet(place::join(folder, book), sheet.into())).ok_or(
                r"the name of a sheet has 1 to 31 characters, and none of [ ] : * ? / \".into(),
            );
        }
        let path = place::join(folder, text);
        match extension(text).as_deref() {
            _ if text.ends_with('/') => Ok(Self::Delta(path)),
            None => Ok(Self::Delta(path)),
            Some("parquet") => Ok(Self::Parquet(path)),
            Some("csv") => Ok(Self::Lines(path, LineFormat::Csv)),
            Some("jsonl" | "ndjson") => Ok(Self::Lines(path, LineFormat::Json)),
            Some(_) => Err("a table is a .parquet, .csv or .jsonl file, FILE.xlsx#sheet, a folder with no extension or with a / at its end, FILE.sqlite#table, or postgres://user@host/database#table".into()),
        }
    }

    /// Whether the two name the same table, though perhaps in another letter case or with another password.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Table(database, name), Self::Table(theirs, other)) => {
                database.is(theirs) && names::same(name, other)
            }
            _ => self == other,
        }
    }

    /// How its rows are written, if they are lines of text.
    pub fn line_format(&self) -> Option<LineFormat> {
        match *self {
            Self::Lines(_, format) | Self::Pipe(_, PipeFormat::Lines(format)) => Some(format),
            _ => None,
        }
    }

    /// The file or folder that holds it, unless that is on a server.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Parquet(path)
            | Self::Lines(path, _)
            | Self::Sheet(path, _)
            | Self::Delta(path)
            | Self::Pipe(path, _)
            | Self::Table(Database::Sqlite(path), _) => Some(path),
            Self::Table(Database::Postgres(_), _) | Self::Custom(_) => None,
        }
    }
}

impl PostgresUrl {
    /// A password that a parameter was put into is not encoded, so it may hold any sign.
    fn parse(url: &str) -> Result<Self, String> {
        let mut url = url.to_owned();
        let start = ["?password=", "&password="].iter().find_map(|sign| url.find(sign));
        let mut password = start.map(|start| {
            let end = url[start + 1..].find('&').map_or(url.len(), |length| start + length + 2);
            let parameter: String = url.drain(start + 1..end).collect();
            parameter["password=".len()..].trim_end_matches('&').to_owned()
        });
        let query = PARAMETERS.iter().filter_map(|name| url.find(&format!("?{name}="))).min();
        if let Some(at) = url[..query.unwrap_or(url.len())].rfind('@')
            && let Some(colon) = url[..at].find(':')
        {
            password = Some(url.drain(colon..at).skip(1).collect());
        }
        let (place, query) = url.split_once('?').unwrap_or((&url, ""));
        let parameter = |pair: &str| {
            let known = pair.split_once('=').filter(|(name, _)| PARAMETERS.contains(name));
            known.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or_else(|| {
                format!("the parameters of a URL are password, {}", PARAMETERS.join(", "))
            })
        };
        let parameters = query.split('&').filter(|pair| !pair.is_empty()).map(parameter);
        let mut url = Self {
            place: place.into(),
            parameters: parameters.collect::<Result<_, _>>()?,
            password,
        };
        // These say which tables are meant, so whoever finishes a killed run must use the same.
        for (name, variable) in PLACE_VARIABLES {
            let value = std::env::var(variable)
                .ok()
                .filter(|var| !var.is_empty() && url.get(name).is_none());
            url.parameters.extend(value.map(|value| (name.into(), value.replace('%', "%25"))));
        }
        Ok(url)
    }

    /// What it says of one of libpq's parameters, still percent-encoded.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let (login, database) = self.place.split_once('/').unwrap_or((&self.place, ""));
        let (user, servers) = login.rsplit_once('@').unwrap_or(("", login));
        let servers = servers.split(',').map(|part| match part.rsplit_once(':') {
            Some((host, port)) if !part.ends_with(']') => (host.trim_matches(['[', ']']), port),
            _ => (part.trim_matches(['[', ']']), ""),
        });
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.unzip();
        let of_place = match name {
            "user" => user.into(),
            "dbname" => database.into(),
            "host" => hosts.join(","),
            "port" => ports.join(","),
            _ => String::new(),
        };
        let given =
            self.parameters.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
        given.or(Some(of_place)).filter(|value| !value.trim_matches(',').is_empty())
    }
}

impl Database {
    /// Whether the two differ in their passwords at most.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Postgres(a), Self::Postgres(b)) => {
                (&a.place, &a.parameters) == (&b.place, &b.parameters)
            }
            (Self::Sqlite(a), Self::Sqlite(b)) => {
                siftload_commit::resolve(a).ok() == siftload_commit::resolve(b).ok()
            }
            _ => false,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipe(path, _) if pipe::is_standard(path) => f.write_str("standard output"),
            Self::Parquet(path)
            | Self::Lines(path, _)
            | Self::Delta(path)
            | Self::Pipe(path, _) => path.display().fmt(f),
            Self::Sheet(path, name) => write!(f, "{}#{name}", path.display()),
            Self::Table(database, name) => write!(f, "{database}#{name}"),
            Self::Custom(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(url) => write!(f, "{url:?}"),
        }
    }
}

impl fmt::Debug for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres://{}", self.place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_and_never_shown() {
        for (url, password) in [
            ("postgres://ann:hunter2@db:5433/shop#t", Some("hunter2")),
            ("postgresql://ann:h@u/n?t#e:r2@db/shop?sslmode=require#s.t", Some("h@u/n?t#e:r2")),
            ("postgres://db:5433/shop?password=hunter@2&sslmode=require#t", Some("hunter@2")),
            ("postgres://db/shop?sslmode=require&password=hunter2#t", Some("hunter2")),
            ("postgres://ann:hunter2@db:5433/shop?user=ann@corp#t", Some("hunter2")),
            ("postgres://ann:hun#ter2@db/shop", None),
            ("postgres://db/shop?password=a&hunter2#t", None),
            ("postgress://ann:hunter2@db/shop#t", None),
            ("host=db password=hunter2", None),
            ("host=db PASSWORD=hunter2", None),
            ("ann:hunter2@db/shop#t", None),
            ("ann:hun/ter2@db", None),
        ] {
            let parsed = Address::parse(url, Path::new(""));
            let shown = match &parsed {
                Ok(address) => format!("{address} {address:?} {}", serde_json::json!(address)),
                Err(reason) => reason.clone(),
            };
            assert!(!shown.contains("r2") && !shown.contains("hun"), "{shown}");
            let found = match parsed {
                Ok(Address::Table(Database::Postgres(url), _)) => url.password,
                _ => None,
            };
            assert_eq!(found.as_deref(), password, "{url}");
        }
    }
}
