//! SQL text to a small tree, in which every operator is a call.

mod sql;

use std::time::SystemTime;

use siftload_core::value::FieldType;
use siftload_core::{Quoted, names};
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use self::sql::parse_sql;
use crate::functions::temporal::{CLOCKS, micros};

const MAX_DEPTH: usize = 200;
const SUMMARIES: [&str; 6] = ["avg", "count", "len", "max", "min", "sum"];
const MAX_TERMS: usize = 100_000;
/// Stands for a parameter while the text is parsed, so that no value can become syntax.
const PARAMETER: char = '\u{f8f0}';

/// Why a text is not an expression, or does not fit its fields.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
#[non_exhaustive]
pub struct FormulaError(pub String);

/// A parsed expression whose fields have no types yet.
#[derive(Debug, Clone)]
pub struct Formula {
    pub(crate) term: FormulaTerm,
    pub(crate) text: String,
    pub(crate) fields: Vec<Vec<String>>,
}

#[derive(Debug, Clone)]
pub(crate) enum FormulaTerm {
    Field(usize),
    Text(String),
    Number(String),
    Boolean(bool),
    /// Microseconds since 1970.
    Moment(i64),
    Null,
    Call(String, Vec<FormulaTerm>),
    Cast {
        term: Box<FormulaTerm>,
        to: FieldType,
        or_null: bool,
    },
}

impl Formula {
    /// Parses a SQL scalar expression. `parameter` gives the value of each `${name}`, which is a
    /// literal, or part of one inside quotes.
    ///
    /// # Errors
    ///
    /// Says what is wrong with the text, or which parameter has no value.
    pub fn parse(
        text: &str,
        parameter: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<Self, FormulaError> {
        let mut lowering = FormulaParser { parameters: Vec::new(), fields: Vec::new(), terms: 0 };
        let masked = lowering.mask_parameters(text, parameter).map_err(FormulaError)?;
        let term =
            parse_sql(&masked).and_then(|expr| lowering.term(&expr, 0)).map_err(FormulaError)?;
        Ok(Self { term, text: text.trim().into(), fields: lowering.fields })
    }

    /// Fixes what `now()` and `current_date` give. Otherwise each reads the clock as it is compiled.
    pub fn at(mut self, now: SystemTime) -> Self {
        fn visit(term: &mut FormulaTerm, micros: i64) {
            match term {
                FormulaTerm::Call(name, args)
                    if args.is_empty() && CLOCKS.contains(&name.as_str()) =>
                {
                    let to =
                        if name == "current_date" { FieldType::Date } else { FieldType::Timestamp };
                    *term = FormulaTerm::Cast {
                        term: FormulaTerm::Moment(micros).into(),
                        to,
                        or_null: false,
                    }
                }
                FormulaTerm::Call(_, args) => args.iter_mut().for_each(|arg| visit(arg, micros)),
                FormulaTerm::Cast { term, .. } => visit(term, micros),
                _ => {}
            }
        }
        visit(&mut self.term, micros(now));
        self
    }

    /// The fields that it reads, each once. `items.amount` has two parts.
    pub fn fields(&self) -> &[Vec<String>] {
        &self.fields
    }

    /// Takes out each summary of a whole list, such as `sum(items.amount)`, for which `is_apart`
    /// holds of the field. Each becomes a further field, in the order of the returned formulas,
    /// which come with the numbers of their own fields.
    pub fn without_summaries(
        &self,
        is_apart: impl Fn(usize) -> bool,
    ) -> (Self, Vec<(Self, usize)>) {
        fn visit(term: &mut FormulaTerm, take: &mut impl FnMut(&str, usize) -> Option<usize>) {
            match term {
                FormulaTerm::Call(name, args) => match args[..] {
                    [FormulaTerm::Field(list)] if let Some(own) = take(name, list) => {
                        *term = FormulaTerm::Field(own)
                    }
                    _ => args.iter_mut().for_each(|arg| visit(arg, take)),
                },
                FormulaTerm::Cast { term, .. } => visit(term, take),
                _ => {}
            }
        }
        let (mut rest, mut taken) = (self.clone(), Vec::new());
        visit(&mut rest.term, &mut |name, list| {
            (SUMMARIES.contains(&name) && is_apart(list)).then_some(())?;
            let text = format!("{name}({})", self.fields[list].join("."));
            let term = FormulaTerm::Call(name.into(), vec![FormulaTerm::Field(0)]);
            rest.fields.push(vec![text.clone()]);
            taken.push((Self { term, text, fields: vec![self.fields[list].clone()] }, list));
            Some(rest.fields.len() - 1)
        });
        (rest, taken)
    }

    /// Forgets the fields that it does not read. Returns the former number of each that is left.
    pub fn prune_fields(&mut self) -> Vec<usize> {
        fn visit(term: &mut FormulaTerm, kept: &mut Vec<usize>) {
            match term {
                FormulaTerm::Field(field) => {
                    kept.extend((!kept.contains(field)).then_some(*field));
                    *field = kept.iter().position(|other| other == field).unwrap_or_default();
                }
                FormulaTerm::Call(_, args) => args.iter_mut().for_each(|arg| visit(arg, kept)),
                FormulaTerm::Cast { term, .. } => visit(term, kept),
                _ => {}
            }
        }
        let mut kept = Vec::new();
        visit(&mut self.term, &mut kept);
        self.fields = kept.iter().map(|&field| self.fields[field].clone()).collect();
        kept
    }
}

struct FormulaParser {
    parameters: Vec<String>,
    fields: Vec<Vec<String>>,
    terms: usize,
}

impl FormulaParser {
    fn mask_parameters(
        &mut self,
        text: &str,
        parameter: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<String, String> {
        if text.contains(PARAMETER) {
            return Err("the expression holds the private character U+F8F0".into());
        }
        let masked = siftload_core::template::fill(text, |name| {
            self.parameters.push(parameter(name)?);
            Some(format!("{PARAMETER}{}{PARAMETER}", self.parameters.len() - 1))
        });
        masked.map_err(|error| error.to_string())
    }

    fn unmask(&self, text: &str) -> String {
        let parts = text.split(PARAMETER).enumerate();
        let value = |number: &str| {
            number
                .parse()
                .ok()
                .and_then(|number: usize| self.parameters.get(number))
                .map_or("", String::as_str)
        };
        parts.map(|(place, part)| if place % 2 == 1 { value(part) } else { part }).collect()
    }

    fn field(&mut self, parts: &[ast::Ident]) -> Result<FormulaTerm, String> {
        if let [ident] = parts
            && ident.quote_style.is_none()
            && matches!(ident.value.split(PARAMETER).collect::<Vec<_>>()[..], ["", _, ""])
        {
            return Ok(FormulaTerm::Text(self.unmask(&ident.value)));
        }
        if parts.iter().any(|part| part.value.contains(PARAMETER)) {
            return Err("a parameter is a value, and cannot be part of a name".into());
        }
        let path: Vec<String> = parts.iter().map(|part| part.value.clone()).collect();
        let same = |other: &Vec<String>| {
            other.len() == path.len() && other.iter().zip(&path).all(|(a, b)| names::same(a, b))
        };
        Ok(FormulaTerm::Field(self.fields.iter().position(same).unwrap_or_else(|| {
            self.fields.push(path);
            self.fields.len() - 1
        })))
    }

    fn call<'a>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'a Expr>,
        depth: usize,
    ) -> Result<FormulaTerm, String> {
        Ok(FormulaTerm::Call(
            name.into(),
            args.into_iter().map(|arg| self.term(arg, depth + 1)).collect::<Result<_, _>>()?,
        ))
    }

    fn term(&mut self, expr: &Expr, depth: usize) -> Result<FormulaTerm, String> {
        self.terms += 1;
        if depth > MAX_DEPTH || self.terms > MAX_TERMS {
            return Err(format!(
                "the expression is past the limit of {MAX_DEPTH} levels or {MAX_TERMS} terms"
            ));
        }
        let not_if = |negated: bool, term: FormulaTerm| {
            if negated { FormulaTerm::Call("not".into(), vec![term]) } else { term }
        };
        let unsupported = || {
            Err(format!(
                "{} is not supported in an expression",
                Quoted(&expr.to_string().replace(PARAMETER, "$"))
            ))
        };
        match expr {
            Expr::Identifier(ident) => self.field(std::slice::from_ref(ident)),
            Expr::CompoundIdentifier(parts) => self.field(parts),
            Expr::Nested(inner) => self.term(inner, depth + 1),
            Expr::Value(value) => self.literal(&value.value).map_or_else(unsupported, Ok),
            Expr::UnaryOp { op, expr } => {
                self.call(&op.to_string().to_lowercase(), [&**expr], depth)
            }
            Expr::BinaryOp {
                left,
                op: op @ (ast::BinaryOperator::Plus | ast::BinaryOperator::Minus),
                right,
            } if let Expr::Interval(interval) = &**right => self.shift(left, op, interval, depth),
            Expr::BinaryOp { left, op, right } => {
                self.call(&op.to_string().to_lowercase(), [&**left, right], depth)
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => Ok(not_if(
                matches!(expr, Expr::IsNotNull(_)),
                self.call("is null", [&**inner], depth)?,
            )),
            Expr::IsTrue(inner)
            | Expr::IsNotTrue(inner)
            | Expr::IsFalse(inner)
            | Expr::IsNotFalse(inner) => {
                let args = vec![
                    self.term(inner, depth + 1)?,
                    FormulaTerm::Boolean(matches!(expr, Expr::IsTrue(_) | Expr::IsNotTrue(_))),
                ];
                Ok(not_if(
                    matches!(expr, Expr::IsTrue(_) | Expr::IsFalse(_)),
                    FormulaTerm::Call("is distinct from".into(), args),
                ))
            }
            Expr::IsDistinctFrom(a, b) | Expr::IsNotDistinctFrom(a, b) => Ok(not_if(
                matches!(expr, Expr::IsNotDistinctFrom(..)),
                self.call("is distinct from", [&**a, b], depth)?,
            )),
            Expr::In { expr, target: ast::InTarget::List(list), negated, .. } => {
                Ok(not_if(*negated, self.call("in", [&**expr].into_iter().chain(list), depth)?))
            }
            Expr::Between { expr, negated, low, high } => {
                Ok(not_if(*negated, self.call("between", [&**expr, low, high], depth)?))
            }
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let name = if matches!(expr, Expr::Like { .. }) { "like" } else { "ilike" };
                Ok(not_if(
                    *negated,
                    self.call(
                        name,
                        [&**text, pattern].into_iter().chain(escape_char.as_deref()),
                        depth,
                    )?,
                ))
            }
            Expr::Cast { kind, expr, data_type, format: None } => {
                let or_null = matches!(kind, ast::CastKind::TryCast | ast::CastKind::SafeCast);
                Ok(FormulaTerm::Cast {
                    term: self.term(expr, depth + 1)?.into(),
                    to: field_type(&data_type.to_string())?,
                    or_null,
                })
            }
            Expr::TypedString(typed) => match self.literal(&typed.value.value) {
                Some(term) => Ok(FormulaTerm::Cast {
                    term: term.into(),
                    to: field_type(&typed.data_type.to_string())?,
                    or_null: false,
                }),
                None => unsupported(),
            },
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), depth)
            }
            Expr::Extract { field, expr, .. } => Ok(FormulaTerm::Call(
                "date_part".into(),
                vec![FormulaTerm::Text(field.to_string()), self.term(expr, depth + 1)?],
            )),
            Expr::Ceil {
                expr: inner,
                field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime),
            } => self.call("ceil", [&**inner], depth),
            Expr::Floor {
                expr: inner,
                field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime),
            } => self.call("floor", [&**inner], depth),
            Expr::Position { expr, r#in } => self.call("strpos", [&**r#in, expr], depth),
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => self.call(
                "substr",
                [&**expr, from].into_iter().chain(substring_for.as_deref()),
                depth,
            ),
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.call(
                    name,
                    [&**expr]
                        .into_iter()
                        .chain(trim_what.as_deref())
                        .chain(trim_characters.iter().flatten()),
                    depth,
                )
            }
            Expr::Array(array) => self.call("list_value", &array.elem, depth),
            Expr::CompoundFieldAccess { root, access_chain }
                if let [ast::AccessExpr::Subscript(ast::Subscript::Index { index })] =
                    &access_chain[..] =>
            {
                self.call("list_extract", [&**root, index], depth)
            }
            Expr::Function(function) => self.function(function, depth).unwrap_or_else(unsupported),
            _ => unsupported(),
        }
    }

    fn literal(&self, value: &ast::Value) -> Option<FormulaTerm> {
        Some(match value {
            ast::Value::Number(digits, _) => FormulaTerm::Number(digits.clone()),
            ast::Value::SingleQuotedString(text) => FormulaTerm::Text(self.unmask(text)),
            ast::Value::Boolean(truth) => FormulaTerm::Boolean(*truth),
            ast::Value::Null => FormulaTerm::Null,
            _ => return None,
        })
    }

    fn function(
        &mut self,
        function: &ast::Function,
        depth: usize,
    ) -> Option<Result<FormulaTerm, String>> {
        let ast::Function {
            name,
            args,
            parameters: FunctionArguments::None,
            filter: None,
            over: None,
            ..
        } = function
        else {
            return None;
        };
        let args = match args {
            FunctionArguments::None => &[][..],
            FunctionArguments::List(list)
                if list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
            {
                &list.args
            }
            _ => return None,
        };
        let args = args.iter().map(|arg| {
            if let FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) = arg {
                Some(arg)
            } else {
                None
            }
        });
        Some(self.call(
            &name.to_string().to_lowercase().replace(PARAMETER, "$"),
            args.collect::<Option<Vec<_>>>()?,
            depth,
        ))
    }

    /// Conditions and results in turn, and then the result where none holds.
    fn case(
        &mut self,
        operand: Option<&Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Expr>,
        depth: usize,
    ) -> Result<FormulaTerm, String> {
        let mut args = Vec::new();
        for branch in branches {
            args.push(match operand {
                Some(operand) => self.call("=", [operand, &branch.condition], depth + 1)?,
                None => self.term(&branch.condition, depth + 1)?,
            });
            args.push(self.term(&branch.result, depth + 1)?);
        }
        args.push(otherwise.map_or(Ok(FormulaTerm::Null), |result| self.term(result, depth + 1))?);
        Ok(FormulaTerm::Call("case".into(), args))
    }

    /// `day + INTERVAL 3 MONTH` and `day + INTERVAL '3 months'` are `date_add('month', 3, day)`.
    fn shift(
        &mut self,
        moment: &Expr,
        sign: &ast::BinaryOperator,
        interval: &ast::Interval,
        depth: usize,
    ) -> Result<FormulaTerm, String> {
        let (unit, count) = match (&interval.leading_field, self.term(&interval.value, depth + 1)?)
        {
            (Some(unit), count) if interval.last_field.is_none() => (unit.to_string(), count),
            (None, FormulaTerm::Text(ref text))
                if let Some((count, unit)) = text.trim().split_once(' ') =>
            {
                (unit.into(), FormulaTerm::Text(count.into()))
            }
            _ => return Err("write an interval as INTERVAL 3 DAY or INTERVAL '3 days'".into()),
        };
        Ok(FormulaTerm::Call(
            "date_add".into(),
            vec![
                FormulaTerm::Text(unit),
                FormulaTerm::Call(sign.to_string(), vec![count]),
                self.term(moment, depth + 1)?,
            ],
        ))
    }
}

/// The pipeline's own type names, and SQL's for the same.
fn field_type(name: &str) -> Result<FieldType, String> {
    let name = name.to_lowercase().replace("numeric", "decimal");
    let (item, is_list) =
        name.strip_suffix("[]").map_or((name.as_str(), false), |item| (item, true));
    let item = match item {
        "varchar" | "string" => "text",
        "int" | "bigint" | "int64" => "integer",
        "double" | "double precision" | "real" | "float64" => "float",
        "bool" => "boolean",
        "datetime" => "timestamp",
        other => other,
    };
    let text = if is_list { format!("list({item})") } else { item.into() };
    text.parse().map_err(|help| format!("there is no type {}: {help}", Quoted(&name)))
}
