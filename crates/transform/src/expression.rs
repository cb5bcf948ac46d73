//! Typed expressions, and their evaluation.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullArray, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use siftload_core::value::{CellError, FieldType};

use crate::formula::FormulaTerm;
use crate::rows::{ActiveRows, Arg, KernelResult};
use crate::{Formula, FormulaError, functions, types};

/// An expression whose types are known. Any number of threads may share it.
#[derive(Debug, Clone)]
pub struct Expression {
    root: Expr,
    pub(crate) text: String,
    /// The names of its inputs.
    pub(crate) fields: Vec<String>,
}

/// The result of an expression for a batch.
#[derive(Debug)]
pub struct Evaluated {
    /// One value for each row. Those of rows that are not live, or have a fault, mean nothing.
    pub values: ArrayRef,
    /// The first fault of each row that has one, in row order.
    pub faults: Vec<CellError>,
}

impl Formula {
    /// Checks the types, given one for each of the [`fields`](Self::fields).
    ///
    /// # Errors
    ///
    /// Says which part of the formula has a type that does not fit.
    pub fn compile(&self, fields: &[DataType]) -> Result<Expression, FormulaError> {
        let root = self.typed(&self.term, fields).map_err(FormulaError)?;
        // A column of nothing but nulls still needs a type that files can hold.
        let root = if root.data_type.is_null() {
            root.coerce(&DataType::Utf8).map_err(FormulaError)?
        } else {
            root
        };
        Ok(Expression {
            root,
            text: self.text.clone(),
            fields: self.fields.iter().map(|path| path.join(".")).collect(),
        })
    }

    /// The same, for an expression that must be true or false.
    ///
    /// # Errors
    ///
    /// Says which part of the formula has a type that does not fit.
    pub fn compile_condition(&self, fields: &[DataType]) -> Result<Expression, FormulaError> {
        let expression = self.compile(fields)?;
        let found = FieldType::describe(expression.data_type());
        let root = expression.root.coerce(&DataType::Boolean).map_err(|_| {
            FormulaError(format!("a condition is true or false, and this is {found}"))
        })?;
        Ok(Expression { root, ..expression })
    }
}

impl Formula {
    fn typed(&self, term: &FormulaTerm, fields: &[DataType]) -> Result<Expr, String> {
        match term {
            FormulaTerm::Field(input) => {
                Ok(Expr::input(*input, fields.get(*input).ok_or("a field has no type")?.clone()))
            }
            FormulaTerm::Text(text) => {
                Ok(Expr::constant(Arc::new(StringArray::from(vec![text.as_str()]))))
            }
            FormulaTerm::Number(digits) => types::number_literal(digits),
            FormulaTerm::Boolean(truth) => {
                Ok(Expr::constant(Arc::new(BooleanArray::from(vec![*truth]))))
            }
            FormulaTerm::Moment(micros) => Ok(functions::temporal::moment(*micros)),
            FormulaTerm::Null => Ok(Expr::constant(Arc::new(NullArray::new(1)))),
            FormulaTerm::Cast { term, to, or_null } => {
                self.typed(term, fields)?.widen().cast(&to.data_type(), *or_null)
            }
            FormulaTerm::Call(name, args) => {
                let typed = args
                    .iter()
                    .map(|arg| Ok(self.typed(arg, fields)?.widen()))
                    .collect::<Result<_, String>>()?;
                functions::call(name, typed)
                    .map_err(|reason| reason + &self.field_types(args, fields))
            }
        }
    }

    /// Names the fields among a call's arguments, one of which is likely the cause of its error.
    fn field_types(&self, args: &[FormulaTerm], fields: &[DataType]) -> String {
        let describe = |arg: &FormulaTerm| match arg {
            FormulaTerm::Field(input) => Some(format!(
                "{} is {}",
                self.fields[*input].join("."),
                FieldType::describe(&fields[*input])
            )),
            _ => None,
        };
        let described: Vec<String> = args.iter().filter_map(describe).collect();
        if described.is_empty() { String::new() } else { format!(" ({})", described.join(", ")) }
    }
}

impl Expression {
    /// The type of its values.
    pub fn data_type(&self) -> &DataType {
        &self.root.data_type
    }

    /// Evaluates it for the live rows. `fields` has a column of each type it was compiled for.
    ///
    /// # Errors
    ///
    /// A row that cannot be computed is no failure here. It fails if the columns have other types,
    /// or the result would be too large.
    pub fn evaluate(
        &self,
        fields: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<Evaluated, ArrowError> {
        self.root.evaluate_whole(fields, live)
    }
}

type StrictKernel = dyn Fn(&[Arg], &mut ActiveRows) -> KernelResult + Send + Sync;
type LazyKernel = dyn Fn(&[Expr], &[ArrayRef], &mut ActiveRows) -> KernelResult + Send + Sync;

#[derive(Clone)]
pub(crate) struct Expr {
    pub data_type: DataType,
    node: ExprNode,
}

#[derive(Clone)]
enum ExprNode {
    Input(usize),
    /// An array of one.
    Constant(ArrayRef),
    Strict(Vec<Expr>, Arc<StrictKernel>),
    /// Evaluates its arguments itself, each only for the rows that need it.
    Lazy(Vec<Expr>, Arc<LazyKernel>),
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({})", self.data_type)
    }
}

impl Expr {
    pub fn input(input: usize, data_type: DataType) -> Self {
        Self { data_type, node: ExprNode::Input(input) }
    }

    pub fn constant(value: ArrayRef) -> Self {
        Self { data_type: value.data_type().clone(), node: ExprNode::Constant(value) }
    }

    /// A call on constants is made now, unless it fails: no row may ever reach it.
    pub fn strict(
        data_type: DataType,
        args: Vec<Self>,
        kernel: impl Fn(&[Arg], &mut ActiveRows) -> KernelResult + Send + Sync + 'static,
    ) -> Self {
        let is_constant = args.iter().all(|arg| arg.as_constant().is_some());
        let call = Self { data_type, node: ExprNode::Strict(args, Arc::new(kernel)) };
        match is_constant.then(|| call.evaluate_whole(&[], &BooleanBuffer::new_set(1))) {
            Some(Ok(Evaluated { values, faults })) if faults.is_empty() => Self::constant(values),
            _ => call,
        }
    }

    pub fn lazy(
        data_type: DataType,
        args: Vec<Self>,
        kernel: impl Fn(&[Self], &[ArrayRef], &mut ActiveRows) -> KernelResult + Send + Sync + 'static,
    ) -> Self {
        Self { data_type, node: ExprNode::Lazy(args, Arc::new(kernel)) }
    }

    pub fn as_constant(&self) -> Option<&ArrayRef> {
        if let ExprNode::Constant(value) = &self.node { Some(value) } else { None }
    }

    pub fn evaluate(&self, inputs: &[ArrayRef], rows: &mut ActiveRows) -> Result<Arg, ArrowError> {
        let array = match &self.node {
            ExprNode::Constant(value) => {
                return Ok(Arg { array: value.clone(), is_constant: true });
            }
            ExprNode::Input(input) => match inputs.get(*input) {
                Some(column)
                    if column.len() == rows.len() && *column.data_type() == self.data_type =>
                {
                    column.clone()
                }
                _ => {
                    return Err(ArrowError::InvalidArgumentError(format!(
                        "input {input} is not {} values of {}",
                        rows.len(),
                        self.data_type
                    )));
                }
            },
            ExprNode::Strict(args, kernel) => kernel(
                &args
                    .iter()
                    .map(|arg| arg.evaluate(inputs, rows))
                    .collect::<Result<Vec<_>, _>>()?,
                rows,
            )?,
            ExprNode::Lazy(args, kernel) => kernel(args, inputs, rows)?,
        };
        // Arrow's kernels give one value if all their arguments are constants.
        Ok(Arg { is_constant: array.len() != rows.len(), array })
    }

    pub fn evaluate_whole(
        &self,
        inputs: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<Evaluated, ArrowError> {
        let mut faults = Vec::new();
        let values = self
            .evaluate(inputs, &mut ActiveRows { live, faults: &mut faults })?
            .expand(live.len())?;
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        Ok(Evaluated { values, faults })
    }
}
