//! Binds the components of a `.epx`. Those after the last cache or assembler are the steps of the
//! plan's flow, and the others its feed.

use crate::eval::{Assembly, Property};

use super::Lowering;
use crate::feed::ComponentOutput;
use crate::syntax::{Component, ForgeProject};
use siftload_dsl::OpenedSchema;
use siftload_dsl::dialect::Scope;
use siftload_dsl::plan::{Flow, InputSlot};

/// Whether an adapter above a component has no records, and so no properties.
fn has_empty_input(project: &ForgeProject, place: usize, files: &[OpenedSchema]) -> bool {
    match &project.components[place] {
        Component::Adapter(file) => {
            files[*file].as_ref().is_some_and(|schema| schema.fields.fields().is_empty())
        }
        Component::Assembler(_, _, sides) => {
            sides.iter().any(|(side, _)| has_empty_input(project, *side, files))
        }
        Component::Manipulator(source, _) | Component::Mapper(source, _) => {
            has_empty_input(project, *source, files)
        }
    }
}

impl Lowering<'_, '_> {
    /// `None` if a file or a component is missing, which has been reported.
    pub(crate) fn bind_project(
        &mut self,
        project: &ForgeProject,
        files: &[OpenedSchema],
    ) -> Option<Flow> {
        let mut trunk = vec![project.components.len().checked_sub(1)?];
        while let Component::Manipulator(source, _) | Component::Mapper(source, _) =
            &project.components[trunk[0]]
        {
            trunk.insert(0, *source);
        }
        self.is_in_feed = true;
        let fed = self.bind_feed(project, trunk[0], files);
        self.is_in_feed = false;
        let (feed, properties) = fed?;
        self.has_empty_input = has_empty_input(project, trunk[0], files);
        self.hook_loads();
        let (inputs, mut mapped) = (self.start(&properties), None::<Vec<String>>);
        for place in trunk.iter().copied() {
            match &project.components[place] {
                Component::Manipulator(_, statements) => {
                    self.bind_statements(statements);
                    self.binder.end_stage("RECORD_MANIPULATOR".into(), None);
                }
                Component::Mapper(_, mapper) => {
                    mapped.get_or_insert_default().extend(self.bind_mapper(mapper));
                    self.binder.end_stage(
                        "PROP_MAPPER".into(),
                        Some(self.binder.diagnostics.line(&mapper.span)),
                    );
                }
                _ => {}
            }
            project
                .copies
                .iter()
                .filter(|(source, _)| *source == place)
                .for_each(|(_, to)| self.bind_copy(to));
        }
        for (_, to) in project.copies.iter().filter(|(source, _)| !trunk.contains(source)) {
            self.binder.diagnostics.warning(&to.span, "this output adapter writes no file, as it is not on the way from the last cache or join to the sink");
        }
        self.bind_sink(project, mapped);
        let sink = if project.updates { "UPDATE_ADAPTER" } else { "INDEXER_ADAPTER" };
        self.binder.end_stage(
            sink.into(),
            project.table.as_ref().map(|to| self.binder.diagnostics.line(&to.span)),
        );
        Some(Flow {
            feed: Some(Box::new(feed)),
            shares_ids: true,
            ..self.binder.finish_flow(inputs)
        })
    }

    /// Starts a flow with one source, which has these columns.
    fn start(&mut self, properties: &[Property]) -> Vec<InputSlot> {
        self.binder.scope = Scope { is_case_sensitive: true, ..Scope::default() };
        let input = |(column, property): (usize, &Property)| {
            let slot = self.binder.scope.new_slot(property.gives().data_type(), Vec::new());
            self.binder.scope.here_mut().fields.push((property.name.clone(), slot));
            InputSlot {
                absence: None,
                table: Default::default(),
                data_type: Some(property.gives().data_type()),
                columns: vec![Some(column)],
            }
        };
        properties.iter().enumerate().map(input).collect()
    }

    fn bind_feed(
        &mut self,
        project: &ForgeProject,
        place: usize,
        files: &[OpenedSchema],
    ) -> Option<(ComponentOutput, Vec<Property>)> {
        let properties = |schema: &arrow::datatypes::Schema| {
            schema
                .fields()
                .iter()
                .map(|field| Property {
                    name: field.name().clone(),
                    is_list: field.data_type().is_nested(),
                })
                .collect::<Vec<_>>()
        };
        Some(match &project.components[place] {
            Component::Adapter(file) => {
                (ComponentOutput::File(*file), properties(&files[*file].as_ref()?.fields))
            }
            Component::Assembler(name, joining, sides) => {
                let bound: Vec<_> = sides
                    .iter()
                    .map(|(source, _)| self.bind_feed(project, *source, files))
                    .collect();
                let (feeds, columns): (Vec<_>, Vec<_>) =
                    bound.into_iter().collect::<Option<_>>()?;
                for ((_, key), own) in sides.iter().zip(&columns).filter(|((side, _), _)| {
                    !has_empty_input(project, *side, files) && !self.binder.discovered.is_counting()
                }) {
                    for part in key
                        .iter()
                        .filter(|&part| !own.iter().any(|property| property.name == *part))
                    {
                        let message = format!(
                            "no record of a source of {:?} has the key {part:?}, so none of them matches another",
                            name.value
                        );
                        self.binder
                            .diagnostics
                            .warning(&name.span, message)
                            .suggest(part, own.iter().map(|property| property.name.as_str()));
                    }
                }
                let assembly = Assembly::new(
                    name,
                    *joining,
                    columns.into_iter().zip(sides.iter().map(|(_, key)| key.clone())).collect(),
                );
                let properties = assembly.properties().to_vec();
                (ComponentOutput::Assembly(feeds, assembly.into()), properties)
            }
            Component::Manipulator(source, statements) => {
                let (feed, columns) = self.bind_feed(project, *source, files)?;
                let inputs = self.start(&columns);
                self.bind_statements(statements);
                let flow = self.binder.finish_flow(inputs);
                let given = properties(&flow.output.schema);
                (ComponentOutput::Steps(feed.into(), flow.into()), given)
            }
            Component::Mapper(_, mapper) => {
                self.binder.diagnostics.error(&mapper.span, "a PROP_MAPPER before a join, or a cache that combines or drops records, is not supported").help("move it after the last of those");
                return None;
            }
        })
    }
}
