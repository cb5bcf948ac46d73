//! Matching against a dimension in memory. Whatever must be saved or refused takes a run instead.

use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, Int64Array, NullBufferBuilder, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use pyo3::prelude::*;
use rayon::prelude::*;
use siftload::{Diagnostics, Error};
use siftload_core::flow::on_threads;
use siftload_core::plain::exact_cast;
use siftload_dsl::{Environment, syntax};
use siftload_matcher::{Input, Label, Lookup, Matcher, Query, Suggester, Unmatched};

use crate::errors::{Result, Stop, guarded};
use crate::job;
use crate::outputs::Table;

/// Up to here, starting threads would take longer than the work.
const FEW_ROWS: usize = 32 << 10;

/// The id, the name and the path of a value, and the confidence in it.
type Suggested = (i64, String, String, u8);

/// A `<match>`, parsed once for many calls.
#[pyclass(frozen, module = "siftload._native")]
pub struct MatchRule(Arc<syntax::Match>);

#[pymethods]
impl MatchRule {
    #[new]
    fn new(name: &str, pipeline: &str) -> Result<Self> {
        let mut diagnostics = Diagnostics::new(name, pipeline);
        let parsed = siftload_dsl::parse(&Environment::default(), &mut diagnostics);
        let step = parsed.flow.matches().next().filter(|_| diagnostics.errors() == 0).cloned();
        Ok(Self(step.ok_or_else(|| Error::Pipeline(diagnostics.into()))?.into()))
    }
}

/// A dimension as some run has left it.
#[pyclass(frozen, module = "siftload._native")]
pub struct Values {
    matcher: Arc<Matcher>,
    suggester: Arc<OnceLock<Suggester>>,
}

impl Values {
    pub fn new(matcher: Arc<Matcher>) -> Self {
        Self { matcher, suggester: Arc::default() }
    }
}

/// The columns that a match writes for some rows, unless a run must decide on them. A run also has
/// the better words for what is wrong with them.
fn look_up(matcher: &Matcher, step: &syntax::Match, rows: &RecordBatch) -> Option<RecordBatch> {
    let (columns, matchers) = (&rows.columns()[..1], &[matcher]);
    let within = match rows.column_by_name("within") {
        Some(ids) => {
            Some(exact_cast(ids, &DataType::Int64).ok().filter(|_| ids.data_type().is_integer())?)
        }
        None => None,
    };
    let input = Input {
        scope: rows.column_by_name("scope"),
        within: within.as_ref().map(AsArray::as_primitive),
        ..Input::new(columns)
    };
    let lookup =
        Lookup::new(matchers, &step.options, input).ok().filter(|lookup| !lookup.would_grow())?;
    let found = lookup.finish(matchers);
    if found.counts.unmatched > 0
        && (step.options.unmatched == Unmatched::Reject || step.limits.unmatched.is_some())
    {
        return None;
    }
    let values = step
        .into
        .iter()
        .map(|(label, _)| found.assigned[0].column(matcher.dimension(), *label).ok());
    let values = values.collect::<Option<Vec<_>>>()?;
    let fields = step
        .into
        .iter()
        .zip(&values)
        .map(|((_, name), values)| Field::new(&name.value, values.data_type().clone(), true));
    RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), values).ok()
}

/// Puts the ids of each batch in their place in one array, while they are in the cache.
fn joined_ids(
    batches: &[RecordBatch],
    look_up: impl Fn(&RecordBatch) -> Option<RecordBatch> + Sync,
) -> Option<RecordBatch> {
    let mut all = vec![0; batches.iter().map(RecordBatch::num_rows).sum()];
    let mut rest = &mut all[..];
    let places: Vec<&mut [i64]> =
        batches.iter().filter_map(|rows| rest.split_off_mut(..rows.num_rows())).collect();
    let fill = |(rows, place): (&RecordBatch, &mut [i64])| {
        let found = look_up(rows)?;
        place.copy_from_slice(found.column(0).as_primitive::<Int64Type>().values());
        Some((
            found.schema(),
            found.column(0).nulls().cloned().unwrap_or_else(|| NullBuffer::new_valid(place.len())),
        ))
    };
    let found = batches.par_iter().zip(places).map(fill).collect::<Option<Vec<_>>>()?;
    let mut valid = NullBufferBuilder::new(all.len());
    found.iter().for_each(|(_, nulls)| valid.append_buffer(nulls));
    RecordBatch::try_new(
        found[0].0.clone(),
        vec![Arc::new(Int64Array::new(all.into(), valid.finish()))],
    )
    .ok()
}

fn table(batches: Option<Vec<RecordBatch>>) -> Option<Table> {
    batches.map(|batches| Table { schema: batches[0].schema(), batches })
}

#[pymethods]
impl Values {
    fn __len__(&self) -> usize {
        self.matcher.dimension().values().len()
    }

    /// `rows` has the values, and perhaps the columns `scope` and `within`.
    fn find(&self, py: Python, rule: &MatchRule, rows: &Table) -> PyResult<Option<Table>> {
        let (matcher, step, mut batches) =
            (self.matcher.clone(), rule.0.clone(), rows.batches.clone());
        batches.extend(batches.is_empty().then(|| RecordBatch::new_empty(rows.schema.clone())));
        if rows.schema.field(0).data_type().is_floating()
            && matcher.dimension().intervals().is_empty()
        {
            // pandas makes floats of whole numbers with a gap, and "1.0" is not "1".
            return Err(Stop::usage(r#"floats are matched only to ranges; cast them to integers or text, as with astype("Int64")"#).into());
        } else if step.log.is_some() {
            return Ok(None);
        } else if rows.__len__() <= FEW_ROWS {
            return Ok(guarded(|| {
                Ok(table(batches.iter().map(|rows| look_up(&matcher, &step, rows)).collect()))
            })?);
        }
        job::run(py, None, move |settings| {
            let look_up = |rows: &RecordBatch| {
                settings.disk.cancel.check().ok().and_then(|()| look_up(&matcher, &step, rows))
            };
            let gives_ids = matches!(step.into[..], [(Label::Id, _)])
                && !step.options.gives_list([batches[0].column(0).data_type()]);
            Ok(table(on_threads(0, || match gives_ids {
                true => joined_ids(&batches, look_up).map(|ids| vec![ids]),
                false => batches.par_iter().map(look_up).collect(),
            })))
        })
    }

    /// Returns the suggestions for each text.
    fn suggest(
        &self,
        py: Python,
        texts: crate::inputs::Chunks,
        most: usize,
    ) -> PyResult<Vec<Vec<Suggested>>> {
        const AT_ONCE: usize = 4096;
        let (matcher, suggester) = (self.matcher.clone(), self.suggester.clone());
        job::run(py, None, move |settings| {
            let arrays = texts
                .0
                .iter()
                .map(|array| exact_cast(array, &DataType::LargeUtf8))
                .collect::<Result<Vec<_>, _>>()?;
            let texts = arrays.iter().flat_map(|array| array.as_string::<i64>());
            let queries: Vec<Query> = texts
                .map(|text| Query { text: text.unwrap_or_default(), ..Query::default() })
                .collect();
            on_threads(0, || {
                let (dimension, mut all) = (matcher.dimension(), Vec::new());
                let suggester = suggester.get_or_init(|| Suggester::new(dimension));
                for queries in queries.chunks(AT_ONCE) {
                    settings.disk.cancel.check().map_err(|_| Stop::from(Error::Interrupted))?;
                    all.extend(suggester.suggest(dimension, queries, most).into_iter().map(
                        |found| {
                            let describe = |siftload_matcher::Suggestion { value, confidence }| {
                                (
                                    dimension.id(value),
                                    dimension.name(value).into(),
                                    dimension.path(value),
                                    confidence,
                                )
                            };
                            found.into_iter().map(describe).collect()
                        },
                    ));
                }
                Ok(all)
            })
        })
    }

    fn export(&self, py: Python) -> Result<Table> {
        let batches: Vec<RecordBatch> =
            py.detach(|| guarded(|| Ok(self.matcher.dimension().export().collect())))?;
        Ok(Table {
            schema: batches.first().map_or_else(|| Schema::empty().into(), RecordBatch::schema),
            batches,
        })
    }
}
