//! A heading or a wrapped line is read as it was meant, or its row is marked.

use fastrand::Rng;
use siftload_layout::{Page, Table};

fn table_of(lines: &[String]) -> Table {
    let mut tables = Page::of_text(lines.iter().map(String::as_str)).tables(&[]).unwrap();
    assert_eq!(tables.len(), 1, "{lines:#?}");
    tables.remove(0)
}

fn texts(table: &Table) -> Vec<Vec<&str>> {
    table.body().iter().map(|row| row.texts().collect()).collect()
}

fn is_marked(table: &Table) -> bool {
    table.rows.iter().any(|row| row.loose.is_some())
}

fn item_line(cells: [&str; 3], has_codes: bool) -> String {
    let [code, text, amount] = cells;
    if has_codes {
        format!("{code:7}{text:28}{amount:>8}")
    } else {
        format!("{text:28}{amount:>8}")
    }
}

#[test]
fn a_heading_is_a_row_of_its_own_or_is_marked_in_any_column_and_on_any_page() {
    let items = ["Rake", "Claw hammer", "Tenon saw", "Spade with an ash handle", "Steel tape"];
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (has_codes, headings) = match seed % 2 {
            0 => (rng.bool(), ["Hand tools", "Garden tools", "Spares"]),
            _ => (rng.bool(), ["HAND TOOLS", "GARDEN TOOLS", "SPARES"]),
        };
        let mut rows = Vec::new();
        for heading in headings {
            rows.push(["", heading, ""]);
            rows.extend(
                (0..rng.usize(4..7)).map(|_| ["A100", rng.choice(items).unwrap(), "14.25"]),
            );
        }
        let page = |rows: &[[&str; 3]]| -> Vec<String> {
            let header = [["Code", "Description", "Amount"]];
            header.iter().chain(rows).map(|&cells| item_line(cells, has_codes)).collect()
        };
        let (first, second) = rows.split_at(4);
        let (before, lines) = (table_of(&page(first)), page(second));
        let mut found = vec![table_of(&lines)];
        let next = Page::of_text(lines.iter().map(String::as_str));
        assert_eq!(next.follow(&before, &mut found), Ok(Some(0)), "seed {seed}");

        for (mut table, rows) in [(table_of(&page(&rows)), &rows[..]), (found.remove(0), second)] {
            let meant: Vec<_> = rows.iter().map(|row| &row[usize::from(!has_codes)..]).collect();
            assert_eq!(is_marked(&table), texts(&table) != meant, "seed {seed}");
            table.split_loose_lines();
            assert_eq!(texts(&table), meant, "seed {seed}");
        }
    }
}

#[test]
fn the_second_line_of_a_description_is_not_marked_where_no_heading_looks_like_it() {
    let rows = [
        ["Code", "Description", "Amount"],
        ["", "HAND TOOLS", ""],
        ["A100", "Claw hammer", "14.25"],
        ["", "Colour red", ""],
        ["A101", "Spade with an ash handle", "22.00"],
        ["A102", "Tenon saw", "49.80"],
    ];
    for (has_heading, detail) in [(true, "Colour red"), (false, "Colour: red"), (false, "Size 12")]
    {
        let mut rows = rows;
        rows[3][1] = detail;
        let kept = rows.iter().filter(|row| has_heading || row[1] != "HAND TOOLS");
        let table = table_of(&kept.map(|&row| item_line(row, true)).collect::<Vec<_>>());
        assert!(!is_marked(&table));
        assert!(texts(&table).contains(&vec!["A100", &format!("Claw hammer {detail}"), "14.25"]));
    }
}

const CONTACTS: [&str; 6] = [
    "Company              Contact            City",
    "Northern Timber      Sales Office       Leeds",
    "Harbour Freight And  Accounts Payable   Hull",
    "Storage Limited      Department",
    "Oak Mills            Front Desk         York",
    "Pine Works           Reception          Bath",
];
const WRAPPED: [&str; 3] =
    ["Harbour Freight And Storage Limited", "Accounts Payable Department", "Hull"];

#[test]
fn cells_of_text_that_may_wrap_together_are_marked_unless_other_rows_are_as_sparse() {
    let mut lines = CONTACTS.map(String::from).to_vec();
    let mut table = table_of(&lines);
    assert_eq!(texts(&table)[1], WRAPPED);
    assert_eq!(table.body()[1].loose.as_deref(), Some("Storage Limited"));
    table.split_loose_lines();
    assert_eq!(texts(&table)[2], ["Storage Limited", "Department", ""]);

    lines.push("Elm Yard             Reception".into());
    let table = table_of(&lines);
    assert_eq!((table.body().len(), is_marked(&table)), (6, false));
}

#[test]
fn cells_of_text_that_wrap_together_are_joined_if_their_lines_stand_closer_than_rows() {
    let mut page = Page::of_text(CONTACTS);
    for word in &mut page.words {
        let line = (word.bounds.middle() / Page::LINE).floor();
        let shift = 0.3 * Page::LINE * (line - f32::from(line >= 3.0));
        (word.bounds.top, word.bounds.bottom) =
            (word.bounds.top + shift, word.bounds.bottom + shift);
    }
    let table = page.tables(&[]).unwrap().remove(0);
    assert_eq!(texts(&table)[1], WRAPPED);
    assert_eq!((table.body().len(), is_marked(&table)), (4, false));
}

#[test]
fn a_long_run_of_loose_lines_is_parted_into_as_many_rows() {
    let mut lines = CONTACTS.map(String::from).to_vec();
    lines.splice(3..4, vec!["Storage And Haulage  Accounts Payable".to_owned(); 5_000]);
    let mut table = table_of(&lines);
    assert_eq!((table.body().len(), is_marked(&table)), (4, true));
    table.split_loose_lines();
    assert_eq!((table.body().len(), is_marked(&table)), (5_004, false));
}

/// The rows of a report, each with `|` between its cells, once loose lines are split off; and whether any was loose.
fn split(report: &str) -> (Vec<String>, bool) {
    let mut table = table_of(&report.lines().map(String::from).collect::<Vec<_>>());
    let was_marked = is_marked(&table);
    table.split_loose_lines();
    (table.rows.iter().map(|row| row.texts().collect::<Vec<_>>().join("|")).collect(), was_marked)
}

#[test]
fn a_row_that_lacks_its_number_or_its_first_cell_is_marked() {
    let (rows, was_marked) = split(
        "NAME       COMPANY    EXT
Ann Lee    Acme Ltd   100
Bob Stone  Borg GmbH  101
Dev Patel  Corex
Eva Novak  Borg GmbH  102",
    );
    assert_eq!((rows[3].as_str(), was_marked), ("Dev Patel|Corex|", true));
    let (rows, was_marked) = split(
        "COMPANY     NAME            ROLE
Acme Ltd    Ann Lee         Buyer
            Bob Stone       Director
Corex       Dev Patel       Support
Borg GmbH   Finn Berg       Buyer",
    );
    assert_eq!((rows[2].as_str(), was_marked), ("|Bob Stone|Director", true));
}

#[test]
fn a_second_line_that_every_row_has_is_not_marked() {
    let (rows, was_marked) = split(
        "SUPPLIER       CONTACT     AMOUNT
Acme Ltd       Ann Lee      10.00
High Street    Buyer
Borg GmbH      Bob Stone    12.50
Mill Lane      Director",
    );
    assert_eq!((rows[1].as_str(), was_marked), ("Acme Ltd High Street|Ann Lee Buyer|10.00", false));
}

#[test]
fn a_heading_that_stands_close_above_a_row_is_marked() {
    let (rows, was_marked) = split(
        "CODE         DESCRIPTION     QTY   PRICE
Hand tools
A100         Wood glue        37  169.64

A101         Tenon saw        17   24.47

A102         Spirit level     31  130.67",
    );
    assert_eq!(rows[1..3], ["Hand tools|||", "A100|Wood glue|37|169.64"]);
    assert!(was_marked);
}

#[test]
fn rows_in_lower_case_and_sparse_rows_with_codes_stand_alone() {
    let logins = "LOGIN    TEAM    SITE
alee     sales   leeds
bstone   stock   york
dpatel   sales   hull";
    let items = "CODE    DESCRIPTION              STATUS
AB-X    Tenon saw with a blade   Active
CD-Y    Oil
EF-Z    Glue                     Withdrawn";
    for report in [logins, items] {
        let (rows, was_marked) = split(report);
        assert_eq!((rows.len(), was_marked), (4, false), "{rows:?}");
    }
}

#[test]
fn the_header_is_found_above_a_heading_and_takes_no_row_that_lacks_its_number() {
    let (rows, _) = split(
        "NAME       COMPANY    PHONE
Ann Lee    Acme Ltd
Kim Park   Corex
Bob Stone  Borg GmbH  0113 496 1001
Eva Novak  Borg GmbH  0113 496 1002
Finn Berg  Corex      0113 496 1003",
    );
    assert_eq!(
        rows[..4],
        [
            "NAME|COMPANY|PHONE",
            "Ann Lee|Acme Ltd|",
            "Kim Park|Corex|",
            "Bob Stone|Borg GmbH|0113 496 1001"
        ]
    );
    let (rows, _) = split(
        "NAME       COMPANY    CITY
---------  ---------  -----
East
Ann Lee    Acme Ltd   Bath
Bob Stone  Borg GmbH  York
Eva Novak  Corex      Hull",
    );
    assert_eq!(rows[..2], ["NAME|COMPANY|CITY", "East||"]);
}

#[test]
fn a_repeated_header_is_as_long_as_the_first() {
    let page = |second: &str| {
        let rows = ["Bob Stone  Borg GmbH  101", "Eva Novak  Corex      102"];
        ["Name       Company    Ext", second, rows[0], rows[1]].map(String::from)
    };
    let (before, lines) = (table_of(&page("Ann Lee    Acme Ltd   100")), page("Dev Patel  Corex"));
    let mut found = vec![table_of(&lines)];
    let next = Page::of_text(lines.iter().map(String::as_str));
    assert_eq!(next.follow(&before, &mut found), Ok(Some(0)));
    assert_eq!(texts(&found[0])[0], ["Dev Patel", "Corex", ""]);
}

#[test]
fn no_row_is_lost_whichever_rows_lack_their_number() {
    let names = ["Ann Lee", "Bob Stone", "Dev Patel", "Eva Novak", "Finn Berg"];
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let head =
            ["NAME        COMPANY     ROLE      EXT", "----------  ----------  --------  ---"];
        let head = &head[..rng.usize(1..=2)];
        let repeats_head = rng.bool();
        let mut page = |head: &[&str]| -> Vec<String> {
            let sparse = rng.usize(..=12);
            let rows = (0..14).map(|row| {
                let is_sparse = row / 2 == sparse / 2 || row == sparse / 3;
                let ext = if is_sparse { String::new() } else { rng.u32(100..999).to_string() };
                format!("{:12}Acme Ltd    Buyer     {ext}", rng.choice(names).unwrap())
            });
            head.iter().map(|&line| line.to_owned()).chain(rows).collect()
        };
        let (mut before, lines) =
            (table_of(&page(head)), page(if repeats_head { head } else { &[] }));
        let next = Page::of_text(lines.iter().map(String::as_str));
        let mut found = next.tables(&[]).unwrap();
        assert_eq!(next.follow(&before, &mut found), Ok(Some(0)), "seed {seed}: {lines:#?}");
        for table in [&mut before, &mut found[0]] {
            table.split_loose_lines();
            assert_eq!(table.body().len(), 14, "seed {seed}: {lines:#?} {:#?}", texts(table));
        }
    }
}

#[test]
fn the_title_of_a_page_with_no_header_is_no_sparse_row() {
    let rows = ["Hull   Claw hammer   14.25", "York   Tenon saw     49.80"];
    let before = table_of(&["SITE   DESCRIPTION  AMOUNT", rows[0], rows[1]].map(String::from));
    let next = Page::of_text(["ACME   Price list", "", rows[0], rows[1]]);
    let mut found = next.tables(&[]).unwrap();
    assert_eq!(next.follow(&before, &mut found), Ok(Some(0)));
    assert_eq!(texts(&found[0]), texts(&before));
}

#[test]
fn the_first_heading_of_a_table_and_one_at_the_foot_of_a_page_are_marked() {
    let (header, saw) = (["Code", "Description", "Amount"], ["A100", "Saw", "14.25"]);
    let (heading, spade) = (["", "Garden tools", ""], ["B200", "Spade with a handle", "22.00"]);
    let first = [header, saw, saw, heading, spade];
    let at_foot = [header, ["", "Hand tools", ""], spade, saw, heading];
    for rows in [first, at_foot] {
        let mut table = table_of(&rows.map(|row| item_line(row, true)));
        assert!(is_marked(&table));
        table.split_loose_lines();
        assert_eq!(texts(&table), rows[1..]);
    }
}

#[test]
fn plain_words_below_every_row_are_not_marked() {
    let (saw, detail) = (["A100", "Saw", "14.25"], ["", "Made in Spain", ""]);
    let rows = [["Code", "Description", "Amount"], saw, detail, saw, detail, saw, detail];
    let table = table_of(&rows.map(|row| item_line(row, true)));
    assert!(!is_marked(&table));
    assert_eq!(texts(&table), [["A100", "Saw Made in Spain", "14.25"]; 3]);
}

#[test]
fn text_that_may_wrap_in_every_column_is_marked() {
    let (rows, was_marked) = split(
        "Company              Contact
Northern Timber      Sales
Harbour Freight And  Accounts Payable
Storage Limited      Department
Oak Mills            Reception
Pine Works           Sales",
    );
    assert_eq!((rows[3].as_str(), was_marked), ("Storage Limited|Department", true));
}
