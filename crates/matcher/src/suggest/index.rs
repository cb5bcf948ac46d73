//! Finds the forms that share the rarest features with a text.

use rayon::prelude::*;

use super::form::{FAMILIES, Feature, features};

/// A search reads about this many entries, the rarest features first. So its time does not grow
/// with the index.
const READ_ENTRIES: usize = 24_000;
/// The features of this many forms are held at once while the index is built.
const BUILT_AT_ONCE: usize = 1 << 14;

#[derive(Debug)]
pub(super) struct FormIndex {
    text: String,
    ends: Vec<usize>,
    /// For each bucket of features, where its forms start among the entries.
    starts: Vec<usize>,
    entries: Vec<u32>,
    /// For each form, the inverse length of its vector of weights.
    scales: Vec<f32>,
}

/// What a search needs, kept for the next.
#[derive(Default)]
pub(super) struct SearchScratch {
    sums: Vec<f32>,
    touched: Vec<u32>,
}

impl FormIndex {
    pub fn new(forms: Vec<String>) -> Self {
        let ends = forms.iter().scan(0, |end, form| {
            *end += form.len();
            Some(*end)
        });
        let (ends, text): (Vec<usize>, _) = (ends.collect(), forms.concat());
        drop(forms);
        let buckets = (text.len() * 8).next_power_of_two().clamp(1 << 12, 1 << 23);
        let mut index = Self {
            text,
            ends,
            starts: vec![0; buckets + 1],
            entries: Vec::new(),
            scales: Vec::new(),
        };
        let mut starts = vec![0; buckets + 1];
        index.each_feature(|_, bucket| starts[bucket] += 1);
        (1..=buckets).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        let mut entries = vec![0; starts[buckets]];
        index.each_feature(|form, bucket| {
            starts[bucket] -= 1;
            entries[starts[bucket]] = form;
        });
        (index.starts, index.entries) = (starts, entries);
        let mut squares = vec![f32::MIN_POSITIVE; index.ends.len()];
        for forms in index
            .starts
            .array_windows()
            .map(|&[start, end]| &index.entries[start..end])
            .filter(|forms| !forms.is_empty())
        {
            let weight = index.rarity(forms.len());
            forms.iter().for_each(|&form| squares[form as usize] += weight * weight);
        }
        Self { scales: squares.into_iter().map(|sum| sum.sqrt().recip()).collect(), ..index }
    }

    /// Gives the last form first, so that each bucket is filled from its end.
    fn each_feature(&self, mut visit: impl FnMut(u32, usize)) {
        for first in (0..self.ends.len()).step_by(BUILT_AT_ONCE).rev() {
            let forms = first as u32..self.ends.len().min(first + BUILT_AT_ONCE) as u32;
            let of_form = |form| {
                let mut own = Vec::with_capacity(self.form(form).len() * 3 + 4);
                features(self.form(form), FAMILIES, &mut own);
                (form, own)
            };
            for (form, own) in
                forms.into_par_iter().map(of_form).collect::<Vec<_>>().into_iter().rev()
            {
                own.into_iter().for_each(|feature| visit(form, self.bucket(feature)));
            }
        }
    }

    pub fn form(&self, number: u32) -> &str {
        let number = number as usize;
        &self.text[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    fn bucket(&self, feature: Feature) -> usize {
        feature as usize & (self.starts.len() - 2)
    }

    fn forms_with(&self, feature: Feature) -> &[u32] {
        let bucket = self.bucket(feature);
        &self.entries[self.starts[bucket]..self.starts[bucket + 1]]
    }

    /// A short list says little of what is rare, so it counts as part of a longer one.
    pub fn rarity(&self, forms: usize) -> f32 {
        ((self.ends.len() + 100) as f32 / (forms + 1) as f32).ln() + 0.3
    }

    pub fn weight(&self, feature: Feature) -> f32 {
        self.rarity(self.forms_with(feature).len())
    }

    /// Up to `most` of the forms that are allowed, the likest first.
    pub fn search(
        &self,
        form: &str,
        most: usize,
        is_allowed: impl Fn(u32) -> bool,
        scratch: &mut SearchScratch,
    ) -> Vec<u32> {
        let (SearchScratch { sums, touched }, mut own) = (scratch, Vec::new());
        sums.resize(sums.len().max(self.ends.len()), 0.0);
        features(form, FAMILIES, &mut own);
        let mut lists: Vec<&[u32]> =
            own.into_iter().map(|feature| self.forms_with(feature)).collect();
        lists.sort_by_key(|forms| forms.len());
        let mut left = READ_ENTRIES;
        for forms in lists {
            let weight = self.rarity(forms.len()).powi(2);
            // A part of a list would favour the forms that come first.
            let Some(rest) = left.checked_sub(forms.len()).or((left == READ_ENTRIES).then_some(0))
            else {
                break;
            };
            let mut count = touched.len();
            touched.resize(count + forms.len().min(left), 0);
            for &form in forms.iter().take(left) {
                touched[count] = form;
                count += usize::from(sums[form as usize] == 0.0);
                sums[form as usize] += weight;
            }
            touched.truncate(count);
            left = rest;
        }
        let (mut best, mut floor) = (Vec::<(f32, u32)>::with_capacity(most + 1), 0.0);
        for form in touched.drain(..) {
            let score = std::mem::take(&mut sums[form as usize]) * self.scales[form as usize];
            if score > floor && is_allowed(form) {
                best.insert(best.partition_point(|other| other.0 >= score), (score, form));
                best.truncate(most);
                floor = best.get(most - 1).map_or(0.0, |last| last.0);
            }
        }
        best.into_iter().map(|(_, form)| form).collect()
    }
}
