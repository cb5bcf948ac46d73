//! Reads several small files at once.

use crate::flow;

/// A larger file keeps all threads busy by itself.
const SMALL_BYTES: u64 = 1 << 20;
/// What is read of a file ahead of its turn, which is mostly all of it.
const BATCHES_AHEAD: usize = 4;
/// Each may be left open.
const MOST_FILES: usize = 64;

/// Joins the batches of some files, each given with its size. The iterator of a file must open it
/// only when it is asked, and is not asked again after an error.
pub fn in_turn<'a, T: Send + 'a, E: Send + 'a, I: Iterator<Item = Result<T, E>> + Send + 'a>(
    files: impl Iterator<Item = (u64, I)> + Send + 'a,
) -> impl Iterator<Item = Result<T, E>> + Send + 'a {
    let start = |mut file: I| {
        let mut first = Vec::new();
        while first.len() < BATCHES_AHEAD {
            if file.next().is_none_or(|batch| first.push_mut(batch).is_err()) {
                return (first, None);
            }
        }
        (first, Some(file))
    };
    let (mut files, mut has_failed) = (files.peekable(), false);
    let rounds = std::iter::from_fn(move || {
        let small = std::iter::from_fn(|| files.next_if(|(size, _)| *size < SMALL_BYTES))
            .map(|(_, file)| file);
        match small.take(MOST_FILES.min(rayon::current_num_threads() * 4)).collect::<Vec<_>>() {
            none if none.is_empty() => Some(vec![(Vec::new(), Some(files.next()?.1))]),
            small => Some(flow::each(small, start)),
        }
    });
    let mut batches = rounds
        .flatten()
        .flat_map(|(first, rest)| first.into_iter().chain(rest.into_iter().flatten()));
    std::iter::from_fn(move || {
        (!has_failed).then(|| batches.next())?.inspect(|batch| has_failed = batch.is_err())
    })
}

#[test]
fn files_keep_their_order_and_nothing_follows_an_error() {
    let file = |number: u64| {
        (0..number % 7).map(move |batch| {
            if number == 40 && batch == 2 { Err(number) } else { Ok((number, batch)) }
        })
    };
    let joined: Vec<_> =
        in_turn((0..50).map(|number| (number % 11 * SMALL_BYTES / 10, file(number)))).collect();
    let expected: Vec<_> =
        (0..50).flat_map(file).take_while(Result::is_ok).chain([Err(40)]).collect();
    assert_eq!(joined, expected);
}
