//! What it takes to repeat a study.

use std::fs;

use survmc_core::text::list;

use super::{Origin, Part, Section, grid::Grid};
use crate::{Error, Result, support::quoted, tables::Results};

/// The arguments that give `survmc run` or `survmc replay` the study as it was run.
pub(super) fn study_arguments(results: &Results) -> String {
    let mut words: Vec<_> = results.manifest.arguments.iter().map(quoted).collect();
    let copy = results.study_file();
    let original = results.manifest.arguments.first();
    let original = original.and_then(|path| fs::read(path).ok());
    // The original is the better one to name, because the user's scripts lie beside it.
    if original.is_none() || original != fs::read(&copy).ok() {
        words.splice(..words.len().min(1), [quoted(copy)]);
    }
    words.join(" ")
}

pub(super) fn sections(grid: &Grid<'_>) -> Result<Vec<Section>> {
    let Origin::Run(results, _) = grid.input.origin else {
        return Ok(Vec::new());
    };
    let (manifest, path) = (&results.manifest, results.study_file());
    let text = fs::read(&path).map_err(Error::io("read", &path))?;
    let scripts = manifest.study.named_files();
    let mut parts = vec![
        Part::Paragraph(format!(
            "The study was run by survmc {} with the seed {}, on {} ({}). With that version, this \
             command gives the same estimates on any number of threads:",
            manifest.version, manifest.study.seed, manifest.machine.os, manifest.machine.arch
        )),
        Part::Code(format!("survmc run {}", study_arguments(results))),
        Part::Paragraph("The study file:".into()),
        Part::Code(String::from_utf8_lossy(&text).into()),
    ];
    if !scripts.is_empty() {
        parts.push(Part::Paragraph(format!(
            "It also needs {}, which this page does not hold, and the same versions of what that \
             code loads.",
            list(scripts.keys())
        )));
    }
    Ok(vec![Section::new("", parts)])
}
