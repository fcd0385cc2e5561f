//! The highest golden id that a source holds.

use itertools::Itertools;
use onefold_model::{GoldenId, Result, TableSource};

use crate::links::Links;
use crate::mapping;
use crate::plan::Plan;
use crate::server::{self, Access};
use crate::shape::Class;

/// Higher ones than `most` are passed over. 0 if there is none.
pub async fn highest_backref(source: &TableSource, most: GoldenId) -> Result<GoldenId> {
    let mut server = server::connect(source, Access::Read).await?;
    let plan = Plan::make(server.as_mut(), source).await?;
    let sql = match (Links::find(server.as_mut(), source).await?, &plan.backref) {
        (Some(links), _) => format!("SELECT max(golden_id) {} AND golden_id <= {most}", links.entries()),
        (None, None) => return Ok(0),
        (None, Some(column)) if column.class == Class::Text => {
            // Texts sort as numbers only among those of one length.
            let (text, most) = (format!("rtrim({})", plan.name(0, column)), most.to_string());
            let highest = |length| {
                let bound = if length == most.len() { most.clone() } else { "9".repeat(length) };
                let fits = format!("{text} LIKE '{}' AND {text} <= '{bound}'", "_".repeat(length));
                plan.dialect.value_text(&format!("max(CASE WHEN {fits} THEN {text} END)"), Some(column))
            };
            format!("SELECT {} FROM {}", (1..=most.len()).map(highest).join(", "), plan.unfiltered(0))
        }
        (None, Some(column)) => {
            let name = plan.name(0, column);
            let highest = plan.dialect.value_text(&format!("max({name})"), Some(column));
            format!("SELECT {highest} FROM {} WHERE {name} <= {most}", plan.unfiltered(0))
        }
    };
    Ok(server.run(&sql).await?.row(0).map(mapping::backref).max().unwrap_or(0))
}
