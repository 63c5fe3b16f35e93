//! Writing every table of a results folder from its stored fits.

use std::{collections::BTreeMap, time::SystemTime};

use rayon::prelude::*;

use super::{
    Table,
    encode::{RowGroup, TableFile},
    raw::{Piece, RAW, RawRows},
    rows::Rows,
    scenario_summary,
};
use crate::{
    Error, Result,
    store::{Draft, Folder, Gathered, ScenarioRecord, Standing, TablesRecord, gather, quoted},
    summary::ScenarioSummary,
};

/// The most row groups that are in memory at once, whatever the number of threads.
const GROUPS_AT_ONCE: usize = 8;

/// Writes the tables of the finished replications, and records them in the manifest.
pub(crate) fn write_tables(
    folder: &mut Folder,
    standing: &Standing,
) -> Result<Vec<ScenarioSummary>> {
    if let Some((method, package)) = folder.disagreements().pop_first() {
        return Err(Error::input(format!(
            "the fits of `{method}` were made with different versions of {package}, and cannot be \
             mixed. Install one version everywhere, then run the study with --redo {}",
            quoted(method)
        )));
    }
    Draft::remove_abandoned(&folder.path);
    let study = &folder.manifest.study;
    let mut gathered = Vec::new();
    for wave in folder.waves() {
        let scenarios = study.scenarios[wave.clone()].par_iter();
        let each = (scenarios.zip(&standing.scenarios[wave]))
            .map(|(scenario, standing)| gather(folder, scenario, &standing.finished));
        gathered.extend(each.collect::<Result<Vec<_>>>()?);
    }

    let mut files = (Table::ALL.iter())
        .map(|table| TableFile::create(&table.path(&folder.path), &table.schema(&study.varied)))
        .collect::<Result<Vec<_>>>()?;
    let mut records = records(folder, standing, &gathered);
    write_raw(folder, standing, &gathered, &mut files, &mut records)?;
    let summaries: Vec<_> = (study.scenarios.iter().zip(gathered))
        .map(|(scenario, found)| scenario_summary(study, scenario, found.performance, found.timing))
        .collect();
    write_summaries(folder, &summaries, &mut files, &mut records)?;

    let complete = standing.is_complete();
    let notes = [("survmc.complete", complete.to_string())];
    let finished = files.into_par_iter().map(|file| file.finish(&notes));
    let (drafts, hashes): (Vec<_>, Vec<_>) =
        finished.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    drafts.par_iter().try_for_each(Draft::sync)?;
    folder.ensure_unchanged()?;
    drafts.into_iter().try_for_each(Draft::commit)?;

    let manifest = &mut folder.manifest;
    manifest.tables = Some(TablesRecord {
        complete,
        written: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        hashes: Table::ALL.into_iter().zip(hashes).collect(),
        scenarios: records,
    });
    if complete {
        manifest.redo.unfinished.clear();
    }
    manifest.write(&folder.path)?;
    Ok(summaries)
}

/// All but their counts of rows.
fn records(folder: &Folder, standing: &Standing, gathered: &[Gathered]) -> Vec<ScenarioRecord> {
    let study = &folder.manifest.study;
    let scenarios = study.scenarios.iter().zip(&standing.scenarios);
    let records = scenarios
        .zip(gathered)
        .map(|((scenario, standing), found)| {
            let analyses = scenario.analyses.iter().zip(&found.parameters);
            let truth = analyses.map(|(analysis, parameters)| {
                let known = parameters.iter().filter(|(_, truth)| truth.is_finite());
                let known = known.map(|(name, truth)| (name.to_string(), *truth));
                (study.methods[analysis.method].name.clone(), known.collect())
            });
            ScenarioRecord {
                replications: standing.replications(),
                wanted: standing.goal.replications,
                data: found.data.clone(),
                truth: truth.collect(),
                rows: BTreeMap::new(),
            }
        });
    records.collect()
}

/// Cuts the study into row groups. Only its rows decide where, so that the same results give the
/// same bytes.
fn row_groups<'a>(
    folder: &'a Folder,
    standing: &'a Standing,
    gathered: &'a [Gathered],
) -> Vec<Vec<Piece<'a>>> {
    let total: u64 = gathered.iter().map(|found| found.rows).sum();
    let size = (total / GROUPS_AT_ONCE as u64).clamp(1 << 13, 1 << 18);
    let (mut groups, mut room) = (Vec::<Vec<_>>::new(), 0);
    let scenarios = folder.manifest.study.scenarios.iter();
    for ((scenario, standing), gathered) in scenarios.zip(&standing.scenarios).zip(gathered) {
        let rows_each = (gathered
            .rows
            .div_ceil(standing.replications().max(1).into()))
        .max(1);
        let (mut first, end) = (1, standing.finished.len() as u32 + 1);
        while first < end {
            if room == 0 {
                groups.push(Vec::new());
                room = size;
            }
            let count = room.div_ceil(rows_each).min((end - first).into());
            room = room.saturating_sub(count * rows_each);
            let replications = first..first + count as u32;
            first = replications.end;
            let last = groups.len() - 1;
            groups[last].push(Piece {
                scenario,
                gathered,
                chosen: &standing.finished,
                replications,
            });
        }
    }
    groups
}

fn write_raw(
    folder: &Folder,
    standing: &Standing,
    gathered: &[Gathered],
    files: &mut [TableFile],
    records: &mut [ScenarioRecord],
) -> Result<()> {
    let varied = &folder.manifest.study.varied;
    let schemas = RAW.map(|table| table.schema(varied));
    let encode = |group: &Vec<Piece<'_>>| -> Result<(Vec<RowGroup>, Vec<[usize; 3]>)> {
        let mut rows = RawRows::new(varied);
        let counts = group.iter().map(|piece| rows.add(folder, piece));
        let counts = counts.collect::<Result<_>>()?;
        let tables = rows.into_tables().into_iter().zip(&schemas);
        let encoded = tables.map(|(rows, schema)| schema.encode(rows.into_columns()));
        Ok((encoded.collect::<Result<_>>()?, counts))
    };
    for groups in row_groups(folder, standing, gathered).chunks(GROUPS_AT_ONCE) {
        let encoded = groups.par_iter().map(encode).collect::<Result<Vec<_>>>()?;
        let raw_files = files[..RAW.len()].par_iter_mut().enumerate();
        raw_files.for_each(|(table, file)| {
            (encoded.iter()).for_each(|(groups, _)| file.append(&groups[table]));
        });
        let counts = encoded.iter().flat_map(|(_, counts)| counts);
        for (piece, counts) in groups.iter().flatten().zip(counts) {
            let rows = &mut records[piece.scenario.number - 1].rows;
            for (table, count) in RAW.into_iter().zip(counts) {
                *rows.entry(table).or_default() += count;
            }
        }
    }
    Ok(())
}

fn write_summaries(
    folder: &Folder,
    summaries: &[ScenarioSummary],
    files: &mut [TableFile],
    records: &mut [ScenarioRecord],
) -> Result<()> {
    let study = &folder.manifest.study;
    let tables = [Table::Summary, Table::Timing];
    let [mut measures, mut times] = tables.map(|table| Rows::new(table, &study.varied));
    for ((scenario, summary), record) in study.scenarios.iter().zip(summaries).zip(records) {
        for timing in &summary.timing {
            let mut cells = vec![times.code(0, &timing.method), timing.fits as f64];
            cells.extend([
                timing.mean_seconds,
                timing.median_seconds,
                timing.p95_seconds,
            ]);
            cells.extend(timing.statuses.map(|count| count as f64));
            times.push(&cells);
        }
        record.rows.extend(tables.into_iter().zip([
            measures.add_summary(summary, &scenario.levels),
            times.label(scenario.number, &scenario.levels),
        ]));
    }
    for (table, rows) in tables.into_iter().zip([measures, times]) {
        files[table as usize].append(&table.schema(&study.varied).encode(rows.into_columns())?);
    }
    Ok(())
}
