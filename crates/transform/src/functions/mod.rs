//! Operators and functions, one file for each family.

mod arithmetic;
mod compare;
pub(crate) mod exact;
mod list;
mod logic;
mod pattern;
pub(crate) mod temporal;
mod text;

use arrow::datatypes::DataType;
use siftload_core::{Quoted, names};

use crate::expression::Expr;
use crate::rows::{ActiveRows, Arg, KernelResult};

type Compiled = Result<Expr, String>;
/// The names of a function, and what checks a call of it and gives its kernel.
type Function = (&'static [&'static str], fn(Call) -> Compiled);

const FAMILIES: [&[Function]; 7] = [
    arithmetic::FUNCTIONS,
    compare::FUNCTIONS,
    list::FUNCTIONS,
    logic::FUNCTIONS,
    pattern::FUNCTIONS,
    temporal::FUNCTIONS,
    text::FUNCTIONS,
];

/// The name of every function and operator.
pub fn function_names() -> impl Iterator<Item = &'static str> + Clone {
    FAMILIES.into_iter().flatten().flat_map(|(names, _)| names.iter().copied())
}

pub(crate) fn call(name: &str, args: Vec<Expr>) -> Compiled {
    let Some((_, compile)) =
        FAMILIES.into_iter().flatten().find(|(names, _)| names.contains(&name))
    else {
        let hint = names::closest(name, function_names().filter(|known| known.len() > 2))
            .map(|known| format!("; did you mean {known}?"));
        return Err(format!(
            "there is no function or operator {}{}",
            Quoted(name),
            hint.unwrap_or_default()
        ));
    };
    compile(Call { name: name.into(), args }).map_err(|reason| format!("{name}: {reason}"))
}

struct Call {
    name: String,
    args: Vec<Expr>,
}

impl Call {
    fn arity(self, least: usize, most: usize) -> Result<Self, String> {
        let wanted = match (least, most) {
            _ if (least..=most).contains(&self.args.len()) => return Ok(self),
            (1, 1) => "1 argument".into(),
            _ if least == most => format!("{least} arguments"),
            (_, usize::MAX) => format!("{least} or more arguments"),
            _ => format!("{least} to {most} arguments"),
        };
        Err(format!("it takes {wanted}, not {}", self.args.len()))
    }

    /// Brings the arguments to these types. The last `optional` may be left out.
    fn takes(self, types: &[DataType], optional: usize) -> Result<Self, String> {
        let Self { name, args } = self.arity(types.len() - optional, types.len())?;
        Ok(Self {
            name,
            args: args
                .into_iter()
                .zip(types)
                .map(|(arg, to)| arg.coerce(to))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Takes out an argument that must be text known before any row is.
    fn literal(&mut self, place: usize, what: &str) -> Result<Option<String>, String> {
        if place >= self.args.len() {
            return Ok(None);
        }
        let text = self.args.remove(place).as_literal().map(str::to_owned);
        text.map(Some).ok_or_else(|| format!("the {what} must be text in quotes, or a parameter"))
    }

    fn gives(
        self,
        data_type: DataType,
        kernel: impl Fn(&[Arg], &mut ActiveRows) -> KernelResult + Send + Sync + 'static,
    ) -> Compiled {
        Ok(Expr::strict(data_type, self.args, kernel))
    }
}
