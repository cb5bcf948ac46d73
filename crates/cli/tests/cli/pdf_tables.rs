//! Tables in PDF files, which the tests draw.

use std::fs;
use std::path::Path;

use crate::siftload;

/// A row of cells in 10 pt Helvetica, at millimetres from the top left. Its cells are parted by bars.
fn row(top: u32, lefts: &[u32], cells: &str) -> String {
    let cell = |(left, text): (&u32, &str)| {
        format!("BT /F 10 Tf {} {} Td ({text}) Tj ET\n", points(*left), 842.0 - points(top))
    };
    lefts.iter().zip(cells.split('|')).map(cell).collect()
}

fn points(millimetres: u32) -> f64 {
    f64::from(millimetres) * 72.0 / 25.4
}

fn rows(top: u32, lefts: &[u32], rows: &[&str]) -> String {
    rows.iter().zip(0..).map(|(cells, number)| row(top + 6 * number, lefts, cells)).collect()
}

fn rule(left: u32, top: u32, right: u32, bottom: u32) -> String {
    format!(
        "{} {} m {} {} l S\n",
        points(left),
        842.0 - points(top),
        points(right),
        842.0 - points(bottom)
    )
}

fn pdf(path: &Path, pages: &[String]) {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>";
    let mut text = format!(
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n2 0 obj <</Type/Pages/Count {}/Kids[{kids}]>> endobj\n",
        pages.len()
    );
    for (content, id) in pages.iter().zip((3..).step_by(2)) {
        text += &format!(
            "{id} 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]{font}/Contents {} 0 R>> endobj\n",
            id + 1
        );
        text += &format!(
            "{} 0 obj <</Length {}>> stream\n{content}\nendstream endobj\n",
            id + 1,
            content.len()
        );
    }
    fs::write(path, text + "trailer <</Root 1 0 R>>\n%%EOF").unwrap();
}

/// What a command prints, or its error.
fn call(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = siftload(folder).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// The CSV that a source gives of some pages.
fn read(pages: &[String], source: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    pdf(&folder.path().join("in.pdf"), pages);
    let pipeline = format!(
        r#"<pipeline><source from="in.pdf" {source}</source><load to="-" format="csv" mode="replace"/></pipeline>"#
    );
    fs::write(folder.path().join("pipeline.xml"), pipeline).unwrap();
    call(folder.path(), &["run", "pipeline.xml"])
}

const LEFTS: [u32; 3] = [20, 90, 120];
const TOOLS: [&str; 4] = ["Item|Qty|Price", "Saw|2|24.90", "Claw hammer|10|7.50", "Oil|1|3.20"];
const TOOLS_CSV: &str = "Item,Qty,Price\nSaw,2,24.90\nClaw hammer,10,7.50\nOil,1,3.20\n";
const STAFF: [&str; 3] = ["Desk|Floor|Phone", "Sales|1|204", "Returns|2|311"];

#[test]
fn a_table_runs_on_over_pages_with_or_without_its_header() {
    let first = row(20, &[20], "Price list") + &rows(40, &LEFTS, &TOOLS);
    let pages = [
        first,
        rows(20, &LEFTS, &[TOOLS[0], "Axe|4|19.00", "File|6|2.10"]),
        rows(20, &LEFTS, &["Awl|3|1.50"]),
    ];
    let all = read(&pages, r#"table="auto" page-into="page">"#).unwrap();
    assert_eq!(
        all,
        "Item,Qty,Price,page\nSaw,2,24.90,1\nClaw hammer,10,7.50,1\nOil,1,3.20,1\nAxe,4,19.00,2\nFile,6,2.10,2\nAwl,3,1.50,3\n"
    );
    assert_eq!(read(&pages, r#"table="auto" pages="1">"#).unwrap(), TOOLS_CSV);
    assert_eq!(read(&pages, r#"pages="3">"#).unwrap(), "text\nAwl 3 1.50\n");
}

#[test]
fn of_several_tables_the_one_with_the_columns_is_read_and_a_tie_is_an_error() {
    let pages = [rows(20, &[20, 50, 75], &STAFF) + &rows(80, &LEFTS, &TOOLS)];
    assert_eq!(
        read(&pages, r#"table="auto"><field name="Qty" type="integer"/>"#).unwrap(),
        TOOLS_CSV
    );
    assert_eq!(read(&pages, r#"table="2">"#).unwrap(), TOOLS_CSV);
    let tie = read(&pages, r#"table="auto">"#).unwrap_err();
    assert!(tie.contains("each of these could be meant: table 1 (page 1)"), "{tie}");
}

#[test]
fn a_total_is_treated_as_in_a_sheet() {
    let pages = [rows(40, &LEFTS, &[&TOOLS[..], &["Total|13|35.60"]].concat())];
    let error = read(&pages, r#"table="auto">"#).unwrap_err();
    assert!(error.contains("page 1") && error.contains("looks like a total"), "{error}");
    assert_eq!(read(&pages, r#"table="auto" totals="skip">"#).unwrap(), TOOLS_CSV);
}

#[test]
fn a_ruled_table_has_spanning_cells_and_a_header_of_two_rows() {
    let text = row(25, &[22, 52, 112], "Region|Item|Sales")
        + &row(31, &[92, 122], "North|South")
        + &rows(37, &[22, 52, 92, 122], &["Coast|Saw|1|2", "|Axe|3|4", "Hills|Oil|5|6"]);
    let level = [(20, 21), (90, 27), (20, 33), (50, 39), (20, 45), (20, 51)]
        .map(|(left, y)| rule(left, y, 150, y));
    let upright =
        [(20, 21), (50, 21), (90, 21), (120, 27), (150, 21)].map(|(x, top)| rule(x, top, x, 51));
    let pages = [text + &level.concat() + &upright.concat()];
    assert_eq!(
        read(&pages, r#"table="auto">"#).unwrap(),
        "Region,Item,Sales North,Sales South\nCoast,Saw,1,2\nCoast,Axe,3,4\nHills,Oil,5,6\n"
    );
    let folder = tempfile::tempdir().unwrap();
    pdf(&folder.path().join("in.pdf"), &pages);
    call(folder.path(), &["tables", "in.pdf", "--to", "out"]).unwrap();
    let saved = fs::read_to_string(folder.path().join("out/in-1.csv")).unwrap();
    assert_eq!(
        saved,
        "Region,Item,Sales,\n,,North,South\nCoast,Saw,1,2\n,Axe,3,4\nHills,Oil,5,6\n"
    );
}

#[test]
fn text_in_two_columns_is_a_row_error_with_its_page() {
    let long = "Steel tape measure with a lock and a belt clip, five metres||9.00";
    let pages = [
        rows(40, &LEFTS, &TOOLS),
        rows(20, &LEFTS, &[TOOLS[0], "Axe|4|19.00", long, "File|6|2.10", "Awl|3|1.50"]),
    ];
    let error = read(&pages, r#"table="auto">"#).unwrap_err();
    assert!(error.contains("page 2") && error.contains("lies in two columns"), "{error}");
    let joined = read(&pages[..1], r#"table="auto" edges="110mm">"#).unwrap();
    assert!(joined.starts_with("Item Qty,Price\nSaw 2,24.90\n"), "{joined}");
}

fn invoice(number: u32, lefts: &[u32]) -> String {
    let labels = row(20, &[20, 120], &format!("Invoice no: {number}|Date: 2026-03-02"))
        + &row(26, &[20], "Customer: Harbour Supply");
    labels
        + &rows(
            50,
            lefts,
            &[&TOOLS[..], &["Subtotal||35.60", "VAT||7.12", "Total||42.72"]].concat(),
        )
}

#[test]
fn the_lines_of_invoices_survive_a_moved_column() {
    let steps = r#"><extract><field name="invoice" pattern="no: (\d+)"/></extract>
        <table detail="items"><field name="item"/><field name="n" column="Qty" type="integer"/></table>
        <goto contains="Total"/><extract><field name="total" pattern="[\d.]+"/></extract>"#;
    let pages = [invoice(7001, &LEFTS), invoice(7002, &[60, 25, 150])];
    assert_eq!(read(&pages, steps).unwrap(), "invoice,total,items\n".to_owned() + &["7001", "7002"].map(|number| {
        format!(r#"{number},42.72,"[{{""item"":""Saw"",""n"":2}},{{""item"":""Claw hammer"",""n"":10}},{{""item"":""Oil"",""n"":1}}]""#) + "\n"
    }).concat());
    let error = read(&pages, &steps.replace("Qty", "Count")).unwrap_err();
    assert!(
        error.contains(
            r#"no table has the columns "item", "Count"; the closest has "Item", "Qty", "Price""#
        ),
        "{error}"
    );
}

#[test]
fn init_writes_steps_whose_places_preview_draws() {
    let folder = tempfile::tempdir().unwrap();
    let markup = row(120, &[20], "<script>alert</script>");
    pdf(&folder.path().join("in.pdf"), &[invoice(7001, &LEFTS) + &markup, invoice(7002, &LEFTS)]);
    call(folder.path(), &["init", "in.pdf"]).unwrap();
    let shown = call(folder.path(), &["preview", "pipeline.xml"]).unwrap();
    for part in
        ["7002", "2026-03-02", r#""Harbour Supply""#, r#"items[3]  item="Oil"  qty=1  price=3.20"#]
    {
        assert!(shown.contains(part) && !shown.contains("items[4]"), "{part} in {shown}");
    }
    call(folder.path(), &["preview", "pipeline.xml", "--to", "page.html"]).unwrap();
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert_eq!((page.matches("<svg").count(), page.matches("=&gt; items.price").count()), (2, 6));
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}

/// What a source and a step make of some pages must be the same.
fn assert_rows(pages: &[String], expected: &str) {
    assert_eq!(
        read(pages, r#"table="auto" totals="skip" notes="skip"><field name="Qty"/>"#).unwrap(),
        format!("Item,Qty,Price\n{expected}")
    );
    let listed =
        read(pages, r#"unit="file"><table detail="d"><field name="item"/></table>"#).unwrap();
    let items = expected
        .lines()
        .map(|row| format!(r#"{{""item"":""{}""}}"#, row.split(',').next().unwrap()));
    assert_eq!(listed, format!("d\n\"[{}]\"\n", items.collect::<Vec<_>>().join(",")));
}

#[test]
fn cells_of_three_lines_stay_with_their_values_at_any_height() {
    let text = [
        "Steel bracket with a hex bolt and",
        "zinc washer for copper valve or hose",
        "clamp to use on any oak panel",
    ];
    for shift in [0, 2, 4, 8] {
        let page = |top: u32, count: u32| {
            let wrapped = |top: u32| {
                (0..3)
                    .map(|line| row(top + 4 * line, &[20], text[line as usize]))
                    .collect::<String>()
            };
            (0..count)
                .map(|item| {
                    wrapped(top + 14 * item) + &row(top + 14 * item + shift, &[100, 120], "2|4.50")
                })
                .collect::<String>()
        };
        let pages = [row(20, &[20, 100, 120], TOOLS[0]) + &page(26, 4), page(20, 3)];
        assert_rows(&pages, &format!("{},2,4.50\n", text.join(" ")).repeat(7));
    }
}

#[test]
fn a_first_row_above_the_first_stripe_is_no_part_of_the_header() {
    let stripes =
        [48, 60].map(|top| format!("0.8 g 50 {} 350 -17 re f 0 g\n", 842.0 - points(top)));
    let pages = [stripes.concat()
        + &rows(40, &LEFTS, &[&TOOLS[..], &["Axe|4|19.00", "Awl|3|1.50"]].concat())];
    assert_rows(&pages, "Saw,2,24.90\nClaw hammer,10,7.50\nOil,1,3.20\nAxe,4,19.00\nAwl,3,1.50\n");
}

#[test]
fn headings_gaps_carried_sums_and_a_page_of_notices_do_not_end_a_table() {
    let first = [
        TOOLS[0],
        "Hand tools",
        "P1|2|24.90",
        "P2|10|7.50",
        "Paint",
        "P3|1|3.20",
        "",
        "",
        "Oils",
        "P4|1|1.00",
        "P5|1|2.00",
        "Carried forward||38.60",
    ];
    let last = [
        TOOLS[0],
        "Brought forward||38.60",
        "Total Grip|4|19.00",
        "P7|3|1.50",
        "Subtotal||59.10",
        "VAT||11.82",
        "Total||70.92",
    ];
    let pages =
        [rows(20, &LEFTS, &first), row(20, &[20], "About your account"), rows(20, &LEFTS, &last)];
    assert_rows(
        &pages,
        "P1,2,24.90\nP2,10,7.50\nP3,1,3.20\nP4,1,1.00\nP5,1,2.00\nTotal Grip,4,19.00\nP7,3,1.50\n",
    );
}
