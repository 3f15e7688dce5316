//! The one writer: it knows what is left to do, hands that out and stores what comes back.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};

use crate::database::{Attempt, Database};
use crate::extraction::Extracted;
use crate::folder::{self, Skipped};
use crate::pair_list::PairList;
use crate::schedule::{self, BAND, Wanted};
use crate::task::{Done, Work};
use crate::{Error, Features, Options, Outcome, Pairing, Result, Settings, Task};

/// How many photos may be described while an earlier one is still out.
const MOST_WAITING: usize = 256;

/// How far a run has come. What earlier runs did counts as done once it is reached.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Photos that are done, and all.
    pub photos: [usize; 2],
    /// Pairs that are done, and all that are wanted.
    pub pairs: [usize; 2],
}

impl Progress {
    /// From 0 to 1. A photo counts as ten pairs.
    pub fn fraction(&self) -> f64 {
        let [done, all] = [0, 1].map(|which| 10 * self.photos[which] + self.pairs[which]);
        if all > 0 { done as f64 / all as f64 } else { 1.0 }
    }
}

/// What a database holds after a run, and how much of that is new.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Photos in the database.
    pub photos: usize,
    /// Those that this run described.
    pub new_photos: usize,
    /// Pairs that have been tried.
    pub pairs: usize,
    /// Those that this run tried.
    pub new_pairs: usize,
    /// Pairs in the database that show the same scene.
    pub verified_pairs: usize,
    /// Files that could not be read, by name. The next run tries them again.
    pub skipped: Vec<Skipped>,
}

struct Photo {
    name: String,
    /// In the database.
    id: Option<u32>,
    needs_features: bool,
}

/// A folder of photos on its way into a database.
pub struct Collection {
    folder: PathBuf,
    path: PathBuf,
    database: Database,
    settings: Settings,
    /// Those of the folder and of the database, in the order of their names.
    photos: Vec<Photo>,
    /// Photos before these places have been handed out, and stored. They are stored in order, so that their ids do not
    /// depend on who was quickest.
    handed_out: usize,
    stored: usize,
    waiting: BTreeMap<usize, std::result::Result<Extracted, String>>,
    wanted: Wanted,
    side: usize,
    next_band: usize,
    blocks: VecDeque<Vec<[usize; 2]>>,
    /// Tasks that are out: photos, and blocks.
    running: [usize; 2],
    pairs: [usize; 2],
    summary: Summary,
}

fn about<T>(path: &Path, attempt: Attempt<T>) -> Result<T> {
    attempt.map_err(|error| Error::Database { path: path.into(), reason: error.to_string() })
}

/// Finds which of the folder's files the database lacks, or has with another content.
fn compare(folder: &Path, names: Vec<String>, database: &mut Database) -> Attempt<Vec<Photo>> {
    let mut known: HashMap<_, _> =
        database.photos()?.into_iter().map(|(name, id, stamp)| (name, (id, stamp))).collect();
    let mut photos = Vec::new();
    for name in names {
        let (id, old) = known.remove(&name).unzip();
        let mut needs_features = id.is_none();
        if let (Some(id), Some(old)) = (id, old.flatten()) {
            match old.renewed(&folder.join(&name)) {
                Some(new) if new.modified != old.modified => database.restamp(id, new)?,
                new => needs_features = new.is_none(),
            }
        }
        photos.push(Photo { name, id, needs_features });
    }
    let mut both = photos.iter().filter(|photo| photo.id.is_some());
    if let Some(Photo { name, .. }) = both.clone().next().filter(|_| both.all(|photo| photo.needs_features)) {
        return Err(format!("it holds other photos under the same names, such as {name}; name another file").into());
    }
    photos.extend(known.into_iter().map(|(name, (id, _))| Photo { name, id: Some(id), needs_features: false }));
    photos.sort_by(|a, b| alphanumeric_sort::compare_str(&a.name, &b.name).then_with(|| a.name.cmp(&b.name)));
    Ok(photos)
}

impl Collection {
    /// Makes the database, or goes on with one. A block of pairs is at most `side` by `side` photos: 16 suits a GPU, and 2
    /// a core of a CPU. The result does not depend on it.
    pub fn open(folder: &Path, path: &Path, options: &Options, side: usize) -> Result<Self> {
        options.check()?;
        let (names, skipped) = folder::list(folder)?;
        let list = if let Pairing::List(list) = &options.pairing { Some(PairList::read(list)?) } else { None };
        let mut database = about(path, Database::open(path, &options.settings))?;
        let photos = about(path, compare(folder, names, &mut database))?;
        let wanted = match (list, &options.pairing) {
            (Some(list), _) => Wanted::listed(list.pairs(folder, photos.iter().map(|photo| &*photo.name))?),
            (_, &Pairing::Window(window)) => Wanted::Within(window),
            _ => Wanted::Within(usize::MAX),
        };
        let mut collection = Self {
            folder: folder.into(),
            path: path.into(),
            database,
            settings: options.settings,
            pairs: [0, wanted.count(photos.len())],
            photos,
            handed_out: 0,
            stored: 0,
            waiting: BTreeMap::new(),
            wanted,
            side: side.clamp(1, BAND),
            next_band: 0,
            blocks: VecDeque::new(),
            running: [0; 2],
            summary: Summary { skipped, ..Default::default() },
        };
        collection.store_photos()?;
        Ok(collection)
    }

    /// Gives nothing if all that is left waits for tasks that are out. With none out, the run is complete.
    pub fn next_task(&mut self) -> Result<Option<Task>> {
        // Photos keep the CPU busy and blocks the GPU, so both kinds run at once.
        let photo = if self.running[0] <= self.running[1] { self.next_photo() } else { None };
        let work = if photo.is_some() { photo } else { self.next_block()?.or_else(|| self.next_photo()) };
        Ok(work.map(|work| Task { work, settings: self.settings }))
    }

    fn next_photo(&mut self) -> Option<Work> {
        self.handed_out += self.photos[self.handed_out..].iter().take_while(|photo| !photo.needs_features).count();
        let photo = self.photos.get(self.handed_out).filter(|_| self.waiting.len() < MOST_WAITING)?;
        (self.handed_out, self.running[0]) = (self.handed_out + 1, self.running[0] + 1);
        Some(Work::Photo { place: self.handed_out - 1, path: self.folder.join(&photo.name), content: None })
    }

    fn next_block(&mut self) -> Result<Option<Work>> {
        let ids = |pair: [usize; 2]| Some([self.photos[pair[0]].id?, self.photos[pair[1]].id?]);
        while self.blocks.is_empty() {
            let band = self.next_band..self.photos.len().min(self.next_band + BAND);
            if band.is_empty() || band.end > self.stored {
                return Ok(None);
            }
            self.next_band = band.end;
            let mut pairs = self.wanted.of_band(band);
            let wanted = pairs.len();
            about(&self.path, self.database.keep_new(&mut pairs, ids))?;
            self.pairs[0] += wanted - pairs.len();
            self.blocks = schedule::blocks(pairs, self.side).into();
        }
        let pairs: Vec<_> = self.blocks.pop_front().into_iter().flatten().filter_map(ids).collect();
        let mut ids = pairs.as_flattened().to_vec();
        ids.sort_unstable();
        ids.dedup();
        let pairs = pairs
            .iter()
            .map(|&[a, b]| [a.min(b), a.max(b)].map(|id| ids.partition_point(|&other| other < id)))
            .collect();
        self.running[1] += 1;
        Ok(Some(Work::Block { ids, pairs }))
    }

    /// Reads the features of a photo that a task needs.
    pub fn features(&self, id: u32) -> Result<Features> {
        about(&self.path, self.database.features(id))
    }

    /// How many photos' features are worth keeping at hand: the next tasks need most of them again.
    pub fn worth_keeping(&self) -> usize {
        BAND + 2 * self.side
    }

    /// Takes the outcome of one of its tasks, once. They may come in any order.
    pub fn store(&mut self, outcome: Outcome) -> Result<()> {
        match outcome.0 {
            Done::Photo(place, photo) => {
                self.running[0] -= 1;
                self.waiting.insert(place, photo);
                self.store_photos()
            }
            Done::Block(pairs) => {
                self.running[1] -= 1;
                about(&self.path, self.database.add_pairs(&pairs))?;
                self.pairs[0] += pairs.len();
                self.summary.new_pairs += pairs.len();
                Ok(())
            }
        }
    }

    fn store_photos(&mut self) -> Result<()> {
        while let Some(photo) = self.photos.get_mut(self.stored) {
            match self.waiting.remove(&self.stored) {
                Some(Ok(extracted)) => {
                    photo.id = Some(about(&self.path, self.database.add_photo(&photo.name, &extracted, photo.id))?);
                    self.summary.new_photos += 1;
                }
                Some(Err(reason)) => self.summary.skipped.push(Skipped { name: photo.name.clone(), reason }),
                None if photo.needs_features => break,
                None => {}
            }
            self.stored += 1;
        }
        Ok(())
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        Progress { photos: [self.stored + self.waiting.len(), self.photos.len()], pairs: self.pairs }
    }

    /// Closes the database.
    pub fn finish(mut self) -> Result<Summary> {
        let [photos, pairs, verified_pairs] = about(&self.path, self.database.counts())?;
        self.summary.skipped.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Summary { photos, pairs, verified_pairs, ..self.summary })
    }
}
