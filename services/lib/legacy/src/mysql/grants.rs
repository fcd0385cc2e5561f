//! What a login may do. Only `SHOW GRANTS` counts the rights that come through its roles.

use onefold_model::{Grid, Result};

use crate::server::Server;

pub struct Grants(Grid);

impl Grants {
    pub async fn read(server: &mut dyn Server) -> Result<Self> {
        server.run("SHOW GRANTS").await.map(Self)
    }

    /// The table need not exist. With `*` for both names, the right must be global.
    pub fn allow(&self, right: &str, schema: &str, table: &str) -> bool {
        (0..self.0.len()).any(|row| gives(self.0.text(row, 0), right, schema, table).unwrap_or(false))
    }
}

fn gives(grant: &str, right: &str, schema: &str, table: &str) -> Option<bool> {
    let (rights, rest) = grant.strip_prefix("GRANT ")?.split_once(" ON ")?;
    let object = rest.split_once(" TO ")?.0.replace(['`', '"', '\\'], "");
    let (schemas, tables) = object.split_once('.')?;
    let is_schema = match schemas.split_once('%') {
        Some((start, _)) => schema.starts_with(start) && schema != "*",
        None => schemas == "*" || schemas == schema,
    };
    let is_right = rights.split(", ").any(|given| given == right || given == "ALL PRIVILEGES");
    Some(is_right && is_schema && (tables == "*" || tables == table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_counts_only_where_it_was_granted() {
        for (grant, is_given) in [
            ("GRANT ALL PRIVILEGES ON *.* TO `a`@`%`", true),
            (r"GRANT SELECT, CREATE ON `my\_bank`.* TO `a`@`%`", true),
            ("GRANT CREATE ON `my%`.* TO `a`@`%`", true),
            ("GRANT CREATE ON `my_bank`.`other` TO `a`@`%`", false),
            ("GRANT CREATE VIEW ON `my_bank`.* TO `a`@`%`", false),
            ("GRANT `clerk` TO `a`@`%`", false),
        ] {
            assert_eq!(gives(grant, "CREATE", "my_bank", "links").unwrap_or(false), is_given, "{grant}");
        }
    }
}
