//! Clears what an entity's tables still hold of parties whose records have gone.

use onefold_model::{GoldenId, Micros, Result, time_text};
use onefold_sql::{Param, quoted};

use super::layout::{table, table_name};
use crate::{Parked, Session, Stage};

impl Session {
    /// Whether the id was ever given out.
    pub async fn knows_id(&mut self, entity: &str, id: GoldenId) -> Result<bool> {
        let (golden, retired) = (table(entity, "golden"), table(entity, "retired"));
        let sql =
            format!("SELECT 1 FROM {golden} WHERE id = $1 UNION ALL SELECT 1 FROM {retired} WHERE id = $1");
        Ok(self.golden_count(entity).await?.is_some() && self.db.first(&sql, &[id.into()]).await?.is_some())
    }

    /// Call it in the commit that retires the ids. They stay retired, and so are never given out again.
    /// Gives the other ids that they were once taken for.
    pub async fn erase(
        &mut self,
        entity: &str,
        ids: &[GoldenId],
        ghosts: &[i64],
        at: Micros,
    ) -> Result<Vec<GoldenId>> {
        let parted = self.parted_from(entity, ids).await?;
        self.clear_from_histories(entity, ids, &parted).await?;
        self.delete_ids(&table(entity, "ghosts"), "number", ghosts).await?;
        self.delete_ids(&table(entity, "past"), "id", ids).await?;
        self.delete_ids(&table(entity, "partings"), "id", ids).await?;
        self.delete_ids(&table(entity, "offers"), "id", ids).await?;
        for &id in ids {
            let sql = "DELETE FROM onefold_parked WHERE stage = $1 AND key = $2 \
                       AND source IN (SELECT name FROM onefold_sources WHERE entity = $3)";
            let key = Parked::key_of_party(id);
            self.db
                .execute(sql, &[Stage::Create.name().into(), Param::Bytes(key.as_bytes()), entity.into()])
                .await?;
        }
        let (retired, among, time) = (table(entity, "retired"), self.db.among(1), self.time(2));
        let sql = format!(
            "UPDATE {retired} SET leads_to = NULL, erased_at = coalesce(erased_at, {time}) WHERE id {among}"
        );
        self.db.execute(&sql, &[Param::Ints(ids), (&time_text(at)).into()]).await?;
        Ok(parted)
    }

    async fn parted_from(&mut self, entity: &str, ids: &[GoldenId]) -> Result<Vec<GoldenId>> {
        let (partings, erased) = (table(entity, "partings"), self.db.among(1));
        let sql = format!("SELECT DISTINCT other FROM {partings} WHERE id {erased} AND NOT (other {erased})");
        self.db.rows(&sql, &[Param::Ints(ids)]).await?.iter().map(|row| row.get(0)).collect()
    }

    /// A party that was once taken for another has left its values in that one's history. Those that the
    /// other has today are its own too, and stay.
    async fn clear_from_histories(
        &mut self,
        entity: &str,
        ids: &[GoldenId],
        parted: &[GoldenId],
    ) -> Result<()> {
        let [past, golden, retired] = ["past", "golden", "retired"].map(|part| table(entity, part));
        let (erased, others) = (self.db.among(1), self.db.among(2));
        if parted.is_empty() {
            return Ok(());
        }
        let columns = self.columns_of(&table_name(entity, "past")).await?;
        for column in columns.iter().skip_while(|name| *name != "valid_to").skip(1).map(|name| quoted(name)) {
            let sql = format!(
                "UPDATE {past} AS p SET {column} = NULL \
                 WHERE p.id {others} AND p.{column} IN (SELECT e.{column} FROM {past} e WHERE e.id {erased}) \
                 AND NOT EXISTS (SELECT 1 FROM {golden} g WHERE g.{column} = p.{column} \
                     AND g.id = coalesce((SELECT leads_to FROM {retired} x WHERE x.id = p.id), p.id))"
            );
            self.db.execute(&sql, &[Param::Ints(ids), Param::Ints(parted)]).await?;
        }
        Ok(())
    }

    /// Empties SQLite's log, which holds earlier copies of pages. A long reader may prevent that, and then
    /// the log is overwritten in the ordinary course.
    pub async fn overwrite_deleted(mut self) -> Result<()> {
        if !self.db.is_postgres() {
            self.db.run("PRAGMA busy_timeout = 5000; PRAGMA wal_checkpoint(TRUNCATE)").await?;
        }
        Ok(())
    }
}
