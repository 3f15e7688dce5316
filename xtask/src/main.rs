//! `cargo xtask kernels`: turns the Rust kernels into the WGSL and PTX that the library embeds.

mod generate;
mod nvrtc;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
// Linking the library is what registers its kernels.
use lanner as _;
use lanner_gpu::Compiled;
use lanner_gpu::source::Source;
use rayon::prelude::*;

use crate::nvrtc::Nvrtc;

#[derive(Parser)]
enum Task {
    /// Regenerates the files in crates/*/compiled.
    Kernels {
        /// Only kernels whose name contains this text.
        filter: Option<String>,
        /// Change nothing, and fail if a file is stale.
        #[arg(long)]
        check: bool,
        /// Also write each variant's WGSL, C++, PTX and cubin to this folder.
        #[arg(long, value_name = "FOLDER")]
        dump: Option<PathBuf>,
    },
}

fn path_of(source: &Source) -> PathBuf {
    Path::new(source.folder).join(format!("{}.gz", source.name))
}

fn main() -> Result<()> {
    let Task::Kernels { filter, check, dump } = Task::parse();
    let all: Vec<&Source> = inventory::iter::<Source>().collect();
    let names: BTreeSet<_> = all.iter().map(|source| source.name).collect();
    ensure!(names.len() == all.len(), "two kernels have the same name");
    let nvrtc = Nvrtc::load()?;
    // CubeCL recurses once per level of nesting, in frames that are large without optimisation.
    rayon::ThreadPoolBuilder::new().stack_size(256 << 20).build_global()?;

    let filter = filter.unwrap_or_default().to_uppercase();
    let chosen = all.par_iter().with_max_len(1).filter(|source| source.name.contains(&filter));
    let changes = chosen.map(|source| {
        let compiled = generate::compile(source, &nvrtc, dump.as_deref()).with_context(|| source.name)?;
        let stored = fs::read(path_of(source)).and_then(|bytes| Compiled::decode(&bytes)).ok();
        let is_stale = stored.as_ref() != Some(&compiled);
        if is_stale && !check {
            fs::write(path_of(source), compiled.encode()?)?;
        }
        Ok(is_stale.then(|| path_of(source)))
    });
    let mut stale: Vec<PathBuf> = changes.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();

    for folder in all.iter().map(|source| source.folder).collect::<BTreeSet<_>>() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if !all.iter().any(|source| path_of(source) == path) {
                if !check {
                    fs::remove_file(&path)?;
                }
                stale.push(path);
            }
        }
    }
    ensure!(!check || stale.is_empty(), "run `cargo xtask kernels`; these files are stale: {stale:#?}");
    println!("{} kernels, {} files changed", all.len(), stale.len());
    Ok(())
}
