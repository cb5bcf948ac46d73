//! Text. Places and lengths count characters, from 1.

use arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};

use super::{Call, Compiled, Function, list};
use crate::rows::{MAX_TEXT_BYTES, TOO_LONG};

pub(super) const FUNCTIONS: &[Function] =
    &[
        (&["||", "concat", "concat_ws"], concat),
        (&["upper"], |call| {
            rewrite(call, |text, out| {
                change_case(text, out, str::make_ascii_uppercase, str::to_uppercase)
            })
        }),
        (&["lower"], |call| {
            rewrite(call, |text, out| {
                change_case(text, out, str::make_ascii_lowercase, str::to_lowercase)
            })
        }),
        (&["initcap"], |call| rewrite(call, initcap)),
        (&["reverse"], |call| rewrite(call, |text, out| out.extend(text.chars().rev()))),
        (&["trim", "ltrim", "rtrim"], trim),
        (&["length", "len", "char_length"], length),
        (&["substr"], substr),
        (&["left"], |call| part(call, |text, count| &text[..boundary(text, count)])),
        (&["right"], |call| {
            part(call, |text, count| {
                if count == 0 { "" } else { &text[boundary(text, count.saturating_neg())..] }
            })
        }),
        (&["lpad", "rpad"], pad),
        (&["replace"], replace),
        (&["translate"], translate),
        (&["strpos", "instr"], strpos),
        (&["starts_with"], |call| test(call, |text, part| text.starts_with(part))),
        (&["ends_with"], |call| test(call, |text, part| text.ends_with(part))),
        (&["contains"], |call| {
            if is_list(&call) {
                list::contains(call)
            } else {
                test(call, |text, part| text.contains(part))
            }
        }),
        (&["split_part"], split_part),
        (&["string_split", "split"], string_split),
    ];

fn is_list(call: &Call) -> bool {
    call.args.first().is_some_and(|arg| matches!(arg.data_type, DataType::List(_)))
}

/// `||` gives null if any part is null; the functions pass over nulls.
fn concat(call: Call) -> Compiled {
    if is_list(&call) {
        return list::concat(call);
    }
    let (strict, separated) = (call.name == "||", call.name == "concat_ws");
    let Call { name, args } = call.arity(1, usize::MAX)?;
    let args = args.into_iter().map(|arg| arg.cast(&Utf8, false)).collect::<Result<_, _>>()?;
    Call { name, args }.gives(Utf8, move |args, rows| {
        let texts: Vec<_> = args.iter().map(|arg| arg.texts()).collect();
        rows.text(|row, out| {
            let (separator, mut first) = (if separated { texts[0](row)? } else { "" }, true);
            for text in &texts[separated.into()..] {
                match text(row) {
                    Some(text) => {
                        out.extend([if std::mem::take(&mut first) { "" } else { separator }, text])
                    }
                    None if strict => return None,
                    None => {}
                }
            }
            Some(Ok(()))
        })
    })
}

fn rewrite(call: Call, write: fn(&str, &mut String)) -> Compiled {
    call.takes(&[Utf8], 0)?.gives(Utf8, move |args, rows| {
        let text = args[0].texts();
        rows.text(|row, out| text(row).map(|text| write(text, out)).map(Ok))
    })
}

fn change_case(text: &str, out: &mut String, ascii: fn(&mut str), any: fn(&str) -> String) {
    let start = out.len();
    if text.is_ascii() {
        out.push_str(text);
        ascii(&mut out[start..]);
    } else {
        out.push_str(&any(text));
    }
}

fn initcap(text: &str, out: &mut String) {
    let mut in_word = false;
    for c in text.chars() {
        if in_word {
            out.extend(c.to_lowercase())
        } else {
            out.extend(c.to_uppercase())
        }
        in_word = c.is_alphanumeric();
    }
}

fn trim(call: Call) -> Compiled {
    let (start, end) = (call.name != "rtrim", call.name != "ltrim");
    call.takes(&[Utf8, Utf8], 1)?.gives(Utf8, move |args, rows| {
        let (text, set) = (args[0].texts(), args.get(1).map(|arg| arg.texts()));
        rows.text(|row, out| {
            let set = set.as_ref().map_or(Some(None), |set| set(row).map(Some))?;
            let drop = |c: char| set.map_or(c.is_whitespace(), |set| set.contains(c));
            let text = if start { text(row)?.trim_start_matches(drop) } else { text(row)? };
            out.push_str(if end { text.trim_end_matches(drop) } else { text });
            Some(Ok(()))
        })
    })
}

fn length(call: Call) -> Compiled {
    if is_list(&call) {
        return list::length(call);
    }
    call.takes(&[Utf8], 0)?.gives(Int64, |args, rows| {
        let text = args[0].texts();
        rows.integer(|row| Some(Ok(text(row)?.chars().count() as i64)))
    })
}

/// The byte after `count` characters, or before the last `-count`.
fn boundary(text: &str, count: i64) -> usize {
    let mut starts = text.char_indices().map(|(at, _)| at);
    match count {
        0.. => starts.nth(count as usize).unwrap_or(text.len()),
        _ => starts.nth_back(count.unsigned_abs() as usize - 1).unwrap_or(0),
    }
}

/// A negative start counts from the end.
fn substr(call: Call) -> Compiled {
    call.takes(&[Utf8, Int64, Int64], 1)?.gives(Utf8, |args, rows| {
        let (text, start, count) =
            (args[0].texts(), args[1].integers(), args.get(2).map(|arg| arg.integers()));
        rows.text(|row, out| {
            let (text, start, count) = (
                text(row)?,
                start(row)?,
                count.as_ref().map_or(Some(i64::MAX), |count| count(row))?,
            );
            if count < 0 {
                return Some(Err("the length of a substring cannot be negative".into()));
            }
            let first = if start < 0 { start + text.chars().count() as i64 } else { start - 1 };
            let rest = &text[boundary(text, first.max(0))..];
            out.push_str(&rest[..boundary(rest, count.saturating_add(first.min(0)).max(0))]);
            Some(Ok(()))
        })
    })
}

fn part(call: Call, pick: fn(&str, i64) -> &str) -> Compiled {
    call.takes(&[Utf8, Int64], 0)?.gives(Utf8, move |args, rows| {
        let (text, count) = (args[0].texts(), args[1].integers());
        rows.text(|row, out| {
            text(row).zip(count(row)).map(|(text, count)| out.push_str(pick(text, count))).map(Ok)
        })
    })
}

fn pad(call: Call) -> Compiled {
    let on_left = call.name == "lpad";
    call.takes(&[Utf8, Int64, Utf8], 1)?.gives(Utf8, move |args, rows| {
        let (text, width, fill) =
            (args[0].texts(), args[1].integers(), args.get(2).map(|arg| arg.texts()));
        rows.text(|row, out| {
            let (text, width, fill) = (
                text(row)?,
                width(row)?.max(0),
                fill.as_ref().map_or(Some(" "), |fill| fill(row))?,
            );
            if width > MAX_TEXT_BYTES as i64 {
                return Some(Err(TOO_LONG.into()));
            }
            let text = &text[..boundary(text, width)];
            out.push_str(if on_left { "" } else { text });
            out.extend(fill.chars().cycle().take(width as usize - text.chars().count()));
            out.push_str(if on_left { text } else { "" });
            Some(Ok(()))
        })
    })
}

fn replace(call: Call) -> Compiled {
    call.takes(&[Utf8, Utf8, Utf8], 0)?.gives(Utf8, |args, rows| {
        let (text, old, new) = (args[0].texts(), args[1].texts(), args[2].texts());
        rows.text(|row, out| {
            let (text, old, new, start) = (text(row)?, old(row)?, new(row)?, out.len());
            for (place, piece) in pieces(text, old).enumerate() {
                if out.len() - start > MAX_TEXT_BYTES {
                    break;
                }
                out.extend([if place > 0 { new } else { "" }, piece]);
            }
            Some(Ok(()))
        })
    })
}

fn translate(call: Call) -> Compiled {
    call.takes(&[Utf8, Utf8, Utf8], 0)?.gives(Utf8, |args, rows| {
        let (text, old, new) = (args[0].texts(), args[1].texts(), args[2].texts());
        rows.text(|row, out| {
            let (old, new) = (old(row)?, new(row)?);
            out.extend(text(row)?.chars().filter_map(|c| {
                old.chars()
                    .position(|other| other == c)
                    .map_or(Some(c), |place| new.chars().nth(place))
            }));
            Some(Ok(()))
        })
    })
}

fn strpos(call: Call) -> Compiled {
    call.takes(&[Utf8, Utf8], 0)?.gives(Int64, |args, rows| {
        let (text, part) = (args[0].texts(), args[1].texts());
        rows.integer(|row| {
            let text = text(row)?;
            Some(Ok(text.find(part(row)?).map_or(0, |at| text[..at].chars().count() as i64 + 1)))
        })
    })
}

fn test(call: Call, holds: fn(&str, &str) -> bool) -> Compiled {
    call.takes(&[Utf8, Utf8], 0)?.gives(Boolean, move |args, rows| {
        let (text, part) = (args[0].texts(), args[1].texts());
        rows.boolean(|row| Some(Ok(holds(text(row)?, part(row)?))))
    })
}

/// An empty separator cuts nowhere.
fn pieces<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> + Clone {
    text.splitn(if separator.is_empty() { 1 } else { usize::MAX }, separator)
}

fn split_part(call: Call) -> Compiled {
    call.takes(&[Utf8, Utf8, Int64], 0)?.gives(Utf8, |args, rows| {
        let (text, separator, number) = (args[0].texts(), args[1].texts(), args[2].integers());
        rows.text(|row, out| {
            let mut pieces = pieces(text(row)?, separator(row)?);
            let place = list::place(number(row)?, pieces.clone().count());
            out.push_str(place.and_then(|place| pieces.nth(place)).unwrap_or_default());
            Some(Ok(()))
        })
    })
}

fn string_split(call: Call) -> Compiled {
    call.takes(&[Utf8, Utf8], 0)?.gives(DataType::new_list(Utf8, true), |args, rows| {
        let (text, separator) = (args[0].texts(), args[1].texts());
        rows.text_list(|row, out| {
            text(row)
                .zip(separator(row))
                .map(|(text, separator)| out.extend(pieces(text, separator)))
                .map(Ok)
        })
    })
}
