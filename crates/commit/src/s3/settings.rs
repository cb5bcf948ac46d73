//! The `AWS_` variables, and errors that repeat none of them.

use std::error::Error;
use std::io::{self, ErrorKind};

use object_store::RetryConfig;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, S3ConditionalPut};
use object_store::path::Error as KeyError;
use url::Url;

/// With the library's pauses between them, these outlast a fault of about ten seconds.
const RETRIES: usize = 8;

/// The variables that are set to something, by their names.
#[derive(PartialEq, Eq)]
pub(super) struct Variables(Vec<(String, String)>);

impl Variables {
    pub fn read() -> Self {
        let all = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let own = all.filter(|(name, value)| name.starts_with("AWS_") && !value.trim().is_empty());
        // Secrets that are mounted from files tend to end in a line feed.
        let mut own: Vec<_> = own.map(|(name, value)| (name, value.trim().to_owned())).collect();
        own.sort();
        Self(own)
    }

    fn is_on(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|(other, value)| other == name && ["true", "1"].contains(&&*value.to_lowercase()))
    }

    pub fn connect(&self, bucket: &str) -> io::Result<AmazonS3> {
        let mut given = Vec::new();
        for (name, value) in &self.0 {
            let Ok(key) = name.to_lowercase().parse::<Key>() else { continue };
            // The library panics over what cannot stand in a request.
            let is_sound = match key {
                Key::Endpoint | Key::S3Endpoint | Key::StsEndpoint | Key::MetadataEndpoint => {
                    let is_plain = |url: Url| {
                        ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@')
                    };
                    Url::parse(value).is_ok_and(is_plain)
                        && value.bytes().all(|byte| byte.is_ascii_graphic())
                }
                Key::Region | Key::DefaultRegion => {
                    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                }
                Key::AccessKeyId | Key::Token => value.bytes().all(|byte| byte.is_ascii_graphic()),
                _ => true,
            };
            if !is_sound {
                let hint = if name.contains("ENDPOINT") {
                    "; it is a URL such as https://host:9000"
                } else {
                    ""
                };
                return Err(io::Error::other(format!("the value of {name} cannot be used{hint}")));
            }
            given.push((key, value));
        }
        let has = |wanted: Key| given.iter().any(|(key, _)| *key == wanted);
        let has_keys = has(Key::AccessKeyId)
            || has(Key::SecretAccessKey)
            || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
            || has(Key::ContainerCredentialsRelativeUri)
            || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile))
            || self.is_on("AWS_SKIP_SIGNATURE");
        // The library would take the machine's own role in both cases.
        if !has_keys && self.0.iter().any(|(name, _)| name == "AWS_PROFILE") {
            return Err(io::Error::other(
                "AWS_PROFILE is not read; `aws configure export-credentials --format env` gives its keys as variables",
            ));
        } else if !has_keys && self.is_on("AWS_EC2_METADATA_DISABLED") {
            return Err(io::Error::other(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
            ));
        }
        let is_clear = given.iter().any(|(key, value)| {
            matches!(key, Key::Endpoint | Key::S3Endpoint) && value.starts_with("http:")
        });
        let builder = given
            .into_iter()
            .fold(AmazonS3Builder::new().with_allow_http(is_clear), |builder, (key, value)| {
                builder.with_config(key, value)
            });
        builder
            .with_bucket_name(bucket)
            .with_conditional_put(S3ConditionalPut::ETagMatch)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: RETRIES, ..RetryConfig::default() })
            .build()
            .map_err(|error| self.explain(&error))
    }

    /// The library's own text has the endpoint, and the server's may quote the keys.
    pub fn explain(&self, error: &object_store::Error) -> io::Error {
        use object_store::Error::{
            AlreadyExists, InvalidPath, NotFound, NotModified, PermissionDenied, Precondition,
            Unauthenticated,
        };
        let whole = error.to_string();
        let between = |start: &str, end: &str| Some(whole.split_once(start)?.1.split_once(end)?.0);
        let code = between("<Code>", "</Code>")
            .filter(|code| code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let (kind, cause) = match (error, code) {
            (_, Some("NoSuchBucket")) => (ErrorKind::Other, "there is no such bucket".into()),
            (
                InvalidPath {
                    source: KeyError::EmptySegment { path } | KeyError::BadSegment { path, .. },
                },
                _,
            ) => (
                ErrorKind::Other,
                format!(
                    "the key {path:?} has a control character, or a part that is empty, `.` or `..`, so its folder cannot be listed; rename that object"
                ),
            ),
            (NotFound { .. }, _) => (ErrorKind::NotFound, "there is no such object".into()),
            (AlreadyExists { .. } | Precondition { .. } | NotModified { .. }, _) => {
                (ErrorKind::AlreadyExists, "it changed during the run".into())
            }
            (PermissionDenied { .. } | Unauthenticated { .. }, _)
            | (_, Some("AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch")) => (
                ErrorKind::PermissionDenied,
                format!(
                    "the store refuses it ({}); check the keys, their rights and AWS_REGION",
                    code.unwrap_or("Forbidden")
                ),
            ),
            _ if whole.contains("redirect without LOCATION")
                || code == Some("AuthorizationHeaderMalformed") =>
            {
                (
                    ErrorKind::PermissionDenied,
                    "the bucket is in another region; set AWS_REGION".into(),
                )
            }
            (_, Some("NotImplemented")) => {
                (ErrorKind::Unsupported, "the store answers NotImplemented".into())
            }
            (_, Some(code)) => (ErrorKind::Other, format!("the store answers {code}")),
            _ if let Some(status) = between("status code: ", ":") => {
                (ErrorKind::Other, format!("the store answers {}", self.hide(status)))
            }
            _ => {
                let root =
                    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
                        .last();
                let cause = self.hide(&root.map(ToString::to_string).unwrap_or_default());
                let asked = if whole.contains("/latest/api/token") {
                    "there are no keys, and the machine gives no role"
                } else {
                    "the store cannot be used"
                };
                (ErrorKind::Other, format!("{asked} ({cause}); check the AWS_ variables"))
            }
        };
        io::Error::new(kind, cause)
    }

    fn hide(&self, text: &str) -> String {
        let is_private = |name: &str| {
            ["KEY", "TOKEN", "ENDPOINT", "PROXY", "URI"].iter().any(|word| name.contains(word))
        };
        self.0.iter().filter(|(name, _)| is_private(name)).fold(
            text.into(),
            |text, (name, value)| {
                let host = Url::parse(value).ok().and_then(|url| url.host_str().map(String::from));
                [value]
                    .into_iter()
                    .chain(&host)
                    .fold(text, |text, private| text.replace(private, &format!("${name}")))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(all: &[(&str, &str)]) -> Variables {
        Variables(all.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn no_message_has_a_key_or_an_endpoint() {
        let set = variables(&[
            ("AWS_ENDPOINT_URL", "https://hunter2.invalid:9000"),
            ("AWS_SESSION_TOKEN", "hunter2-token"),
        ]);
        for text in [
            "GET https://hunter2.invalid:9000/a: <Code>SignatureDoesNotMatch</Code><AWSAccessKeyId>hunter2</AWSAccessKeyId>",
            "GET https://hunter2.invalid:9000/a - status code: 502 Bad Gateway: hunter2",
            "the certificate is not for hunter2.invalid, and hunter2-token is odd",
        ] {
            let error =
                set.explain(&object_store::Error::Generic { store: "S3", source: text.into() });
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn what_cannot_work_is_refused_by_name() {
        for (name, value, expected) in [
            ("AWS_EC2_METADATA_DISABLED", "TRUE", "no credentials"),
            ("AWS_PROFILE", "hunter2", "AWS_PROFILE"),
            ("AWS_ENDPOINT_URL", "hunter2:9000", "AWS_ENDPOINT_URL"),
            ("AWS_ENDPOINT_URL", "http://me:hunter2@localhost", "AWS_ENDPOINT_URL"),
            ("AWS_ACCESS_KEY_ID", "hunter2\nmore", "AWS_ACCESS_KEY_ID"),
        ] {
            let error = variables(&[(name, value)]).connect("shop").unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
