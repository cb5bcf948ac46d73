//! Tables that are laid out at random are found as they were made, and no page makes the search fail.

use fastrand::Rng;
use siftload_layout::{Fill, Page, Rect, TooDense, Word};

const SIZE: f32 = 10.0;

fn width(text: &str) -> f32 {
    text.chars().map(|c| if "il .,".contains(c) { 2.8 } else { 5.5 }).sum()
}

fn write(page: &mut Page, text: &str, mut left: f32, top: f32) {
    for word in text.split(' ') {
        page.words.push(Word {
            text: word.into(),
            bounds: Rect { left, top, right: left + width(word), bottom: top + SIZE },
        });
        left += width(word) + width(" ");
    }
}

fn cells(rng: &mut Rng) -> Vec<Vec<String>> {
    let mut names = ["Amount", "Qty", "Price", "Weight", "Stock", "Tax"];
    rng.shuffle(&mut names);
    let names = &names[..rng.usize(2..6)];
    let mut rows = vec![["Item"].iter().chain(names).map(ToString::to_string).collect()];
    for _ in 0..rng.usize(3..25) {
        let item =
            rng.choice(["Saw", "Claw hammer", "Oil", "Steel tape measure", "Drill bit"]).unwrap();
        let amounts = names.iter().map(|_| format!("{}.{:02}", rng.u32(..20_000), rng.u32(..100)));
        rows.push([item.to_owned()].into_iter().chain(amounts).collect());
    }
    rows
}

#[test]
fn a_table_between_paragraphs_is_found_however_it_is_ruled() {
    const PROSE: &str =
        "The prices below hold until the end of the month, and all of them are without tax or";
    for seed in 0..400 {
        let (mut rng, mut page) = (Rng::with_seed(seed), Page::default());
        let (rows, pitch, gutter) =
            (cells(&mut rng), 13.0 + rng.f32() * 8.0, 12.0 + rng.f32() * 25.0);
        let mut edges = vec![50.0];
        for column in 0..rows[0].len() {
            edges.push(
                edges[column]
                    + gutter
                    + rows.iter().map(|row| width(&row[column])).fold(0.0, f32::max),
            );
        }
        let (left, right, top) = (edges[0], edges[edges.len() - 1], 120.0);
        let (bottom, y) = (top + rows.len() as f32 * pitch, |row: usize| top + row as f32 * pitch);
        for (number, row) in rows.iter().enumerate() {
            for (column, text) in row.iter().enumerate() {
                let left =
                    if column == 0 { left + 4.0 } else { edges[column + 1] - 4.0 - width(text) };
                write(&mut page, text, left, y(number) + (pitch - SIZE) / 2.0);
            }
        }
        [60.0, 72.0, 84.0, bottom + 25.0, bottom + 37.0]
            .into_iter()
            .for_each(|top| write(&mut page, PROSE, left, top));
        let level = |row: usize| Rect { left, right, top: y(row), bottom: y(row) };
        match seed % 4 {
            0 => page.strokes.extend(
                (0..=rows.len()).map(level).chain(edges.iter().map(|&x| Rect {
                    left: x,
                    right: x,
                    top,
                    bottom,
                })),
            ),
            1 => page.strokes.extend([0, 1, rows.len()].map(level)),
            2 => page.fills.extend((0..rows.len()).step_by(2).map(|row| Fill {
                bounds: Rect { bottom: y(row + 1), ..level(row) },
                colour: [220; 3],
            })),
            _ => {}
        }
        rng.shuffle(&mut page.words);
        let tables = page.tables(&[]).unwrap();
        let found: Vec<Vec<Vec<&str>>> = tables
            .iter()
            .map(|table| table.rows.iter().map(|row| row.texts().collect()).collect())
            .collect();
        assert_eq!(found, [rows], "seed {seed}");
        assert_eq!(tables[0].header_rows, 1, "seed {seed}");
    }
}

fn scatter(rng: &mut Rng) -> Page {
    let step = rng.choice([1.0, 6.0, 12.0, 40.0]).unwrap();
    let place = |rng: &mut Rng| match rng.u8(..) {
        0 => rng.choice([f32::NAN, f32::INFINITY, -1e30, 1e30]).unwrap(),
        _ => (rng.f32() * 240.0 / step).floor() * step,
    };
    let rect = |rng: &mut Rng, width: f32, height: f32| {
        let (left, top) = (place(rng), place(rng));
        Rect { left, top, right: left + width, bottom: top + height }
    };
    let mut page = Page::default();
    for _ in 0..rng.usize(..120) {
        let text = rng
            .choice([
                "1", "2.50", "Total", "and", "a-", "•", "....", "----", "é:", "(3)", "$", "",
                "Name",
            ])
            .unwrap();
        let size = rng.choice([0.0, 10.0, 10.0, 10.0, 30.0]).unwrap();
        page.words.push(Word { text: text.into(), bounds: rect(rng, width(text), size) });
    }
    for _ in 0..rng.usize(..30) {
        let (length, other) = (place(rng), place(rng));
        match rng.u8(..8) {
            0 => {
                page.fills.push(Fill { bounds: rect(rng, length, other), colour: [rng.u8(..); 3] })
            }
            1 => page.curves.push(rect(rng, length, other)),
            2..5 => page.strokes.push(rect(rng, length, 0.0)),
            _ => page.strokes.push(rect(rng, 0.0, length)),
        }
    }
    page
}

#[test]
fn any_page_gives_tables_whose_rows_are_equally_wide() {
    let mut count = 0;
    for seed in 0..std::env::var("PAGES").map_or(1500, |pages| pages.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let (page, next, edges) = (
            scatter(&mut rng),
            scatter(&mut rng),
            &[40.0, 90.0, 91.0][..rng.usize(..8).saturating_sub(4)],
        );
        let (mut tables, mut following) =
            (page.tables(edges).unwrap(), next.tables(edges).unwrap());
        for table in &tables {
            assert!(
                next.follow(table, &mut following)
                    .unwrap()
                    .is_none_or(|place| place < following.len()),
                "seed {seed}"
            );
        }
        tables.append(&mut following);
        for table in &tables {
            assert!(
                !table.rows.is_empty()
                    && table.rows.iter().all(|row| row.cells.len() == table.names().len()),
                "seed {seed}"
            );
        }
        count += tables.len();
    }
    assert!(count > 100);
}

#[test]
fn a_page_of_too_many_words_or_rules_is_refused() {
    let mut wordy = Page::default();
    (0..100_000).for_each(|word| {
        write(&mut wordy, "1", (word % 300 * 20) as f32, (word / 300 * 12) as f32)
    });
    let dash = |rule: u32| Rect {
        left: (rule % 300 * 40) as f32,
        right: (rule % 300 * 40 + 20) as f32,
        top: (rule / 300 * 12) as f32,
        bottom: (rule / 300 * 12) as f32,
    };
    let ruled = Page { strokes: (0..100_000).map(dash).collect(), ..Page::default() };
    assert_eq!([wordy, ruled].map(|page| page.tables(&[])), [Err(TooDense), Err(TooDense)]);
}

#[test]
fn a_header_again_starts_another_table_unless_a_page_heading_comes_with_it() {
    let lengths = |titles: [&str; 2]| {
        let part = |title| {
            [
                title,
                "",
                "Part    Qty   Value",
                "X1        2   24.90",
                "X2       10    7.50",
                "X3        1    3.20",
                "",
                "",
                "",
            ]
        };
        let tables = Page::of_text(titles.into_iter().flat_map(part)).tables(&[]).unwrap();
        tables.iter().map(|table| table.body().len()).collect::<Vec<_>>()
    };
    assert_eq!(lengths(["STOCK REPORT PAGE 1", "STOCK REPORT PAGE 2"]), [6]);
    assert_eq!(lengths(["STOCK REPORT NORTH", "STOCK REPORT SOUTH"]), [3, 3]);
}
