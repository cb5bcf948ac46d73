//! SQL expressions, run on values at the edges of each type.
#![no_main]

const ROWS: &str = "t,i,d,f,day,at,l
é😀,9223372036854775807,-9999999.99,1e308,9999-12-31,0001-01-01 00:00,\"[1,null]\"
a b,-9223372036854775808,0,-0,2024-02-29,2026-12-31 23:59:59.999999,[]
,0,,NaN,,,
";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    siftload_fuzz::save("in.csv", ROWS);
    let _ = siftload_fuzz::dry_run(&format!(
        r#"<pipeline>
             <source from="in.csv">
               <field name="i" type="integer"/><field name="d" type="decimal(9,2)"/><field name="f" type="float"/>
               <field name="day" type="date"/><field name="at" type="timestamp"/><field name="l" type="list(integer)"/>
             </source>
             <set field="x" value="{}"/><rejects to="r.csv"/><load to="o.jsonl" mode="replace"/>
           </pipeline>"#,
        siftload_fuzz::escaped(bytes)
    ));
});
