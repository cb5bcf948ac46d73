//! The files of a load's input, grouped into the deliveries that are applied in turn.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

/// Files that are applied together, as if they had a run of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// Its files. [`Rows::file`](crate::InputRows::file) counts through those of all deliveries.
    pub files: Vec<DeliveredFile>,
    /// The moment that it describes, in microseconds since 1970. Dated ones must come in order.
    pub as_of: Option<i64>,
    /// It is not only changes. To a load that removes what its input lacks, it is a snapshot.
    pub is_complete: bool,
    /// Why some of its rows are not known, so that no stored row counts as missing.
    pub doubt: Option<String>,
    /// Its files are all the parts that a dated snapshot is known to have, and more may come.
    pub has_parts: bool,
    /// The table has had a file of this date or a later one, which is no longer there as it was.
    pub is_outdone: bool,
    /// A file that comes after it and has gone, of which the table knows no date. The load then
    /// stops if it would change anything, since it might undo that file.
    pub undoes: Option<String>,
    /// The files at hand decide, whatever dates the table has had.
    pub is_forced: bool,
}

/// One file of a [`Delivery`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveredFile {
    /// What messages call it.
    pub name: String,
    /// What the table remembers it as. That stays the same from run to run.
    pub known_as: String,
    /// The number of the source that reads it.
    pub source: usize,
    /// What it is to this table.
    pub status: FileStatus,
}

/// Whether a table has had a file before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileStatus {
    /// Nobody has kept track. It counts as loaded if the table has had its date.
    #[default]
    Unknown,
    /// The table has not had the file.
    New,
    /// It has, and the file is applied again. Only the net effect of that reaches the table.
    Loaded {
        /// The run that brought it. A later run has a greater number.
        run: usize,
    },
    /// The file is read for other tables, and this one takes none of its rows.
    Skipped,
}

/// One complete delivery of one file.
impl Default for Delivery {
    fn default() -> Self {
        Self {
            files: vec![DeliveredFile::default()],
            as_of: None,
            is_complete: true,
            doubt: None,
            has_parts: false,
            is_outdone: false,
            undoes: None,
            is_forced: false,
        }
    }
}

impl Delivery {
    /// The first file that the table takes, which stands for it in messages.
    pub(crate) fn name(&self) -> Option<&str> {
        let taken = self.files.iter().find(|file| file.status != FileStatus::Skipped);
        taken.map(|file| file.name.as_str())
    }
}

/// A load's deliveries, with their files numbered.
#[derive(Clone)]
pub(crate) struct Schedule {
    /// Here only a snapshot is complete.
    pub deliveries: Vec<Delivery>,
    /// For each file, its delivery and its place in that.
    places: Vec<(usize, usize)>,
    /// The number after that of each delivery's last file.
    ends: Vec<usize>,
    /// By date, what the table remembers the files as that it takes.
    at_hand: HashMap<i64, HashSet<String>>,
}

impl Schedule {
    pub fn new(mut deliveries: Vec<Delivery>, takes_snapshots: bool) -> Self {
        let (mut places, mut ends) = (Vec::new(), Vec::new());
        let mut at_hand = HashMap::<_, HashSet<_>>::new();
        for (number, delivery) in deliveries.iter_mut().enumerate() {
            delivery.is_complete &= takes_snapshots && delivery.name().is_some();
            places.extend((0..delivery.files.len()).map(|place| (number, place)));
            ends.push(places.len());
            if let Some(date) = delivery.as_of {
                let taken = delivery.files.iter().filter(|file| file.status != FileStatus::Skipped);
                at_hand.entry(date).or_default().extend(taken.map(|file| file.known_as.clone()));
            }
        }
        Self { deliveries, places, ends, at_hand }
    }

    /// Whether a file that the table remembers is among these.
    pub fn has(&self, date: i64, known_as: &str) -> bool {
        self.at_hand.get(&date).is_some_and(|files| files.contains(known_as))
    }

    pub fn file_count(&self) -> usize {
        self.places.len()
    }

    pub fn file(&self, file: usize) -> &DeliveredFile {
        &self.delivery_of(file).files[self.places[file].1]
    }

    pub fn is_loaded(&self, file: usize) -> bool {
        matches!(self.file(file).status, FileStatus::Loaded { .. })
    }

    pub fn skip(&mut self, file: usize) {
        let (delivery, place) = self.places[file];
        self.deliveries[delivery].files[place].status = FileStatus::Skipped;
    }

    /// The number of a file's delivery.
    pub fn number_of(&self, file: usize) -> usize {
        self.places[file].0
    }

    pub fn delivery_of(&self, file: usize) -> &Delivery {
        &self.deliveries[self.number_of(file)]
    }

    pub fn files_of(&self, delivery: usize) -> std::ops::Range<usize> {
        self.ends[delivery] - self.deliveries[delivery].files.len()..self.ends[delivery]
    }

    /// The files whose rows the table takes.
    pub fn taken(&self) -> impl Iterator<Item = usize> {
        (0..self.file_count()).filter(|&file| self.file(file).status != FileStatus::Skipped)
    }

    pub fn is_forced(&self) -> bool {
        self.deliveries.first().is_some_and(|delivery| delivery.is_forced)
    }

    pub fn has_snapshot(&self) -> bool {
        self.deliveries.iter().any(|delivery| delivery.is_complete)
    }

    pub fn is_dated(&self) -> bool {
        self.deliveries.iter().any(|delivery| delivery.as_of.is_some())
    }
}
