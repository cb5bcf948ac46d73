//! Files as people save them.

use std::fs;
use std::io::Write;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use siftload_core::value::FieldType;
use siftload_extract::{Encoding, FieldOptions, NonRecordPolicy, Source, SourceOptions};

/// The header and the rows with `/` between them and `|` between cells, or the first error.
fn read_with(files: &[(&str, &[u8])], adjust: impl Fn(&mut SourceOptions)) -> String {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let mut options = SourceOptions::new(folder.path(), "*");
    adjust(&mut options);
    let read = |rows: usize| -> Result<String, Box<dyn std::error::Error>> {
        let source = Source::open(options.clone())?;
        let mut lines = vec![
            source
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect::<Vec<_>>()
                .join("|"),
        ];
        for chunk in source.chunks(rows) {
            let batch = chunk?.parse()?.batch;
            batch.errors().first().map_or(Ok(()), |error| Err(error.locate(batch.origins())))?;
            let style = FormatOptions::new().with_null("∅");
            let cell = |column, row| {
                ArrayFormatter::try_new(column, &style).unwrap().value(row).to_string()
            };
            lines.extend((0..batch.rows()).map(|row| {
                batch.columns().iter().map(|column| cell(column, row)).collect::<Vec<_>>().join("|")
            }));
        }
        Ok(lines.join("/"))
    };
    let [whole, by_row] = [4096, 1].map(|rows| {
        read(rows).unwrap_or_else(|error| {
            error.to_string().replace(&format!("{}/", folder.path().display()), "")
        })
    });
    assert_eq!(whole, by_row);
    whole
}

fn read(text: &str) -> String {
    read_with(&[("in.csv", text.as_bytes())], |_| {})
}

#[track_caller]
fn has(message: String, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn the_layout_is_found_with_no_help() {
    let variants = [
        "sku,qty\nA,1\nB,2\n",
        "\u{feff}\"sku\",\"qty\"\r\n\"A\",\"1\"\r\n\"B\",\"2\"",
        "sku;qty\rA;1\rB;2\r",
        "sku\tqty\n\nA\t1\n\t\n  \nB\t2\n\x1a",
        "sep=|\nsku|qty\nA|1\nB|2\n",
        "Stock, March\n\nsku;qty\nA;1\nB;2\n",
        "Stock list,\nsku,qty\nA,1\nB,2\n",
        "Stock list\nAcme Ltd\nsku,qty\nA,1\nB,2\n",
        "sku,qty,,\nA,1,,\nB,2,,\n",
        "sku,qty,\nA,1\nB,2\n",
        "sku,qty\nA,1,\nB,2,\n",
        ",sku,qty\n,A,1\n,B,2\n",
        " sku , qty \nA,\"1\" \nSKU,Qty\nB,2\n",
    ];
    for text in variants {
        assert_eq!(read(text), "sku|qty/A|1/B|2", "{text:?}");
    }
}

#[test]
fn the_names_in_use_find_the_header_under_any_title() {
    let text = b"Supplier,Acme\nWeek,52\nSKU,Qty\nA,1\n";
    assert_eq!(
        read_with(&[("in.csv", text)], |options| options
            .fields
            .push(FieldOptions::new("qty", FieldType::Integer))),
        "SKU|qty/A|1"
    );
    assert_eq!(read_with(&[("in.csv", text)], |options| options.csv.skip = Some(2)), "SKU|Qty/A|1");
}

#[test]
fn a_record_that_holds_a_name_in_use_is_not_the_header() {
    let text = b"sku,make\nB,Bosch\nX,Brand\nD,Dewalt\n";
    assert_eq!(
        read_with(&[("in.csv", text)], |options| options.expected.push("brand".into())),
        "sku|make/B|Bosch/X|Brand/D|Dewalt"
    );
}

#[test]
fn spaces_in_a_list_and_names_of_zones_are_not_passed_over() {
    let field = FieldOptions::new("a", "list(integer)".parse().unwrap());
    has(
        read_with(&[("in.csv", b"a\n[100 200]\n")], |options| options.fields.push(field.clone())),
        &["line 2", "commas"],
    );
    has("%H:%M %Z".parse::<siftload_core::value::Pattern>().unwrap_err(), &["%z"]);
}

#[test]
fn no_column_is_lost_for_want_of_a_name() {
    assert_eq!(read(",a,A,a_3,a\n0,1,2,3,4\n"), "column1|a|A_2|a_3|a_4/0|1|2|3|4");
    has(
        read_with(&[("in.csv", b"a,A\nx,y\n")], |options| options.expected.push("a".into())),
        &["line 1", "two columns"],
    );
    has(read(&format!("a,\n{}x,late\n", "x,\n".repeat(30_000))), &["a|column2/x|∅/", "/x|late"]);
    assert_eq!(
        read_with(&[("in.csv", b"x,1\ny,2\n")], |options| options.csv.header = false),
        "column1|column2/x|1/y|2"
    );
}

#[test]
fn a_first_record_is_told_from_names_by_the_columns_below_it() {
    let records = [
        "1.5e+00,2.0e+00\n2.5e+00,3.0e+00\n",
        "1999,3.5\n12,4.5\n13,5.5\n",
        "Ash,UK\nBirch,FR\nCedar,UK\nElm,UK\n",
        "AB-1,saw\nCD-2,axe\nEF-3,awl\nGH-4,file\n",
    ];
    for text in records {
        has(read(text), &["line 1", r#"header="false""#]);
        let guessed =
            read_with(&[("in.csv", text.as_bytes())], |options| options.csv.guesses = true);
        assert_eq!(guessed.matches('/').count(), text.lines().count(), "{text:?}");
    }
    let headed = [
        "col1,col2\nval1,val2\nval3,val4\nval5,val6\n",
        "region,2025\nNorth,5\nSouth,6\n",
        "sku,Active\nA1,Active\nA2,Active\nA3,Gone\n",
        "status_code,note\nnot_found,a\nno_entry,b\nis_gone,c\n",
    ];
    for text in headed {
        assert_eq!(read(text), text.trim_end().replace(',', "|").replace('\n', "/"));
    }
}

#[test]
fn no_table_is_taken_for_the_title_of_a_wider_one() {
    let text = "sku,qty\nA,1\nB,2\nC,3\n\nday,shop,in,out\nMon,North,1,2\nTue,North,3,4\n";
    for guesses in [false, true] {
        has(
            read_with(&[("in.csv", text.as_bytes())], |options| options.csv.guesses = guesses),
            &["line 6", "another table"],
        );
    }
}

#[test]
fn the_rows_of_a_header_are_joined_whether_they_are_counted_or_guessed() {
    let cases = [
        (
            "Survey,,,\n\n,Total,By sex,\nRegion,,Men,Women\nNorth,3,1,2\nSouth,7,3,4\n",
            2,
            "Region|Total|By sex Men|By sex Women/North",
        ),
        (
            "Id,,Jan,,Feb,\n,Name,Plan,Real,Plan,Real\nA,Ash,1,2,3,4\nB,Elm,5,6,7,8\n",
            2,
            "Id|Name|Jan Plan|Jan Real|Feb Plan|Feb Real/A",
        ),
        (
            "Shop,Staff,,,\n,Full,,Part,\n,n,pay,n,pay\nNorth,1,2,3,5\nSouth,5,6,7,9\n",
            3,
            "Shop|Staff Full n|Staff Full pay|Staff Part n|Staff Part pay/North",
        ),
    ];
    for (text, rows, expected) in cases {
        let files = [("in.csv", text.as_bytes())];
        has(read_with(&files, |options| options.csv.header_rows = rows), &[expected]);
        has(read_with(&files, |options| options.csv.guesses = true), &[expected]);
        has(read(text), &["header-rows="]);
    }
}

#[test]
fn values_are_filled_down_within_each_file_and_never_past_a_row_that_was_not_read() {
    let fill = |options: &mut SourceOptions| {
        options
            .fields
            .push(FieldOptions { fills_down: true, ..FieldOptions::new("shop", FieldType::Text) })
    };
    let files: [(&str, &[u8]); 2] = [
        ("1.csv", b"shop,item\nNorth,a\n,b\n,c\nSouth,d\n,e\n"),
        ("2.csv", b"shop,item\n,f\nWest,g\n"),
    ];
    assert_eq!(
        read_with(&files, fill),
        "shop|item/North|a/North|b/North|c/South|d/South|e/∅|f/West|g"
    );

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.csv"), "shop,item\nNorth,a\nSouth,b,c\n,d\nWest,e\n,f\n")
        .unwrap();
    let mut options = SourceOptions::new(folder.path(), "in.csv");
    fill(&mut options);
    let mut reader = siftload_extract::read(options).unwrap().collect_rejects();
    assert_eq!(reader.by_ref().map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 3);
    assert_eq!(
        reader.rejects().iter().map(|error| error.location.line).collect::<Vec<_>>(),
        [3, 4]
    );
}

#[test]
fn what_is_in_doubt_is_named() {
    has(read("a;b,c\n1;2,3\n"), &["delimiter="]);
    has(read("Title\nsku;name\nA;Saw\n"), &["skip=\"1\""]);
    has(read("name\nSmith\nDoe, Jane\nRoe\n"), &["line 3", "2 cells"]);
    has(read("a,b,c\n1,2,3\n1,3\n"), &["line 3", "short-rows"]);
    has(read("a,b\n1,2\n1,Saw, big\n1,2\n"), &["line 3", "3 cells"]);
    has(read("a,b\n1,2\n\"12\" saw\",3\n"), &["line 3", "closing quote"]);
    has(read("a,\"b\n1,2\n"), &["line 1", "never closes"]);
    has(read("\n\n"), &["empty"]);
    has(read("a,b\n1,\"12 saw\n2,axe\n3,\"awl\"\n"), &["line 2", "the lines below"]);
    has(read("sku,name,,\nA,saw,red,big\nB,axe,blue,7\n"), &["skip=\"1\"", "skip=\"0\""]);
    has(read("1,5;2,5;3,5\n4,5;5,5;6,5\n"), &["header="]);
    assert_eq!(
        read_with(&[("in.tsv", b"w, h, d\tsku\n1, 2, 3\tA\n")], |_| {}),
        "w, h, d|sku/1, 2, 3|A"
    );
    assert_eq!(
        read_with(&[("in.csv", b"a,b\n1\n")], |options| options.csv.pad_short_rows = true),
        "a|b/1|∅"
    );
    assert_eq!(
        read_with(&[("in.tsv", b"a\n\"x, y\n")], |options| options.csv.quote = None),
        "a/\"x, y"
    );
}

#[test]
fn a_total_with_no_known_label_is_told_by_its_sum() {
    let top = "sku;name;qty;price\nA;saw;1;1.200,50\nB;axe;2;0,25\nC;awl;4;9,25\n";
    let skipping = |text: &str| {
        read_with(&[("in.csv", text.as_bytes())], |options| {
            options.csv.totals = NonRecordPolicy::Skip
        })
    };
    for total in
        [";;7;", ";;;1.210,00", ";;7;403,33", ";;;1.210,01", "Razem;;7;1.210,00", "3;Total;7;1,5"]
    {
        let text = format!("{top}{total}\n");
        has(read(&text), &["line 5", "totals="]);
        assert_eq!(skipping(&text), read(top), "{total}");
    }
    for record in [
        ";;8;",
        ";pick;7;2,00",
        "D;;7;2,00",
        "D;pick;7;1.210,00",
        "Razem;;7;\nD;pick;1;2,00",
        ";;7;\nD;pick;1;2,00",
    ] {
        let text = format!("{top}{record}\n");
        assert_eq!(read(&text).split('/').count(), text.lines().count(), "{record}");
    }
    assert_eq!(read("name,qty\na,1\nb,2\n,3\n"), "name|qty/a|1/b|2/∅|3");
    has(read("qty,name\n1,saw\n2,axe\n4,awl\n7,\n"), &["line 5", "totals="]);
    has(read("name,qty,mass\n,pcs,kg\nsaw,1,1\naxe,2,1\nawl,4,1\n,7,1\n"), &["line 6", "totals="]);
    assert!(read("id,name,qty\n1,saw,1\n2,axe,2\n3,awl,4\n4,,7\n").ends_with("/4|∅|7"));
    let wider = "a,b\nx,1,1\ny,1,1\nz,1,1\n,,3\nw,5\nw,5\nw,5\nw,5\nw,5\n";
    has(read(wider), &["line 2", "3 cells"]);

    // Below the rows at the top, the size of the sum must do.
    let rows =
        |count| (0..count).map(|row| format!("item {row},{}\n", row % 5 + 1)).collect::<String>();
    let long = format!("name,qty\n{}", rows(1000));
    has(read(&format!("{long},3000\n")), &["line 1002", "totals="]);
    assert!(read(&format!("{long},40\n")).ends_with("/∅|40"));
    let grouped = format!("name,qty\n{}", format!("{},15\n", rows(5)).repeat(100));
    assert_eq!(skipping(&grouped), read(&format!("name,qty\n{}", rows(5).repeat(100))));
}

#[test]
fn notes_and_titles_are_not_taken_for_records() {
    let top = "sku,name,qty\nA,saw,1\nB,axe,2\n";
    let with = |text: &str, notes| {
        read_with(&[("in.csv", text.as_bytes())], |options| options.csv.notes = notes)
    };
    for (notes, line) in [
        (",,\nPower tools,,\n", "line 5"),
        ("\n\"Prices are net, in EUR\",,\nAll rights reserved,,\n", "line 5"),
        ("Source: our stock,,\n", "line 4"),
        (",,Page 1 of 2\n", "line 4"),
        ("\"Source: us\",\"\",\"\"\r\n", "line 4"),
        ("\nAll rights reserved\n", "line 5"),
    ] {
        let long = format!("{top}{}", "D,pick,4\r\n".repeat(300));
        assert_eq!(with(&format!("{long}{notes}"), NonRecordPolicy::Skip), read(&long), "{notes}");
        let text = format!("{top}{notes}C,awl,3\n");
        has(read(&text), &[line, "notes="]);
        assert_eq!(with(&text, NonRecordPolicy::Skip), read(&format!("{top}C,awl,3\n")), "{notes}");
    }
    assert!(
        with(&format!("{top}\nPower tools,,\n"), NonRecordPolicy::Keep)
            .ends_with("/Power tools|∅|∅")
    );
    let sections = "sku,name,qty\nSaws,,\n\nA,saw,1\n,,\nAxes,,\nB,axe,2\n";
    has(read(sections), &["line 2", "Saws", "notes="]);
    assert_eq!(with(sections, NonRecordPolicy::Skip), read(top));
    has(read("sku,name,qty\nA1,saw,1\nB2,axe,2\n\nConfidential,,\n"), &["line 5", "notes="]);
    let sparse = "path,code,also\nA,1,a\nA > B,,\nC,2,c\n\nC > D,,\n";
    assert!(read(sparse).ends_with("/C > D|∅|∅"));
    for record in ["\nC,,\n", "C 2,,\n", "\n1 000 000,,\n", "\nC,a long name,\n"] {
        assert_eq!(read(&format!("{top}{record}")).split('/').count(), 4, "{record}");
    }
}

#[test]
fn a_row_of_totals_is_not_taken_for_a_record() {
    let text = b"Stock,,,\nsku,brand,qty,kg\nA,Total,1,2\nTotal,Esso,3,\n,TOTAL:,4,2\n";
    has(read_with(&[("in.csv", text)], |_| {}), &["line 5", "TOTAL:", "totals="]);
    let with = |totals| read_with(&[("in.csv", text)], |options| options.csv.totals = totals);
    assert_eq!(with(NonRecordPolicy::Skip), "sku|brand|qty|kg/A|Total|1|2/Total|Esso|3|∅");
    assert!(with(NonRecordPolicy::Keep).ends_with("/∅|TOTAL:|4|2"));
}

#[test]
fn bytes_that_do_not_decode_are_an_error_at_their_line() {
    let latin = b"name\nTea\nCaf\xe9\n";
    has(read_with(&[("in.csv", latin)], |_| {}), &["line 3", "encoding="]);
    assert_eq!(
        read_with(&[("in.csv", latin)], |options| options.encoding =
            Encoding::for_label(b"latin1").unwrap()),
        "name/Tea/Café"
    );
    has(
        read_with(&[("in.csv", b"name\n\x81\n")], |options| {
            options.encoding = Encoding::for_label(b"shift_jis").unwrap()
        }),
        &["line 2", "encoding="],
    );
    let wide: Vec<u8> =
        "\u{feff}name\r\nCafé\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read_with(&[("in.csv", &wide)], |_| {}), "name/Café");
    has(read_with(&[("in.csv", &wide[2..14])], |_| {}), &["line 1", "encoding="]);
}

#[test]
fn the_files_of_a_glob_are_unpacked_and_aligned_by_name() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"B;A\n4;3\n").unwrap();
    let (gzip, zstd) = (gzip.finish().unwrap(), zstd::encode_all(&b"a\tb\n5\t6\n"[..], 1).unwrap());
    assert_eq!(
        read_with(&[("3.tsv.zst", &zstd), ("1.csv", b"a,b\n1,2"), ("2.CSV.GZ", &gzip)], |_| {}),
        "a|b/1|2/3|4/5|6"
    );
    has(read_with(&[("in.csv.gz", &gzip[..gzip.len() - 5])], |_| {}), &["in.csv.gz", "cut short"]);
    has(
        read_with(&[("in.csv.zst", &zstd[..zstd.len() - 2])], |_| {}),
        &["in.csv.zst", "cut short"],
    );

    let uneven: [(&str, &[u8]); 2] = [("1.csv", b"a\n1\n"), ("2.csv", b"a,b\n2,3\n")];
    has(read_with(&uneven, |_| {}), &["1.csv", "\"b\"", "missing-columns"]);
    assert_eq!(read_with(&uneven, |options| options.missing_columns_null = true), "a|b/1|∅/2|3");
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_keeps_its_types_unless_a_field_gives_another() {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, DictionaryArray, Float64Array, RecordBatch, StringViewArray};
    let columns: [(&str, ArrayRef); 3] = [
        ("qty", Arc::new(StringViewArray::from(vec!["007", " 8"]))),
        ("price", Arc::new(Float64Array::from(vec![1.5, 0.125]))),
        (
            "kind",
            Arc::new(DictionaryArray::<arrow::datatypes::Int8Type>::from_iter([Some("a"), None])),
        ),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let file = writer.into_inner().unwrap();
    let typed = |name: &str, field_type: &str| {
        read_with(&[("in.parquet", &file)], |options| {
            options.fields.push(FieldOptions::new(name, field_type.parse().unwrap()))
        })
    };

    assert_eq!(typed("qty", "integer"), "qty|price|kind/7|1.5|a/8|0.125|∅");
    assert_eq!(typed("price", "decimal(5,3)"), "qty|price|kind/007|1.500|a/ 8|0.125|∅");
    has(typed("price", "decimal(5,2)"), &["row 2", "price", "0.125", "round="]);
    has(
        read_with(&[("in.parquet", &file[..file.len() - 9])], |_| {}),
        &["in.parquet", "not a readable Parquet file"],
    );
    assert_eq!(
        read_with(&[("in.parquet.zst", &zstd::encode_all(&file[..], 1).unwrap())], |_| {}),
        "qty|price|kind/007|1.5|a/ 8|0.125|∅"
    );
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_values_are_neither_wrapped_nor_cut() {
    use parquet::data_type::{DataType, FixedLenByteArrayType, Int64Type, Int96, Int96Type};
    use parquet::file::writer::SerializedFileWriter;

    fn file<T: DataType>(column: &str, values: &[T::T]) -> Vec<u8> {
        let schema = format!("message m {{ required {column}; }}");
        let schema = parquet::schema::parser::parse_message_type(&schema).unwrap();
        let mut writer =
            SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<T>().write_batch(values, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        writer.into_inner().unwrap()
    }

    let last_julian_day = file::<Int96Type>("int96 at", &[Int96::from(vec![0, 0, 5_373_484])]);
    assert_eq!(read_with(&[("in.parquet", &last_julian_day)], |_| {}), "at/9999-12-31T00:00:00");
    let months = file::<FixedLenByteArrayType>(
        "fixed_len_byte_array(12) term (INTERVAL)",
        &[vec![1; 12].into()],
    );
    has(read_with(&[("in.parquet", &months)], |_| {}), &["term", "intervals"]);
    let mut qty = FieldOptions::new("qty", FieldType::Integer);
    qty.format.nulls.push("-999".into());
    let counts = file::<Int64Type>("int64 qty", &[-999, 1]);
    assert_eq!(
        read_with(&[("in.parquet", &counts)], |options| options.fields.push(qty.clone())),
        "qty/∅/1"
    );
}
