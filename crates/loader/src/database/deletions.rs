//! Deletions that wait while other rows refer to theirs.
//!
//! A later edit, of this load or of another, may yet move or delete those rows. A foreign key that
//! acted before that would destroy rows which are meant to stay, and hide them from the counts.

use siftload_core::Quoted;

use crate::error::{LoadError, Result};
use crate::plan::LoadPlan;

/// The levels of a tree that are deleted from its leaves up. What is left then goes at once.
const MOST_ROUNDS: usize = 100;

/// What deletions need of a connection.
pub trait Statements {
    /// Returns the number of rows that a statement changed, or the reason why it was refused.
    fn attempt(&mut self, statement: &str) -> Result<Result<u64, String>>;

    /// Counts the rows of a table, or of anything else that can follow `FROM`.
    fn count(&mut self, rows: &str) -> Result<u64>;
}

/// A foreign key that deletions wait for.
#[derive(Clone)]
pub struct Referrer {
    /// Finds the rows that refer to the row `t`.
    pub query: String,
    /// Those are in another table.
    pub is_foreign: bool,
}

/// The rows that one load has yet to delete.
pub struct Deletions<B> {
    /// The table's name, in a message and in a statement.
    pub name: String,
    pub table: String,
    /// Deletes them all from `t`, and ends in a condition.
    pub statement: String,
    /// The same rows, as they follow `FROM` in a query.
    pub rows: String,
    pub referrers: Vec<Referrer>,
    /// Forgets the rows that have gone, where a new row could take the place of one.
    pub forget: Option<String>,
    pub left: u64,
    /// No other row of the table may go with them.
    pub keeps_the_rest: bool,
    /// Foreign keys may change the rows of other tables.
    pub cascades: bool,
    /// What guards the tables that are not loaded.
    pub bystanders: B,
}

impl LoadPlan {
    /// What a snapshot has must be in the table afterwards.
    pub(super) fn keeps_the_rest(&self) -> bool {
        self.options.delete_missing.is_some() && !self.options.cascade
    }
}

impl<B> Deletions<B> {
    /// Deletes the rows that nothing refers to, and says whether there were any.
    pub fn delete_free(&mut self, sql: &mut impl Statements) -> Result<bool> {
        let before = self.left;
        let is_free: String =
            self.referrers.iter().map(|key| format!(" AND NOT EXISTS ({})", key.query)).collect();
        if before > 0 {
            // A trigger that refuses now may agree later, and otherwise says so then.
            self.delete(sql, &is_free)?;
        }
        Ok(self.left < before)
    }

    /// Deletes the rest, and fails if that costs rows which no load has deleted.
    fn delete_all(&mut self, sql: &mut impl Statements) -> Result<()> {
        let meant = self
            .keeps_the_rest
            .then(|| sql.count(&self.table))
            .transpose()?
            .map(|rows| rows.saturating_sub(self.left));
        let mut referred = 0;
        for key in self.referrers.iter().filter(|key| key.is_foreign && !self.cascades) {
            referred += sql.count(&format!("{} AND EXISTS ({})", self.rows, key.query))?;
        }
        let refusal = self.delete(sql, "")?;
        if self.left > 0 {
            let reason =
                refusal.as_deref().unwrap_or("a trigger, a foreign key or a policy has kept it");
            return Err(LoadError::Data(format!(
                "the database refuses to delete a row of {}: {reason}",
                Quoted(&self.name)
            )));
        } else if referred > 0 {
            let reason = format!(
                r#"rows of another table still refer to rows that the run deletes from {}; if their foreign key is meant to delete or change them, set cascade="true" on the <load>"#,
                Quoted(&self.name)
            );
            return Err(LoadError::Guard { code: "cascade", file: None, reason });
        } else if meant.is_some() && Some(sql.count(&self.table)?) < meant {
            let reason = format!(
                r#"the foreign key of {} to itself would delete rows that are to stay, since they refer to missing ones; if that is meant, set cascade="true" on the <load>"#,
                Quoted(&self.name)
            );
            return Err(LoadError::Guard { code: "cascade", file: None, reason });
        }
        Ok(())
    }

    fn delete(&mut self, sql: &mut impl Statements, condition: &str) -> Result<Option<String>> {
        let outcome = sql.attempt(&format!("{}{condition}", self.statement))?;
        self.left -= match &self.forget {
            Some(forget) => sql.attempt(forget)?.map_err(LoadError::Data)?,
            None => *outcome.as_ref().unwrap_or(&0),
        };
        Ok(outcome.err())
    }

    /// Makes what is left of a session's deletions, those of referring rows first. `guard` is told
    /// when those of a table start and when they end.
    pub fn finish<S: Statements>(
        mut all: Vec<Self>,
        sql: &mut S,
        guard: impl Fn(&mut S, &mut B, bool) -> Result<()>,
    ) -> Result<()> {
        let (mut rounds, mut is_last) = (0, false);
        while !all.is_empty() {
            let mut has_moved = false;
            for deletions in all.iter_mut().rev() {
                guard(sql, &mut deletions.bystanders, true)?;
                match is_last {
                    true => deletions.delete_all(sql)?,
                    false => has_moved |= deletions.delete_free(sql)?,
                }
                guard(sql, &mut deletions.bystanders, false)?;
            }
            all.retain(|deletions| deletions.left > 0);
            rounds += 1;
            is_last = !has_moved || rounds == MOST_ROUNDS;
        }
        Ok(())
    }
}
