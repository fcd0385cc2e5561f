//! Cuts pgoutput's messages into their parts. Each function gives `None` for what it cannot read.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// A large value that did not change, and so was left out.
    Unchanged,
    Text(&'a [u8]),
}

#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    /// Comes before a table's first row, and again whenever its columns may have changed.
    Relation {
        table: u32,
        columns: Vec<&'a [u8]>,
    },
    Insert {
        table: u32,
        new: Vec<Cell<'a>>,
    },
    /// `old` holds the replica identity, and comes only if that changed, is large, or is the whole row.
    Update {
        table: u32,
        old: Option<Vec<Cell<'a>>>,
        new: Vec<Cell<'a>>,
    },
    Delete {
        table: u32,
        old: Vec<Cell<'a>>,
    },
    Truncate,
    /// A type's name, or a transaction's origin.
    Aside,
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Rest(bytes);
        Some(match rest.byte()? {
            b'R' => rest.relation()?,
            b'I' => Self::Insert { table: rest.number()?, new: rest.tuple()?.1 },
            b'U' => match (rest.number()?, rest.tuple()?) {
                (table, (b'N', new)) => Self::Update { table, old: None, new },
                (table, (_, old)) => Self::Update { table, old: Some(old), new: rest.tuple()?.1 },
            },
            b'D' => Self::Delete { table: rest.number()?, old: rest.tuple()?.1 },
            b'T' => Self::Truncate,
            b'Y' | b'O' => Self::Aside,
            _ => return None,
        })
    }
}

struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn count(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        let name = self.take(self.0.iter().position(|&byte| byte == 0)?)?;
        self.byte().map(|_| name)
    }

    fn relation(&mut self) -> Option<Message<'a>> {
        let (table, _schema, _name, _identity) = (self.number()?, self.name()?, self.name()?, self.byte()?);
        let column = |rest: &mut Self| {
            let (_flags, name, _type) = (rest.byte()?, rest.name()?, rest.take(8)?);
            Some(name)
        };
        let columns = (0..self.count()?).map(|_| column(self)).collect::<Option<_>>()?;
        Some(Message::Relation { table, columns })
    }

    /// With the letter that says which image it is.
    fn tuple(&mut self) -> Option<(u8, Vec<Cell<'a>>)> {
        let (image, count) = (self.byte()?, self.count()?);
        let mut cells = Vec::with_capacity(count.into());
        for _ in 0..count {
            cells.push(match self.byte()? {
                b'n' => Cell::Null,
                b'u' => Cell::Unchanged,
                b't' => Cell::Text(self.number().and_then(|length| self.take(length as usize))?),
                _ => return None,
            });
        }
        Some((image, cells))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_is_read_whole_or_not_at_all() {
        let bytes = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x0242u";
        let (old, new) = (vec![Cell::Text(b"1"), Cell::Null], vec![Cell::Text(b"42"), Cell::Unchanged]);
        assert_eq!(Message::parse(bytes), Some(Message::Update { table: 7, old: Some(old), new }));
        (0..bytes.len()).for_each(|end| assert_eq!(Message::parse(&bytes[..end]), None));
    }
}
