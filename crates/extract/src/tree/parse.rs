//! The syntax of paths: the parts of XPath and JSONPath that pick nodes.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use siftload_core::Quoted;

use super::Syntax;
use super::path::{Literal, Path, PathFilter, PathStep, Select};

/// A stream keeps a bit for each step, and a filter may become a step of its own.
const MAX_STEPS: usize = 30;
const MAX_NESTING: usize = 8;

const COMPARISONS: [(&str, &[Ordering]); 7] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("=", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

struct PathScanner<'a> {
    rest: &'a str,
    syntax: Syntax,
    nesting: usize,
}

impl Path {
    pub fn parse(text: &str, syntax: Syntax) -> Result<Self, String> {
        let named = match (syntax, text.trim()) {
            (Syntax::Xml, "name()" | "local-name()") => Some("."),
            (Syntax::Xml, text) => {
                text.strip_suffix("/name()").or(text.strip_suffix("/local-name()"))
            }
            (Syntax::Json, text) => text.strip_suffix('~'),
        };
        let mut scanner = PathScanner { rest: named.unwrap_or(text.trim()), syntax, nesting: 0 };
        scanner.path().filter(|_| scanner.rest.is_empty()).map(|path| Self { gives_name: named.is_some(), ..path }).ok_or_else(|| {
            let place = if scanner.rest.is_empty() { "its end".into() } else { Quoted(scanner.rest).to_string() };
            let known = match syntax {
                Syntax::Xml => "an XPath here is made of names, /, //, .., *, @name, text(), name(), [1], [last()] and [path='text']",
                Syntax::Json => "a JSONPath here is made of $, .name, ['name'], ..name, .*, [*], [0], [?(@.name=='text')], ^ and ~",
            };
            format!("the path cannot be read at {place}; {known}")
        })
    }
}

impl<'a> PathScanner<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, is_part: impl Fn(char) -> bool) -> Option<&'a str> {
        let rest = self.rest.trim_start();
        let (word, rest) = rest.split_at(rest.find(|c| !is_part(c)).unwrap_or(rest.len()));
        (!word.is_empty()).then(|| {
            self.rest = rest;
            word
        })
    }

    fn quoted(&mut self) -> Option<String> {
        let rest = self.rest.trim_start();
        let quote = rest.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
        let (text, rest) = rest[1..].split_once(quote)?;
        self.rest = rest;
        Some(text.into())
    }

    fn path(&mut self) -> Option<Path> {
        self.nesting += 1;
        let path = match self.syntax {
            _ if self.nesting > MAX_NESTING => None,
            Syntax::Xml => self.xpath(),
            Syntax::Json => self.json_path(),
        };
        self.nesting -= 1;
        path.filter(|path| path.steps.len() <= MAX_STEPS)
    }

    fn xpath(&mut self) -> Option<Path> {
        let mut path =
            Path { is_absolute: self.rest.trim_start().starts_with('/'), ..Path::default() };
        if self.rest == "/" {
            return self.eat("/").then_some(path);
        }
        loop {
            if self.eat("//") {
                path.steps.push(Select::Below.into());
            } else if !self.eat("/") && !path.steps.is_empty() {
                return Some(path);
            }
            let select = match () {
                () if self.eat("..") => Select::Parent,
                () if self.eat(".") => Select::Itself,
                () if self.eat("text()") => Select::Text,
                () if self.eat("@*") => Select::Attribute(None),
                () if self.eat("@") => Select::Attribute(Some(self.xml_name()?)),
                () if self.eat("*:") => Select::Named(self.xml_name()?),
                () if self.eat("*") => Select::Any,
                () => Select::Named(self.xml_name()?),
            };
            let step = path.steps.push_mut(select.into());
            while self.eat("[") {
                step.filters.push(match self.take(|c| c.is_ascii_digit()) {
                    Some(number) => {
                        PathFilter::Nth(number.parse::<u32>().ok()?.checked_sub(1)?.into())
                    }
                    None if self.eat("last()") => PathFilter::Nth(-1),
                    None => self.test()?,
                });
                while self.eat("and ") {
                    step.filters.push(self.test()?);
                }
                self.eat("]").then_some(())?;
            }
        }
    }

    fn xml_name(&mut self) -> Option<String> {
        self.take(|c| c.is_alphanumeric() || "_-.:".contains(c))
            .filter(|name| !name.contains("::"))
            .map(Into::into)
    }

    fn json_path(&mut self) -> Option<Path> {
        let is_root = |mark: char| {
            self.rest
                .trim_start()
                .strip_prefix(mark)
                .is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        };
        let (is_absolute, is_current) = (is_root('$'), is_root('@'));
        let mut may_be_bare = !((is_absolute && self.eat("$")) || (is_current && self.eat("@")));
        let mut steps: Vec<PathStep> = Vec::new();
        loop {
            if self.eat("..") {
                steps.push(Select::Below.into());
                may_be_bare = true;
            }
            let is_inner = self.nesting > 1;
            let may_be_named = self.eat(".") | std::mem::take(&mut may_be_bare);
            let step = match () {
                () if self.eat("^") => Select::Parent.into(),
                () if self.eat("[") => self.bracket().filter(|_| self.eat("]"))?,
                () if may_be_named && self.eat("*") => Select::Any.into(),
                () if may_be_named
                    && let Some(name) = self.take(|c| {
                        !(".[]^/(".contains(c) || (is_inner && " )=!<>&|".contains(c)))
                    }) =>
                {
                    Select::Named(name.into()).into()
                }
                () => {
                    let is_whole = steps.last().is_none_or(|last| last.select != Select::Below);
                    return is_whole.then_some(Path { is_absolute, steps, ..Path::default() });
                }
            };
            steps.push(step);
        }
    }

    fn bracket(&mut self) -> Option<PathStep> {
        if self.eat("*") {
            return Some(Select::Items.into());
        } else if let Some(name) = self.quoted() {
            return Some(Select::Named(name).into());
        } else if !self.eat("?") {
            let index = self.take(|c| c.is_ascii_digit() || c == '-')?.parse().ok()?;
            return Some(PathStep {
                select: Select::Unwrap,
                filters: vec![PathFilter::Nth(index)],
            });
        }
        let (has_parentheses, mut filters) = (self.eat("("), vec![self.test()?]);
        while self.eat("&&") {
            filters.push(self.test()?);
        }
        (!has_parentheses || self.eat(")")).then_some(PathStep { select: Select::Items, filters })
    }

    fn test(&mut self) -> Option<PathFilter> {
        let path = self.path()?;
        let Some((_, outcomes)) = COMPARISONS.iter().find(|(sign, _)| self.eat(sign)) else {
            return Some(PathFilter::Has(path, None));
        };
        let literal = match self.quoted() {
            Some(text) => Literal::Text(text),
            None => match self.take(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))? {
                "null" => Literal::Text(String::new()),
                word @ ("true" | "false") => Literal::Text(word.into()),
                number => Literal::Number(number.parse().ok()?),
            },
        };
        Some(PathFilter::Has(path, Some((outcomes, literal))))
    }
}
