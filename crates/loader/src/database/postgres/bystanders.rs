//! Notices when foreign keys delete or change the rows of tables that a session does not load.

use std::collections::HashMap;

use postgres::{Client, Row};

use super::TableName;
use crate::database::deletions::Referrer;
use crate::database::sql::{cascade_error, reaches_others};
use crate::error::{LoadError, Result};
use crate::table::References;

/// The tables that are not loaded and have a foreign key which acts, by their ids.
#[derive(Default, Clone)]
pub(super) struct Bystanders {
    ids: Vec<u32>,
    /// For each, the rows that had been deleted or updated when the watch began.
    before: Vec<i64>,
}

impl Bystanders {
    /// Also returns a query for each foreign key to the table from one that is loaded.
    pub fn find(
        client: &mut Client,
        table_name: &TableName,
        loaded: &[String],
    ) -> Result<(Self, References, Vec<Referrer>)> {
        let mut loaded_ids = Vec::new();
        for name in loaded {
            loaded_ids.extend(TableName::find(client, name)?.found.map(|(id, _)| id));
        }
        // The bit 8 of a trigger's type says that it fires on a deletion.
        let query = "SELECT coalesce(pg_partition_root(conrelid)::oid, conrelid), confrelid, conrelid,
                confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'),
                (SELECT format('SELECT FROM %s r WHERE ', conrelid::regclass) || string_agg(format('r.%I = t.%I', a.attname, b.attname), ' AND ')
                    FROM unnest(conkey, confkey) k(own, other)
                    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (conrelid, own) JOIN pg_attribute b ON (b.attrelid, b.attnum) = (confrelid, other)
                    WHERE conparentid = 0 AND has_table_privilege(conrelid, 'SELECT'))
            FROM pg_constraint WHERE contype = 'f'
            UNION ALL SELECT NULL, tgrelid, 0, false, NULL FROM pg_trigger WHERE NOT tgisinternal AND tgtype & 8 > 0";
        let rows = client.query(query, &[])?;
        // Deleting from a table deletes from its partitions and heirs, so what watches those watches it.
        let query =
            "WITH RECURSIVE above(id, ancestor) AS (SELECT inhrelid, inhparent FROM pg_inherits
                UNION SELECT id, inhparent FROM above JOIN pg_inherits ON inhrelid = ancestor)
            SELECT id, array_agg(ancestor) FROM above GROUP BY id";
        let above: HashMap<u32, Vec<u32>> =
            client.query(query, &[])?.iter().map(|row| (row.get(0), row.get(1))).collect();
        let targets =
            |row: &Row| above.get(&row.get(1)).into_iter().flatten().copied().chain([row.get(1)]);
        let links: Vec<(Option<u32>, u32)> =
            rows.iter().flat_map(|row| targets(row).map(|to| (row.get(0), to))).collect();
        let is_bystander = |table: Option<u32>| table.is_some_and(|id| !loaded_ids.contains(&id));
        let guarded = rows.iter().filter(|row| row.get(3) && is_bystander(row.get(0)));
        let ids: Vec<u32> = guarded.map(|row| row.get(2)).collect();
        let Some((id, _)) = table_name.found else {
            return Ok((Self { ids, before: Vec::new() }, References::default(), Vec::new()));
        };
        let references = References {
            notice_emptying: reaches_others(&id, &links, &loaded_ids),
            guarded: ids.len(),
        };
        let referrers =
            rows.iter().filter(|row| !is_bystander(row.get(0)) && targets(row).any(|to| to == id));
        Ok((
            Self { ids, before: Vec::new() },
            references,
            referrers
                .filter_map(|row| {
                    Some(Referrer {
                        query: row.get::<_, Option<_>>(4)?,
                        is_foreign: ![row.get(0), row.get(2)].contains(&Some(id)),
                    })
                })
                .collect(),
        ))
    }

    fn changes(&self, client: &mut Client) -> Result<Vec<(String, i64)>> {
        let query = "SELECT id::regclass::text, pg_stat_get_xact_tuples_deleted(id) + pg_stat_get_xact_tuples_updated(id)
            FROM unnest($1::oid[]) WITH ORDINALITY u(id, n) ORDER BY n";
        let rows =
            if self.ids.is_empty() { Vec::new() } else { client.query(query, &[&self.ids])? };
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    pub fn watch(&mut self, client: &mut Client) -> Result<()> {
        if !self.ids.is_empty()
            && client.query_one("SHOW track_counts", &[])?.get::<_, &str>(0) == "off"
        {
            let reason = r#"track_counts is off, so the server cannot tell whether a foreign key changes rows that this run does not load; turn it on, or set cascade="true" on the <load>"#;
            return Err(LoadError::Guard { code: "cascade", file: None, reason: reason.into() });
        }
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
