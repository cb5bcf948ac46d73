//! `LIKE` and regular expressions. Matching takes time in proportion to the text, whatever the pattern.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::kernels::comparison::{ilike, like};
use arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use arrow::datatypes::Int64Type;
use regex::{Regex, RegexBuilder};

use super::{Call, Compiled, Function};
use crate::expression::Expr;
use crate::rows::MAX_TEXT_BYTES;

pub(super) const FUNCTIONS: &[Function] = &[
    (&["like", "ilike"], is_like),
    (&["regexp_matches", "regexp_like", "regexp_full_match", "~"], matches),
    (&["regexp_extract", "regexp_extract_all"], extract),
    (&["regexp_replace"], replace),
    (&["regexp_split_to_array"], split),
];

fn is_like(call: Call) -> Compiled {
    let mut call = call.takes(&[Utf8, Utf8, Utf8], 1)?;
    let (escape, kernel) = (
        call.literal(2, "escape")?.and_then(|escape| escape.chars().next()),
        if call.name == "like" { like } else { ilike },
    );
    // In Arrow's patterns a backslash always escapes; in SQL's it is plain unless ESCAPE names it.
    let pattern = Expr::strict(Utf8, call.args.split_off(1), move |args, rows| {
        let pattern = args[0].texts();
        rows.text(|row, out| {
            let mut chars = pattern(row)?.chars();
            while let Some(c) = chars.next() {
                let (escaped, c) =
                    if Some(c) == escape { (true, chars.next().unwrap_or(c)) } else { (false, c) };
                out.extend(
                    (c == '\\' || (escaped && "%_".contains(c)))
                        .then_some('\\')
                        .into_iter()
                        .chain([c]),
                );
            }
            Some(Ok(()))
        })
    });
    call.args.push(pattern);
    call.gives(Boolean, move |args, _| Ok(Arc::new(kernel(&args[0], &args[1])?)))
}

impl Call {
    /// Takes out the pattern, which is the second argument.
    fn regex(&mut self, flags: &str, whole: bool) -> Result<Regex, String> {
        let pattern = self.literal(1, "pattern")?.unwrap_or_default();
        if let Some(flag) = flags.chars().find(|&flag| !"gims".contains(flag)) {
            return Err(format!("the flags are g, i, m and s, not {flag}"));
        }
        let build = |pattern: &str| {
            let mut builder = RegexBuilder::new(pattern);
            builder
                .size_limit(siftload_core::MAX_PATTERN_BYTES)
                .case_insensitive(flags.contains('i'))
                .multi_line(flags.contains('m'))
                .dot_matches_new_line(flags.contains('s'));
            builder.build().map_err(|error| {
                format!(
                    "the pattern is wrong: {}",
                    error
                        .to_string()
                        .lines()
                        .last()
                        .unwrap_or_default()
                        .trim_start_matches("error: ")
                )
            })
        };
        build(&pattern)
            .and_then(|regex| if whole { build(&format!(r"\A(?:{pattern})\z")) } else { Ok(regex) })
    }
}

fn matches(call: Call) -> Compiled {
    let mut call = call.takes(&[Utf8, Utf8, Utf8], 1)?;
    let flags = call.literal(2, "flags")?.unwrap_or_default();
    let regex = call.regex(&flags, call.name == "regexp_full_match")?;
    call.gives(Boolean, move |args, rows| {
        // A clone has scratch space of its own, so that threads do not contend for it.
        let (text, regex) = (args[0].texts(), regex.clone());
        rows.boolean(|row| Some(Ok(regex.is_match(text(row)?))))
    })
}

fn extract(call: Call) -> Compiled {
    let mut call = call.takes(&[Utf8, Utf8, Int64], 1)?;
    let regex = call.regex("", false)?;
    let group = match call.args.split_off(1).first() {
        Some(group) => group.as_constant().and_then(|group| {
            usize::try_from(group.as_primitive::<Int64Type>().iter().next()??).ok()
        }),
        None => Some(0),
    };
    let group = group.filter(|&group| group < regex.captures_len()).ok_or_else(|| {
        format!("the group must be a number from 0 to {}", regex.captures_len() - 1)
    })?;
    if call.name == "regexp_extract_all" {
        return call.gives(DataType::new_list(Utf8, true), move |args, rows| {
            let (text, regex) = (args[0].texts(), regex.clone());
            rows.text_list(|row, out| {
                text(row)
                    .map(|text| {
                        out.extend(
                            regex
                                .captures_iter(text)
                                .filter_map(|found| Some(found.get(group)?.as_str())),
                        )
                    })
                    .map(Ok)
            })
        });
    }
    call.gives(Utf8, move |args, rows| {
        let (text, regex) = (args[0].texts(), regex.clone());
        let mut groups = regex.capture_locations();
        rows.text(|row, out| {
            let text = text(row)?;
            let (start, end) = regex.captures_read(&mut groups, text).and(groups.get(group))?;
            out.push_str(&text[start..end]);
            Some(Ok(()))
        })
    })
}

/// Replaces the first match, or all with the flag `g`. `\1` in the replacement is a group.
fn replace(call: Call) -> Compiled {
    let mut call = call.takes(&[Utf8, Utf8, Utf8, Utf8], 1)?;
    let flags = call.literal(3, "flags")?.unwrap_or_default();
    let (regex, limit) =
        (call.regex(&flags, false)?, if flags.contains('g') { usize::MAX } else { 1 });
    call.gives(Utf8, move |args, rows| {
        let (text, replacement, regex) = (args[0].texts(), args[1].texts(), regex.clone());
        rows.text(|row, out| {
            let (text, replacement, start, mut copied) =
                (text(row)?, replacement(row)?, out.len(), 0);
            for found in regex.captures_iter(text).take(limit) {
                out.push_str(&text[copied..found.get_match().start()]);
                copied = found.get_match().end();
                let mut chars = replacement.chars().peekable();
                while let Some(c) = chars.next().filter(|_| out.len() - start <= MAX_TEXT_BYTES) {
                    match chars
                        .next_if(|&next| c == '\\' && (next.is_ascii_digit() || next == '\\'))
                        .and_then(|next| next.to_digit(10))
                    {
                        Some(group) => {
                            out.push_str(found.get(group as usize).map_or("", |part| part.as_str()))
                        }
                        None => out.push(c),
                    }
                }
            }
            out.push_str(&text[copied..]);
            Some(Ok(()))
        })
    })
}

fn split(call: Call) -> Compiled {
    let mut call = call.takes(&[Utf8, Utf8], 0)?;
    let regex = call.regex("", false)?;
    call.gives(DataType::new_list(Utf8, true), move |args, rows| {
        let (text, regex) = (args[0].texts(), regex.clone());
        rows.text_list(|row, out| text(row).map(|text| out.extend(regex.split(text))).map(Ok))
    })
}
