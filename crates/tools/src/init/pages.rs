//! A skeleton for a print report or a PDF, in which neither a table nor labels are found.

use siftload_extract::{Format, Survey, survey};

use super::Starter;
use super::sketch::PipelineDraft;
use super::text::XmlWriter;
use crate::ToolError;
use crate::written::comment;

const STEPS: &str = r#"<!-- Steps for invoices would look like this, in place of unit="line" and the <extract> below:
<boundary contains="INVOICE"/>
<extract><field name="invoice" pattern="INVOICE\s+(\S+)"/></extract>
<goto contains="DESCRIPTION"/>
<goto lines="1"/>
<repeat>
  <while contains="TOTAL" not="true"/>
  <extract detail="items">
    <field name="description" right="END"/>
    <field name="amount" left="START" type="decimal(12,2)"/>
  </extract>
  <goto lines="1"/>
</repeat>
-->"#;

pub(super) fn skeleton(mut sketch: PipelineDraft, from: &str) -> Result<Starter, ToolError> {
    let is_pdf = sketch.format()? == Some(Format::Pdf);
    if let Survey::Lines(_, Some(fault)) =
        survey(&sketch.options()?, 1, 200, 0).map_err(ToolError::run)?
    {
        return Err(ToolError::run(fault));
    }
    let (end, start, ruler) =
        if is_pdf { ("120mm", "120mm", "millimetres") } else { ("40", "41", "characters") };
    sketch.guess(
        "unit",
        "line",
        "This is a skeleton: each line is a record, with its text as one field.",
    );
    sketch.guess("page-into", "page", "");
    if !is_pdf {
        sketch.guess("line-into", "line", "");
    }
    let how = format!(
        "To find the places of fields, `siftload preview FILE` shows the pages under a ruler of {ruler}. `siftload preview PIPELINE` shows the records that the steps give."
    );
    sketch.steps = comment(&how);
    sketch
        .steps
        .extend(STEPS.replace("END", end).replace("START", start).lines().map(String::from));
    sketch.extracts = true;
    sketch.tables[0].add("text".into(), Vec::new());

    let mut text = XmlWriter::start(&sketch, from);
    text.source(&sketch);
    text.paragraph("", [r#"<filter where="text IS NOT NULL"/>"#.to_owned()]);
    text.paragraph("Each run replaces the table.", [text.load(r#" mode="replace""#)]);
    Ok(Starter {
        text: text.end(),
        discovered: vec![(
            "read",
            "lines of text; the steps that make records of them are yours to write".into(),
        )],
    })
}
