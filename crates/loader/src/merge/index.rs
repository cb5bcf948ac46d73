//! Finds the rows of a fold by one set of columns, while they come, go and change.

use super::keys::NONE;

#[derive(Clone, Default)]
pub(super) struct KeyIndex {
    /// Any one of its columns. A row's cells in those are all from one change.
    pub column: usize,
    /// The number of each cell's key.
    of_cell: Vec<u32>,
    /// The key that each row has now.
    of_row: Vec<u32>,
    /// For each key, the first link in the chain of rows that have had it.
    heads: Vec<u32>,
    /// A row, and the next link.
    links: Vec<(u32, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IndexHit {
    Nothing,
    One(usize),
    Several,
}

impl KeyIndex {
    pub fn new(columns: &[usize], of_cell: Vec<u32>, keys: usize) -> Self {
        let column = columns.first().copied().unwrap_or(0);
        Self { column, of_cell, heads: vec![NONE; keys], ..Self::default() }
    }

    /// The number of different keys.
    pub fn len(&self) -> usize {
        self.heads.len()
    }

    /// [`NONE`] for all, in an index of no columns.
    pub fn key_of_cell(&self, cell: u32) -> u32 {
        self.of_cell.get(cell as usize).copied().unwrap_or(NONE)
    }

    pub fn key_of_row(&self, row: usize) -> u32 {
        self.of_row.get(row).copied().unwrap_or(NONE)
    }

    /// Gives a row a key, or with [`NONE`] takes it out.
    pub fn set(&mut self, row: usize, key: u32) {
        if self.key_of_row(row) == key {
            return;
        }
        self.of_row.resize(self.of_row.len().max(row + 1), NONE);
        self.of_row[row] = key;
        if let Some(head) = self.heads.get_mut(key as usize) {
            self.links.push((row as u32, std::mem::replace(head, self.links.len() as u32)));
        }
    }

    /// The first link from this one on whose row still has the key, and is not `other_than`.
    fn live_link(&self, mut link: u32, key: u32, other_than: u32) -> u32 {
        while let Some(&(row, next)) = self.links.get(link as usize) {
            if self.of_row[row as usize] == key && row != other_than {
                break;
            }
            link = next;
        }
        link
    }

    /// Drops the stale links that it passes, so that none is passed twice.
    #[inline]
    pub fn find(&mut self, key: u32) -> IndexHit {
        let Some(&head) = self.heads.get(key as usize) else { return IndexHit::Nothing };
        let first = self.live_link(head, key, NONE);
        self.heads[key as usize] = first;
        let Some(&(row, next)) = self.links.get(first as usize) else { return IndexHit::Nothing };
        let second = self.live_link(next, key, row);
        self.links[first as usize].1 = second;
        if second == NONE { IndexHit::One(row as usize) } else { IndexHit::Several }
    }

    /// One row of a key that was just [found](Self::find), and always the same.
    pub fn first(&self, key: u32) -> usize {
        self.links[self.heads[key as usize] as usize].0 as usize
    }

    /// The rows that have a key, the latest first. Drops the stale links, as `find` does.
    pub fn rows(&mut self, key: u32) -> Vec<usize> {
        self.find(key);
        let (mut link, mut rows) =
            (self.heads.get(key as usize).copied().unwrap_or(NONE), Vec::new());
        while let Some(&(row, next)) = self.links.get(link as usize) {
            // A row that has lost the key and got it back has two links, so it is hidden meanwhile.
            self.of_row[row as usize] = NONE;
            rows.push(row as usize);
            self.links[link as usize].1 = self.live_link(next, key, NONE);
            link = self.links[link as usize].1;
        }
        rows.iter().for_each(|&row| self.of_row[row] = key);
        rows
    }
}
