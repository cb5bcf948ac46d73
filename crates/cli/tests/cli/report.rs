//! `run --report`.

use std::fs;
use std::path::Path;

use crate::siftload;

const PIPELINE: &str = r#"<pipeline>
  <param name="max" default="9"/>
  <dimension name="Brand"><value id="1" name="Voltaro"/></dimension>
  <dimension name="&lt;i>Kind"><value id="1" name="Hammers"/></dimension>
  <rejects to="rejects.csv"/>
  <source from="feed.csv"><field name="qty" type="integer"/></source>
  <filter where="qty > 0"/>
  <match field="brand" dimension="Brand" unmatched="generate"/>
  <match field="kind" dimension="&lt;i>Kind" max-unmatched="${max}"/>
  <load to="t.parquet" mode="auto-correct" key="sku"/>
</pipeline>"#;

/// The exit code, and the words of the page.
fn report(folder: &Path, rows: &str, args: &[&str]) -> (Option<i32>, String) {
    fs::write(folder.join("p.xml"), PIPELINE).unwrap();
    fs::write(folder.join("feed.csv"), format!("sku,brand,kind,qty,<img src=x>\n{rows}")).unwrap();
    let ran =
        siftload(folder).args(["run", "p.xml", "--report", "r.html"]).args(args).output().unwrap();
    let page = fs::read_to_string(folder.join("r.html")).unwrap();
    assert!(!["<script", "<img", "<i>"].iter().any(|tag| page.contains(tag)), "{page}");
    let parts =
        page.split_once("<body>").unwrap().1.split('<').flat_map(|part| part.rsplit('>').next());
    (ran.status.code(), parts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
}

#[track_caller]
fn assert_says(page: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(page.contains(phrase), "{phrase:?} is not in {page}"));
}

#[test]
fn the_page_accounts_for_a_run_and_shows_text_as_text() {
    let folder = tempfile::tempdir().unwrap();
    report(folder.path(), "1,Voltaro,Hammers,5,\n", &[]);
    let rows = "1,Voltaro,Hammers,6,\n2,Voltarro,Hamers,1,\n3,<script>,<script>,1,\n4,,,0,\n5,,,<script>,\n6,,,two words,\n";
    let (exit, page) = report(folder.path(), rows, &[]);
    assert_eq!(exit, Some(0));
    assert_says(
        &page,
        &[
            "Done, with rejects",
            "6 records read 3 kept 1 filtered 2 rejected 2 values unmatched 2 new values",
            "source 6 2 4 7 filter where=&quot;qty &gt; 0&quot; 4 1 3",
            "brand 33.3% of 3 matched 1 matched 33.3% 2 generated 66.7%",
            "Voltarro 1000000000 Voltaro 9",
            "% &lt;script&gt; 1000000001",
            "Hamers 1 unmatched Hammers 9",
            "% feed.csv, line 3",
            "2 × qty it is not a number",
            "feed.csv, line 7 two words 6,,,two words,",
            "2 inserted 66.7% 1 updated 33.3%",
            "update sku 1 qty 5 → 6",
        ],
    );
}

#[test]
fn a_run_that_stops_still_replaces_the_page() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), "1,Bolt,Hamers,1,\n");
    let (exit, page) = report(folder.path(), rows, &["--set", "max=0"]);
    assert_eq!(exit, Some(1));
    assert_says(
        &page,
        &["Stopped", "past max-unmatched", "Hamers 1 unmatched Hammers", "(not saved)"],
    );
    assert!(!page.contains("inserted") && !folder.path().join("t.parquet").exists());

    let (exit, page) = report(folder.path(), rows, &["--set", "max=<script>"]);
    assert_eq!(exit, Some(2));
    assert_says(&page, &["Stopped", "max-unmatched cannot be"]);
}

#[test]
fn a_field_that_is_dropped_unused_is_not_on_the_page() {
    let folder = tempfile::tempdir().unwrap();
    let pipeline = r#"<pipeline><rejects to="r.csv"/><source from="in.csv"><field name="qty" type="integer"/></source>
        <drop fields="card"/><load to="out.parquet" mode="replace"/></pipeline>"#;
    std::fs::write(folder.path().join("p.xml"), pipeline).unwrap();
    std::fs::write(folder.path().join("in.csv"), "id,card,qty\na,hunter2,1\nb,hunter2,lots\n")
        .unwrap();
    assert!(
        crate::siftload(folder.path())
            .args(["run", "p.xml", "--report=r.html"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let page = std::fs::read_to_string(folder.path().join("r.html")).unwrap();
    assert!(page.contains("lots") && !page.contains("hunter2"));
}
