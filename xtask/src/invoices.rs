//! The same invoices as a print report, a PDF, XML and JSON.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use fastrand::Rng;

use crate::workload::words;

struct Invoice<'a> {
    number: u64,
    customer: &'a str,
    day: u64,
    /// Item, description, quantity and cents.
    lines: Vec<(usize, &'a str, u32, u64)>,
}

/// With commas between its thousands.
fn amount(cents: u64) -> String {
    match cents / 100 {
        whole @ ..1000 => format!("{whole}.{:02}", cents % 100),
        whole => format!("{},{:03}.{:02}", whole / 1000, whole % 1000, cents % 100),
    }
}

impl Invoice<'_> {
    fn report(&self) -> String {
        let mut page = format!(
            "{:<45}INVOICE {:08}\nCustomer: {:<35}Date:   2026-03-{:02}\n\n",
            "ACME SUPPLY", self.number, self.customer, self.day
        );
        page += &format!("{:<12}{:<30}{:>6}{:>13}\n", "ITEM", "DESCRIPTION", "QTY", "AMOUNT");
        for (item, text, qty, cents) in &self.lines {
            page += &format!("{item:08}    {text:<30}{qty:>6}{:>13}\n", amount(*cents));
        }
        page + &format!(
            "{:>48}{:>13}\n",
            "TOTAL",
            amount(self.lines.iter().map(|line| line.3).sum())
        )
    }

    fn xml(&self) -> String {
        let lines = self.lines.iter().map(|(item, text, qty, cents)| {
            format!("<line item=\"{item:08}\"><description>{text}</description><qty>{qty}</qty><amount>{}</amount></line>", amount(*cents).replace(',', ""))
        });
        format!(
            "<invoice><number>{:08}</number><customer>{}</customer><date>2026-03-{:02}</date>{}</invoice>\n",
            self.number,
            self.customer,
            self.day,
            lines.collect::<String>()
        )
    }

    fn json(&self) -> String {
        let lines = self.lines.iter().map(|(item, text, qty, cents)| {
            format!(
                r#"{{"item":"{item:08}","description":"{text}","qty":{qty},"amount":{}}}"#,
                amount(*cents).replace(',', "")
            )
        });
        format!(
            r#"{{"number":"{:08}","customer":"{}","date":"2026-03-{:02}","line":[{}]}}"#,
            self.number,
            self.customer,
            self.day,
            lines.collect::<Vec<_>>().join(",")
        )
    }

    /// Each word of the report at its own place, with no spaces drawn between them.
    fn drawing(&self) -> String {
        let mut drawing = String::from("BT /F 10 Tf\n");
        for (line, row) in self.report().lines().zip(0..) {
            for word in line.split_whitespace() {
                let column = word.as_ptr().addr() - line.as_ptr().addr();
                drawing +=
                    &format!("1 0 0 1 {} {} Tm ({word}) Tj\n", 60 + 6 * column, 780 - 14 * row);
            }
        }
        drawing + "ET"
    }
}

/// Writes `count` invoices in the format of an extension.
pub fn write(path: &Path, extension: &str, count: u64) -> io::Result<()> {
    let mut rng = Rng::with_seed(11);
    let names = words(20_000, 3..=6, &mut rng);
    let mut invoices = (0..count).map(|number| {
        let lines: Vec<_> = (0..rng.u8(1..=12))
            .map(|_| {
                let item = rng.usize(1..50_000);
                (item, names[item % names.len()].as_str(), rng.u32(1..=90), 10 * rng.u64(1..50_000))
            })
            .collect();
        Invoice {
            number,
            customer: &names[number as usize % names.len()],
            day: number % 28 + 1,
            lines,
        }
    });
    let mut file = BufWriter::new(File::create(path)?);
    match extension {
        "txt" => invoices.try_for_each(|invoice| write!(file, "{}\x0c", invoice.report()))?,
        "xml" => {
            writeln!(file, "<invoices>")?;
            invoices.try_for_each(|invoice| file.write_all(invoice.xml().as_bytes()))?;
            writeln!(file, "</invoices>")?;
        }
        "json" => {
            write!(file, r#"{{"invoice":["#)?;
            invoices.try_for_each(|invoice| {
                writeln!(file, "{}{}", if invoice.number > 0 { "," } else { "" }, invoice.json())
            })?;
            writeln!(file, "]}}")?;
        }
        _ => file.write_all(&pdf(invoices.map(|invoice| invoice.drawing()).collect())?)?,
    }
    file.flush()
}

fn pdf(pages: Vec<String>) -> io::Result<Vec<u8>> {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)).collect();
    let mut objects: Vec<Vec<u8>> = vec![
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        format!("<</Type/Pages/Count {}/Kids[{kids}]>>", pages.len()).into(),
        "<</Type/Font/Subtype/Type1/BaseFont/Courier>>".into(),
    ];
    for drawing in pages {
        let content = objects.len() + 2;
        objects.push(format!("<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>/Contents {content} 0 R>>").into());
        let mut packer =
            flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
        packer.write_all(drawing.as_bytes())?;
        let packed = packer.finish()?;
        objects.push(
            [
                format!("<</Filter/FlateDecode/Length {}>>stream\n", packed.len()).as_bytes(),
                &packed,
                b"\nendstream",
            ]
            .concat(),
        );
    }
    let (mut bytes, size) = (b"%PDF-1.4\n".to_vec(), objects.len() + 1);
    let mut index = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (object, number) in objects.iter().zip(1..) {
        index += &format!("{:010} 00000 n \n", bytes.len());
        bytes.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
    }
    let start = bytes.len();
    write!(bytes, "{index}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n")?;
    Ok(bytes)
}
