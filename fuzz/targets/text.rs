//! Print reports, and the steps that walk them.
#![no_main]

const SOURCES: &[&str] = &[
    r#"<source from="in.txt" table="auto" totals="skip" page-into="page"/>"#,
    r#"<source from="in.txt" unit="file" strict="true"><table detail="d"><field name="a" column="1"/></table></source>"#,
    r#"<source from="in.txt" unit="line" carriage="asa" page-into="page" page-header="1"/>"#,
    r#"<source from="in.txt" line-length="7" page-lines="3" positions="bytes" page-into="page">
         <field name="a" left="2" right="4" height="0" split="lines"/>
       </source>"#,
    r#"<source from="in.txt" strict="true" page-footer="1">
         <boundary left="1" right="3" on-change="true"/><ignore contains="-"/>
         <extract><field name="a" left="2" right="9" top="-1" height="2"/></extract>
         <goto contains="D" optional="true"/>
         <repeat>
           <while contains="T" not="true"/>
           <condition>
             <when left="1" right="1" empty="true">
               <extract detail="d" append="true"><field name="b" continue="true"/></extract>
             </when>
             <otherwise>
               <extract detail="d"><field name="b" right="4"/><field name="c" left="5" type="float"/></extract>
             </otherwise>
           </condition>
           <goto lines="1"/>
         </repeat>
       </source>"#,
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| siftload_fuzz::read("in.txt", bytes, SOURCES));
