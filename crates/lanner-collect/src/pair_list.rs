//! Reads a list of pairs.
//!
//! Names may hold any of the characters that separate them, so a line is cut where both sides name photos.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::invalid;
use crate::folder::is_named_as_photo;

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_LINE_BYTES: usize = 4096;
const MAX_EXTRA_SEPARATORS: usize = 16;

fn is_separator(character: char) -> bool {
    character.is_whitespace() || ",;|".contains(character)
}

fn is_padding(character: char) -> bool {
    is_separator(character) || "\"'“”".contains(character)
}

fn names_a_photo(text: &str) -> bool {
    text.split(is_padding).any(|word| is_named_as_photo(word.as_ref()))
}

struct Names<'a> {
    places: HashMap<&'a str, usize>,
    folder: &'a Path,
}

impl Names<'_> {
    /// A name may also be quoted, have backslashes, or be a path that leads into the folder.
    fn place(&self, text: &str) -> Option<usize> {
        let find = |name: &str| self.places.get(name).copied();
        let name = text.trim_matches(is_padding);
        find(text).or_else(|| find(name)).or_else(|| {
            let name = name.replace('\\', "/").replace("\"\"", "\"");
            find(name.trim_start_matches("./")).or_else(|| {
                let [path, folder] =
                    [Path::new(&name), self.folder].map(|path| std::path::absolute(path).unwrap_or_default());
                find(&path.strip_prefix(folder).ok()?.to_str()?.replace('\\', "/"))
            })
        })
    }

    /// Further columns, such as scores, are passed over unless they name photos.
    fn first_columns(&self, line: &str) -> std::result::Result<[usize; 2], String> {
        let ends = line.rmatch_indices(is_separator).map(|(at, _)| at).take(MAX_EXTRA_SEPARATORS);
        let mut shorter = ends.take_while(|&end| !names_a_photo(&line[end..])).map(|end| self.pair(&line[..end]));
        self.pair(line).or_else(|cause| shorter.find_map(|pair| pair.ok()).ok_or(cause))
    }

    fn pair(&self, line: &str) -> std::result::Result<[usize; 2], String> {
        let cuts =
            || line.match_indices(is_separator).map(|(at, separator)| [&line[..at], &line[at + separator.len()..]]);
        let mut readings = cuts().filter_map(|[one, other]| Some([self.place(one)?, self.place(other)?]));
        match readings.next() {
            Some(pair) if readings.all(|other| other == pair) => Ok(pair),
            Some(_) => Err(format!("{line:?} can be read as more than one pair; put a tab between the names")),
            None => Err(
                match cuts().find_map(|sides| {
                    (0..2).find(|&side| self.place(sides[side]).is_some()).map(|side| sides[1 - side])
                }) {
                    Some(unknown) if !unknown.trim_matches(is_padding).is_empty() => {
                        format!("{:?} is not a photo in {}", unknown.trim_matches(is_padding), self.folder.display())
                    }
                    _ => format!("{line:?} does not name two photos in {}", self.folder.display()),
                },
            ),
        }
    }
}

pub struct PairList {
    path: PathBuf,
    text: String,
}

impl PairList {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| lanner::Error::Io { path: path.into(), cause })? as u64 > MAX_FILE_BYTES {
            return invalid(format!("{} is over the limit of 1 GiB for a list of pairs", path.display()));
        }
        Ok(Self { path: path.into(), text: encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n") })
    }

    /// Its pairs, as places among the names.
    pub fn pairs<'a>(&self, folder: &Path, names: impl Iterator<Item = &'a str>) -> Result<Vec<[usize; 2]>> {
        let (names, mut pairs) = (Names { places: names.zip(0..).collect(), folder }, Vec::new());
        for (line, number) in self.text.split(['\n', '\r']).zip(1..) {
            let line = line.trim_matches(is_separator);
            let pair = if line.len() > MAX_LINE_BYTES {
                Err("it is over 4096 bytes".into())
            } else {
                names.first_columns(line)
            };
            match pair {
                Ok(pair) => pairs.push(pair),
                Err(_) if line.starts_with('#') || line.chars().all(is_padding) => {}
                // Titles and headers name no photo.
                Err(_) if pairs.is_empty() && !names_a_photo(line) => {}
                Err(cause) => return invalid(format!("{}, line {number}: {cause}", self.path.display())),
            }
        }
        if pairs.is_empty() {
            return invalid(format!(
                "{} names no pair; write two file names on each line, as in: a.jpg b.jpg",
                self.path.display()
            ));
        }
        Ok(pairs)
    }
}
