//! Native and Forge pipelines, parsed and bound. No file that they name is opened.
#![no_main]

use std::sync::Arc;

use siftload_core::source::RecordSource;
use siftload_dsl::syntax::Values;
use siftload_dsl::{Diagnostics, DiscoveredSchema, Environment};
use siftload_forge::Forge;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut diagnostics = Diagnostics::new("p.xml", text);
    let environment =
        Environment { dialect: Some(Arc::new(Forge::default())), ..Environment::default() };
    let pipeline = siftload_dsl::parse(&environment, &mut diagnostics);
    siftload_fuzz::save("in.csv", "sku,brand,price\n1,a,2\n");
    let open = |source: &siftload_dsl::syntax::Source| {
        let (base, from) = (siftload_fuzz::folder().into(), "in.csv".into());
        siftload_extract::Source::open(siftload_extract::SourceOptions {
            base,
            from,
            ..source.options.clone()
        })
        .ok()
        .map(|source| source.describe())
    };
    let sources: Vec<_> = pipeline.flow.files().map(open).collect();
    let dimensions: Vec<_> = pipeline
        .dimensions
        .iter()
        .map(|own| match &own.values {
            Some(Values::Inline(values, _)) => Some(values.declared()),
            _ => None,
        })
        .collect();
    siftload_dsl::bind(
        &pipeline,
        &sources,
        &dimensions,
        &mut DiscoveredSchema::default(),
        &mut diagnostics,
    );
    diagnostics.render(false);
});
