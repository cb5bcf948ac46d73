//! The benchmark's input: a product feed and its dimensions, the same on every machine.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use chrono::NaiveDate;
use fastrand::Rng;

const SYLLABLES: [&str; 20] = [
    "ka", "lo", "mi", "ner", "vat", "sol", "tri", "ben", "dor", "qua", "ex", "pho", "ru", "zan",
    "wil", "ge", "tor", "na", "bri", "cu",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Feed {
    /// About 1% of the brands and categories are unknown.
    Usual,
    /// The same rows, with every matched column in upper case.
    UpperCase,
    /// Every brand is unknown, and one of a million.
    NewBrands,
    TenTimes,
}

impl Feed {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Usual => "feed.csv",
            Self::UpperCase => "upper-case.csv",
            Self::NewBrands => "new-brands.csv",
            Self::TenTimes => "ten-times.csv",
        }
    }
}

pub struct Workload {
    names: Vec<String>,
    colours: Vec<String>,
}

impl Workload {
    pub fn new() -> Self {
        let mut rng = Rng::with_seed(7);
        Self { names: words(81_000, 3..=6, &mut rng), colours: words(120, 2..=3, &mut rng) }
    }

    fn brands(&self) -> &[String] {
        &self.names[..50_000]
    }

    fn categories(&self) -> &[String] {
        &self.names[50_000..56_000]
    }

    pub fn write_dimensions(&self, folder: &Path) -> io::Result<()> {
        write_dimension(&folder.join("brand.csv"), 100_000, self.brands(), None)?;
        write_dimension(&folder.join("category.csv"), 10_000, self.categories(), Some(8))?;
        write_dimension(&folder.join("colour.csv"), 1_000, &self.colours, None)
    }

    pub fn write_feed(&self, path: &Path, feed: Feed, rows: u64) -> io::Result<()> {
        let rng = &mut Rng::with_seed(8);
        let rows = if feed == Feed::TenTimes { rows * 10 } else { rows };
        let [brands, categories, colours] = [self.brands(), self.categories(), &self.colours]
            .map(|names| Skewed::new(spellings(names), rng));
        let [unknown, vocabulary] = [&self.names[56_000..61_000], &self.names[61_000..]]
            .map(|names| Skewed::new(names.to_vec(), rng));
        let new_brands = words(if feed == Feed::NewBrands { 1_000_000 } else { 0 }, 7..=7, rng);
        let days: Vec<String> = (19_000..20_500)
            .filter_map(NaiveDate::from_epoch_days)
            .map(|day| day.to_string())
            .collect();
        let mut skus: Vec<u32> = (0..rows as u32).collect();
        rng.shuffle(&mut skus);

        let mut out = BufWriter::new(File::create(path)?);
        writeln!(out, "sku,title,brand,category,colours,price,qty,updated")?;
        for sku in skus {
            let title = title(&vocabulary, rng);
            let [brand, category] = [&brands, &categories]
                .map(|known| if rng.f64() < 0.01 { unknown.pick(rng) } else { known.pick(rng) });
            let brand = rng.choice(&new_brands).map_or(brand, String::as_str);
            let mut matched = format!("{brand},{category},{}", colours.pick(rng));
            for share in [0.5, 0.2] {
                if rng.f64() < share {
                    matched.extend(["|", colours.pick(rng)]);
                }
            }
            if feed == Feed::UpperCase {
                matched.make_ascii_uppercase();
            }
            let price = price(rng);
            let (qty, day) = (rng.u32(..500), &days[rng.usize(..days.len())]);
            writeln!(out, "{:012},{title},{matched},{price},{qty},{day}", u64::from(sku) * 2)?;
        }
        out.flush()
    }

    /// Changes to a feed of so many `rows`. A fifth have a new key and a tenth repeat one; a fifth
    /// of the prices are empty, and a fifth of the titles are `N/A`.
    pub fn write_changes(&self, path: &Path, rows: u64, count: u64) -> io::Result<()> {
        let rng = &mut Rng::with_seed(11);
        let vocabulary = Skewed::new(self.names[61_000..].to_vec(), rng);
        let mut skus: Vec<u64> = (0..rows).collect();
        rng.shuffle(&mut skus);
        let skus: Vec<_> =
            skus[..count as usize].iter().map(|sku| sku * 2 + u64::from(rng.f64() < 0.2)).collect();
        let mut out = BufWriter::new(File::create(path)?);
        writeln!(out, "sku,title,price,qty")?;
        for &own in &skus {
            let sku = if rng.f64() < 0.1 { skus[rng.usize(..skus.len())] } else { own };
            let title = if rng.f64() < 0.2 { "N/A".into() } else { title(&vocabulary, rng) };
            let price = if rng.f64() < 0.2 { String::new() } else { price(rng) };
            writeln!(out, "{sku:012},{title},{price},{}", rng.u32(..500))?;
        }
        out.flush()
    }
}

fn title(vocabulary: &Skewed, rng: &mut Rng) -> String {
    let title = [(); 3].map(|()| vocabulary.pick(rng)).join(" ");
    if rng.f64() < 0.05 { format!(r#""{title}, 12"" pack""#) } else { title }
}

fn price(rng: &mut Rng) -> String {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    let cents = (8.0 + 1.2 * normal).exp() as u64 + 1;
    format!("{}.{:02}", cents / 100, cents % 100)
}

/// Different made-up words.
pub fn words(
    count: usize,
    syllables: std::ops::RangeInclusive<usize>,
    rng: &mut Rng,
) -> Vec<String> {
    let mut seen = HashSet::new();
    let word = || {
        let mut word: String = (0..rng.usize(syllables.clone()))
            .map(|_| SYLLABLES[rng.usize(..SYLLABLES.len())])
            .collect();
        word[..1].make_ascii_uppercase();
        word
    };
    std::iter::repeat_with(word).filter(|word| seen.insert(word.clone())).take(count).collect()
}

/// Every third value has a synonym.
fn synonym(index: usize, name: &str) -> Option<String> {
    index.is_multiple_of(3).then(|| format!("{name} Co"))
}

fn spellings(names: &[String]) -> Vec<String> {
    names
        .iter()
        .cloned()
        .chain(names.iter().enumerate().filter_map(|(index, name)| synonym(index, name)))
        .collect()
}

pub fn write_dimension(
    path: &Path,
    first_id: usize,
    names: &[String],
    fanout: Option<usize>,
) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "id,name,parent_id,synonyms")?;
    for (index, name) in names.iter().enumerate() {
        let parent = fanout
            .and_then(|fanout| (index / fanout).checked_sub(1))
            .map(|parent| (first_id + parent).to_string());
        writeln!(
            out,
            "{},{name},{},{}",
            first_id + index,
            parent.unwrap_or_default(),
            synonym(index, name).unwrap_or_default()
        )?;
    }
    out.flush()
}

/// Each name with one letter replaced by one that no name has, and no two alike.
pub fn write_slips(path: &Path, names: &[String]) -> io::Result<()> {
    let (mut rng, mut seen) = (Rng::with_seed(10), HashSet::new());
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "name")?;
    for name in names {
        let slip = || {
            let at = rng.usize(1..name.len());
            format!("{}{}{}", &name[..at], ['f', 'j', 'y'][rng.usize(..3)], &name[at + 1..])
        };
        writeln!(
            out,
            "{}",
            std::iter::repeat_with(slip).find(|slip| seen.insert(slip.clone())).unwrap_or_default()
        )?;
    }
    out.flush()
}

/// Picks the value of rank `n` with a weight of `n^-0.8`.
struct Skewed {
    values: Vec<String>,
    running_weights: Vec<f64>,
}

impl Skewed {
    fn new(mut values: Vec<String>, rng: &mut Rng) -> Self {
        rng.shuffle(&mut values);
        let weights = (1..=values.len()).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-0.8);
            Some(*sum)
        });
        Self { running_weights: weights.collect(), values }
    }

    fn pick(&self, rng: &mut Rng) -> &str {
        let point = rng.f64() * self.running_weights[self.values.len() - 1];
        &self.values[self.running_weights.partition_point(|&sum| sum < point)]
    }
}
