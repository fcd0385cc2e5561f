//! The audit trail: who did what, and when.

use itertools::Itertools;
use onefold_model::{Config, GoldenId, Micros, Result};
use onefold_sql::{Param, Row};

use crate::{ParkedItem, Session};

#[derive(Debug, Clone, Default)]
pub struct Act {
    pub at: Micros,
    pub actor: String,
    pub action: String,
    /// The golden ids concerned, as they were then: none, one or two.
    pub ids: Vec<GoldenId>,
    /// Names fields, records or another act, and never a value.
    pub detail: String,
    pub note: String,
}

impl Act {
    pub fn now(actor: String, action: &str, ids: &[GoldenId]) -> Self {
        Self { at: onefold_runtime::now(), actor, action: action.into(), ids: ids.into(), ..Self::default() }
    }
}

#[derive(Debug, Clone)]
pub struct AuditEntry {
    pub number: i64,
    pub act: Act,
    /// Whether it is a decision that is in force.
    pub stands: bool,
}

/// Which entries to read. With both lists empty, all of them.
#[derive(Debug, Clone, Copy, Default)]
pub struct AuditFilter<'a> {
    pub ids: &'a [GoldenId],
    pub numbers: &'a [i64],
    pub before: Option<i64>,
}

fn entry(row: &Row) -> Result<AuditEntry> {
    let ids = [row.get(4)?, row.get(5)?].into_iter().filter(|&id: &GoldenId| id != 0).collect();
    let (at, actor, action, detail, note) = (row.get(1)?, row.get(2)?, row.get(3)?, row.get(6)?, row.get(7)?);
    let stands = row.get::<Option<i64>>(8)?.is_some();
    Ok(AuditEntry { number: row.get(0)?, act: Act { at, actor, action, ids, detail, note }, stands })
}

impl Session {
    /// Gives the entry's number.
    pub async fn record_act(&mut self, entity: &str, act: &Act) -> Result<i64> {
        let sql = "INSERT INTO onefold_audit (entity, at, actor, action, subject, other, detail, note) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING id";
        let id = |place: usize| act.ids.get(place).copied().unwrap_or(0).into();
        // PostgreSQL's text cannot hold NUL.
        let [actor, detail, note] = [&act.actor, &act.detail, &act.note].map(|text| text.replace('\0', " "));
        let [entity, actor, action, detail, note] =
            [entity, &actor, &act.action, &detail, &note].map(Param::from);
        self.db.one(sql, &[entity, act.at.into(), actor, action, id(0), id(1), detail, note]).await?.get(0)
    }

    /// Records an act on parked items, under each entity that they belong to.
    pub async fn record_parked_act(&mut self, config: &Config, act: Act, items: &[ParkedItem]) -> Result<()> {
        let entity = |item: &ParkedItem| Some((&config.source(&item.source).ok()?.entity, item.id));
        for (entity, ids) in items.iter().filter_map(entity).into_group_map() {
            let detail = match ids[..] {
                [id] => format!("parked item {id}"),
                _ => format!("{} parked items", ids.len()),
            };
            self.record_act(entity, &Act { detail, ..act.clone() }).await?;
        }
        Ok(())
    }

    /// For an act whose ids are known only once it has been resolved.
    pub async fn set_act_ids(&mut self, number: i64, ids: &[GoldenId]) -> Result<()> {
        let id = |place: usize| ids.get(place).copied().unwrap_or(0).into();
        let sql = "UPDATE onefold_audit SET subject = $2, other = $3 WHERE id = $1";
        self.db.execute(sql, &[number.into(), id(0), id(1)]).await.map(drop)
    }

    /// Newest first.
    pub async fn audit_trail(
        &mut self,
        entity: &str,
        AuditFilter { ids, numbers, before }: AuditFilter<'_>,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        let mut params = vec![entity.into(), before.unwrap_or(i64::MAX).into(), (limit as i64).into()];
        let mut filter = String::new();
        if !ids.is_empty() || !numbers.is_empty() {
            let (among_ids, among_numbers) = (self.db.among(4), self.db.among(5));
            filter = format!(
                "AND a.id IN (SELECT id FROM onefold_audit WHERE subject {among_ids} \
                 UNION SELECT id FROM onefold_audit WHERE other {among_ids} \
                 UNION SELECT id FROM onefold_audit WHERE id {among_numbers})"
            );
            params.extend([Param::Ints(ids), Param::Ints(numbers)]);
        }
        let sql = format!(
            "SELECT a.id, at, actor, action, subject, other, detail, note, r.number FROM onefold_audit a \
             LEFT JOIN onefold_rulings r ON r.entity = a.entity AND r.number = a.id \
             WHERE a.entity = $1 AND a.id < $2 {filter} ORDER BY a.id DESC LIMIT $3"
        );
        self.db.rows(&sql, &params).await?.iter().map(entry).collect()
    }

    /// Keeps who did what to these ids, and clears all that could describe the party.
    pub async fn redact_acts(&mut self, entity: &str, ids: &[GoldenId], numbers: &[i64]) -> Result<()> {
        let (among_ids, among_numbers) = (self.db.among(2), self.db.among(3));
        let sql = format!(
            "UPDATE onefold_audit SET detail = '', note = '' \
             WHERE entity = $1 AND (subject {among_ids} OR other {among_ids} OR id {among_numbers})"
        );
        self.db.execute(&sql, &[entity.into(), Param::Ints(ids), Param::Ints(numbers)]).await.map(drop)
    }
}
