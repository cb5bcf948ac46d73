//! Notices when foreign keys delete or change the rows of tables that a session does not load.

use postgres::Client;

use super::Name;
use crate::database::sql::{cascade_error, reaches_others};
use crate::error::Result;
use crate::table::References;

/// The tables that are not loaded and have a foreign key which acts, by their ids.
#[derive(Default)]
pub(super) struct Bystanders {
    ids: Vec<u32>,
    /// For each, the rows that had been deleted or updated when the watch began.
    before: Vec<i64>,
}

impl Bystanders {
    pub fn find(client: &mut Client, own: &Name, loaded: &[String]) -> Result<(Self, References)> {
        let mut loaded_ids = Vec::new();
        for name in loaded {
            loaded_ids.extend(Name::find(client, name)?.found.map(|(id, _)| id));
        }
        // The bit 8 of a trigger's type says that it fires on a deletion.
        let query = "SELECT coalesce(pg_partition_root(conrelid)::oid, conrelid), confrelid, conrelid,
                confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'), confdeltype = 'c'
            FROM pg_constraint WHERE contype = 'f'
            UNION ALL SELECT NULL, tgrelid, 0, false, false FROM pg_trigger WHERE NOT tgisinternal AND tgtype & 8 > 0";
        let rows = client.query(query, &[])?;
        let links: Vec<(Option<u32>, u32)> =
            rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let is_bystander = |table: Option<u32>| table.is_some_and(|id| !loaded_ids.contains(&id));
        let guarded = rows.iter().filter(|row| row.get(3) && is_bystander(row.get(0)));
        let ids: Vec<u32> = guarded.map(|row| row.get(2)).collect();
        let references = own.found.as_ref().map(|&(id, _)| References {
            notice_emptying: reaches_others(&id, &links, &loaded_ids),
            cascade_to_itself: (links.iter().zip(&rows))
                .any(|(link, row)| *link == (Some(id), id) && row.get(4)),
            guarded: ids.len(),
        });
        Ok((Self { ids, before: Vec::new() }, references.unwrap_or_default()))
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
