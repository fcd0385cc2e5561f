//! Reads an event's body without ever running off its end.

#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// A little-endian number of up to eight bytes.
    pub fn uint(&mut self, width: usize) -> Option<u64> {
        Some(little_endian(self.take(width).filter(|_| width <= 8)?))
    }

    /// Bytes behind a length of that width.
    pub fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let count = self.uint(width)?;
        self.take(count.try_into().ok()?)
    }

    /// The protocol's number of variable length.
    pub fn packed(&mut self) -> Option<usize> {
        let number = match self.uint(1)? {
            0xfc => self.uint(2)?,
            0xfd => self.uint(3)?,
            0xfe => self.uint(8)?,
            small => small,
        };
        number.try_into().ok()
    }
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn bit(bitmap: &[u8], at: usize) -> bool {
    bitmap.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}
