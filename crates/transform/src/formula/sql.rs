//! The dialect of SQL, and the limits on its text.

use super::{MAX_DEPTH, PARAMETER};
use siftload_core::Quoted;
use sqlparser::ast::Expr;
use sqlparser::dialect::Dialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

/// The parser builds a chain of operators as deep as it is long, and drops it by recursion.
const MAX_OPERATORS: usize = 1000;

#[derive(Debug)]
struct Sql;

impl Dialect for Sql {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_' || c == PARAMETER
    }

    fn is_identifier_part(&self, c: char) -> bool {
        self.is_identifier_start(c) || c.is_numeric()
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    /// `||` binds more loosely than arithmetic, as in PostgreSQL and DuckDB.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        (parser.peek_token_ref().token == Token::StringConcat).then_some(Ok(25))
    }
}

pub(super) fn parse_sql(text: &str) -> Result<Expr, String> {
    let wrong = |error: ParserError| {
        if error == ParserError::RecursionLimitExceeded {
            return format!("the expression is past the limit of {MAX_DEPTH} levels");
        }
        let message = error
            .to_string()
            .replace("sql parser error: ", "")
            .replace("Expected:", "expected")
            .replace(", found: EOF", " at the end");
        format!(
            r#"this is not an expression: {}; a field that is named like a word of SQL goes in "double quotes""#,
            message.split(" at Line").next().unwrap_or_default().replace(PARAMETER, "$")
        )
    };
    let tokens = sqlparser::tokenizer::Tokenizer::new(&Sql, text)
        .tokenize()
        .map_err(|error| wrong(error.into()))?;
    let is_operand = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    if tokens.iter().filter(|token| !is_operand(token)).count() > MAX_OPERATORS {
        return Err(format!(
            "the expression has more than the limit of {MAX_OPERATORS} names and operators"
        ));
    }
    let mut parser = Parser::new(&Sql).with_recursion_limit(MAX_DEPTH + 2).with_tokens(tokens);
    let expr = parser.parse_expr().map_err(wrong)?;
    match parser.peek_token().token {
        Token::EOF => Ok(expr),
        extra => Err(format!(
            r#"{} is not expected here; text goes in 'single quotes', and a field with a space in its name in "double quotes""#,
            Quoted(&extra.to_string().replace(PARAMETER, "$"))
        )),
    }
}
