//! Numbers, dates, times and lists. The first line is also tried as a date format, and as the
//! layout of a date in a file's name.
#![no_main]

use siftload_core::value::{DecimalMark, ValueFormat};
use siftload_extract::AsOf;

const TYPES: &str =
    "integer float decimal(9,2) decimal(38,10) boolean date time timestamp list(text) list(float)";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (layout, text) = text.split_once('\n').unwrap_or(("", text));
    for layout in [layout, "%Y-%m-%d", "%Y%m%d_%H%M", "%b %Y", "%G-W%V", "%s"] {
        let _ = layout.parse::<AsOf>().map(|as_of| as_of.find(text.as_ref()));
    }
    for field_type in TYPES.split(' ') {
        let plain = ValueFormat::new(field_type.parse().unwrap());
        // Padding takes a value past the quick readers, to the full ones.
        let [quick, full] =
            [text.trim().to_owned(), format!(" {text} ")].map(|text| plain.read_one(&text).ok());
        assert_eq!(quick, full);
        let (decimal, pattern) = (Some(DecimalMark::Comma), layout.parse().ok());
        let _ = ValueFormat { decimal, pattern, round: true, implied: 3, ..plain }.read_one(text);
    }
});
