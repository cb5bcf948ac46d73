//! Notices when foreign keys delete or change the rows of tables that a session does not load.

use postgres::Client;

use super::Name;
use crate::database::sql::cascade_error;
use crate::error::Result;

/// The tables that are not loaded and have a foreign key which acts, by their ids.
#[derive(Default)]
pub(super) struct Bystanders {
    ids: Vec<u32>,
    /// For each, the rows that had been deleted or updated when the watch began.
    before: Vec<i64>,
}

impl Bystanders {
    /// Also returns whether any table that is not loaded refers to this one.
    pub fn find(client: &mut Client, own: &Name, loaded: &[String]) -> Result<(Self, bool)> {
        let mut ids = Vec::new();
        for name in loaded {
            ids.extend(Name::find(client, name)?.found.map(|(id, _)| id));
        }
        let query = "SELECT conrelid, confrelid, confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd')
            FROM pg_constraint WHERE contype = 'f' AND coalesce(pg_partition_root(conrelid)::oid, conrelid) <> ALL ($1)";
        let keys = client.query(query, &[&ids])?;
        let is_referred_to = own
            .found
            .as_ref()
            .is_some_and(|(id, _)| keys.iter().any(|key| key.get::<_, u32>(1) == *id));
        let ids = keys.iter().filter(|key| key.get(2)).map(|key| key.get(0)).collect();
        Ok((Self { ids, before: Vec::new() }, is_referred_to))
    }

    fn changes(&self, client: &mut Client) -> Result<Vec<(String, i64)>> {
        let query = "SELECT id::regclass::text, pg_stat_get_xact_tuples_deleted(id) + pg_stat_get_xact_tuples_updated(id)
            FROM unnest($1::oid[]) WITH ORDINALITY u(id, n) ORDER BY n";
        let rows =
            if self.ids.is_empty() { Vec::new() } else { client.query(query, &[&self.ids])? };
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    pub fn watch(&mut self, client: &mut Client) -> Result<()> {
        self.before = self.changes(client)?.into_iter().map(|(_, count)| count).collect();
        Ok(())
    }

    /// Fails if any has changed since the watch began.
    pub fn check(&self, client: &mut Client) -> Result<()> {
        let mut pairs = self.changes(client)?.into_iter().zip(&self.before);
        pairs
            .find(|((_, now), before)| now > before)
            .map_or(Ok(()), |((table, _), _)| Err(cascade_error(&table)))
    }
}
