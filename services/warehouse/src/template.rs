//! SQL and paths with holes: `:name` takes a value, and `{name}` a name.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Clone, PartialEq)]
pub enum Piece {
    Text(String),
    Value(String),
    Name(String),
}

/// One statement, path or argument.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Template(pub Vec<Piece>);

const NAME: &str = r"\{(?<name>[\w.-]+)\}";

fn tokens(string: &str) -> Regex {
    let kept =
        format!(r#"\b[eE]'(?:[^'\\]|\\.|'')*'|{string}|"[^"]*"|`[^`]*`|::|\w::?|(?<dollar>\B\$\w*\$)"#);
    let pattern =
        format!(r"(?s)(?<comment>--[^\n]*|/\*.*?\*/)|{kept}|{NAME}|:(?<value>[^\W\d]\w*)|(?<end>;)");
    Regex::new(&pattern).expect("the pattern is fixed")
}

static STANDARD: LazyLock<Regex> = LazyLock::new(|| tokens("'[^']*'"));
static MYSQL: LazyLock<Regex> = LazyLock::new(|| tokens(r"'(?:[^'\\]|\\.)*'"));
static NAMES: LazyLock<Regex> = LazyLock::new(|| Regex::new(NAME).expect("the pattern is fixed"));

impl Template {
    pub fn path(text: &str) -> Self {
        let (mut template, mut done) = (Self::default(), 0);
        for found in NAMES.captures_iter(text) {
            template.push_text(&text[done..found.get_match().start()]);
            template.0.push(Piece::Name(found["name"].into()));
            done = found.get_match().end();
        }
        template.push_text(&text[done..]);
        template
    }

    /// Splits a script into statements, without comments. Nothing in quotes is a hole.
    pub fn statements(sql: &str, is_mysql: bool) -> Vec<Self> {
        let (mut all, mut current, mut done) = (Vec::new(), Self::default(), 0);
        while let Some(found) = if is_mysql { &MYSQL } else { &STANDARD }.captures_at(sql, done) {
            let (start, mut end) = (found.get_match().start(), found.get_match().end());
            current.push_text(&sql[done..start]);
            if let Some(tag) = found.name("dollar") {
                end += sql[end..].find(tag.as_str()).map_or(0, |at| at + tag.len());
            }
            match ["name", "value", "comment", "end"].map(|group| found.name(group)) {
                [Some(name), ..] => current.0.push(Piece::Name(name.as_str().into())),
                [_, Some(name), ..] => current.0.push(Piece::Value(name.as_str().into())),
                [_, _, Some(_), _] => current.push_text(" "),
                [.., Some(_)] => all.push(std::mem::take(&mut current)),
                _ => current.push_text(&sql[start..end]),
            }
            done = end;
        }
        current.push_text(&sql[done..]);
        all.push(current);
        all.retain(|statement| !statement.to_string().is_empty());
        all
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.0.push(Piece::Text(text.into())),
        }
    }

    /// `hole` is given each piece that is not text.
    pub fn fill(&self, mut hole: impl FnMut(&Piece) -> String) -> String {
        let text = |piece: &Piece| if let Piece::Text(text) = piece { text.clone() } else { hole(piece) };
        self.0.iter().map(text).collect()
    }
}

impl Piece {
    pub fn text(&self) -> &str {
        let (Self::Text(text) | Self::Value(text) | Self::Name(text)) = self;
        text
    }
}

impl std::fmt::Display for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let written = self.fill(|piece| match piece {
            Piece::Value(name) => format!(":{name}"),
            _ => format!("{{{}}}", piece.text()),
        });
        f.write_str(written.trim())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_quotes_and_comments_is_a_hole() {
        let sql = r#"SELECT ':a;{b}', "c:d", x::date, E'\';', y[1:n], :day::text FROM {t}; -- :no;
                     DO $f$ BEGIN :no; END $f$;"#;
        let filled =
            |statement: &Template| statement.fill(|piece| format!("<{}>", piece.text())).trim().to_owned();
        assert_eq!(
            Template::statements(sql, false).iter().map(filled).collect::<Vec<_>>(),
            [
                r#"SELECT ':a;{b}', "c:d", x::date, E'\';', y[1:n], <day>::text FROM <t>"#,
                "DO $f$ BEGIN :no; END $f$"
            ]
        );
        assert_eq!(
            Template::statements(r"SELECT 'a\';', :b", true).iter().map(filled).collect::<Vec<_>>(),
            [r"SELECT 'a\';', <b>"]
        );
    }
}
