//! Writing every table of a results folder from its stored fits.

use rayon::prelude::*;
use survmc_core::Name;

use super::{
    Table,
    raw::{Piece, RAW, RawRows},
    rows::Rows,
};
use crate::{
    Result,
    parquet::{RowGroup, Schema, TableFile},
    plan::Scenario,
    store::{Completion, DraftTables, Folder, Gathered, ScenarioRecord},
    summary::Measure,
};

/// A study is cut into this many row groups, for as many threads, unless they would have fewer or
/// more rows than these. Small groups compress badly.
const GROUPS: u64 = 32;
const GROUP_ROWS: [u64; 2] = [1 << 12, 1 << 18];

/// The most rows that are in memory at once, whatever the number of threads.
const ROWS_AT_ONCE: u64 = 1 << 21;
/// Between two rounds of writing, a thread encodes about this many rows, or one larger group.
const ROWS_FOR_A_THREAD: u64 = 1 << 17;

/// The analyses in a row group of the summary and of the times.
const ANALYSES_IN_A_GROUP: usize = 1000;

/// Writes the tables of the finished replications under temporary names.
pub(crate) fn draft_tables(
    folder: &Folder,
    completion: &Completion,
    gathered: &mut [Gathered],
) -> Result<DraftTables> {
    let varied = &folder.manifest.study.varied;
    let mut files = (Table::ALL.iter())
        .map(|table| TableFile::create(&table.path(&folder.path), &Schema::of(*table, varied)))
        .collect::<Result<Vec<_>>>()?;
    let mut scenarios = records(folder, completion, gathered);
    write_raw(folder, completion, gathered, &mut files, &mut scenarios)?;
    write_summaries(folder, gathered, &mut files, &mut scenarios)?;

    let complete = completion.is_complete();
    let notes = [("survmc.complete", complete.to_string())];
    let files = files.into_par_iter().map(|file| file.finish(&notes));
    let files = files.collect::<Result<_>>()?;
    Ok(DraftTables {
        files,
        complete,
        scenarios,
    })
}

/// All but their counts of rows.
fn records(
    folder: &Folder,
    completion: &Completion,
    gathered: &mut [Gathered],
) -> Vec<ScenarioRecord> {
    let study = &folder.manifest.study;
    let methods: Vec<Name> = study.methods.iter().map(|it| (*it.name).into()).collect();
    let scenarios = study.scenarios.par_iter().zip(&completion.scenarios);
    let records = scenarios
        .zip(gathered)
        .map(|((scenario, completion), found)| {
            let analyses = scenario.analyses.iter().zip(&found.parameters);
            let truth = analyses.map(|(analysis, parameters)| {
                let fixed =
                    (parameters.iter()).map(|(name, truth)| (name.clone(), truth.in_row(f64::NAN)));
                let known = fixed.filter(|(_, truth)| truth.is_finite()).collect();
                (methods[analysis.method].clone(), known)
            });
            ScenarioRecord {
                replications: completion.replications(),
                wanted: completion.goal.replications,
                truth: truth.collect(),
                data: std::mem::take(&mut found.data),
                rows: Table::ALL.into_iter().map(|table| (table, 0)).collect(),
            }
        });
    records.collect()
}

/// Cuts the study into groups of `size` rows. Only its rows decide where, so that the same results give the
/// same bytes.
fn row_groups<'a>(
    folder: &'a Folder,
    completion: &'a Completion,
    gathered: &'a [Gathered],
    size: u64,
) -> impl Iterator<Item = Vec<Piece<'a>>> {
    let scenarios = folder
        .manifest
        .study
        .scenarios
        .iter()
        .zip(&completion.scenarios);
    let mut scenarios = (scenarios.zip(gathered))
        .map(|((scenario, own), gathered)| {
            let rows_each = gathered.rows.div_ceil(own.replications().max(1).into());
            (scenario, gathered, rows_each.max(1), own.finished.iter())
        })
        .peekable();
    std::iter::from_fn(move || {
        let (mut group, mut room) = (Vec::new(), size);
        while let Some((scenario, gathered, rows_each, rest)) =
            scenarios.peek_mut().filter(|_| room > 0)
        {
            let replications: Vec<_> = rest.take(room.div_ceil(*rows_each) as usize).collect();
            room = room.saturating_sub(replications.len() as u64 * *rows_each);
            match replications.is_empty() {
                true => drop(scenarios.next()),
                false => group.push(Piece {
                    scenario,
                    gathered,
                    replications,
                }),
            }
        }
        (!group.is_empty()).then_some(group)
    })
}

fn write_raw(
    folder: &Folder,
    completion: &Completion,
    gathered: &[Gathered],
    files: &mut [TableFile],
    records: &mut [ScenarioRecord],
) -> Result<()> {
    let varied = &folder.manifest.study.varied;
    let schemas = RAW.map(|table| Schema::of(table, varied));
    let encode = |group: &Vec<Piece<'_>>| -> Result<(Vec<RowGroup>, Vec<[usize; 3]>)> {
        let mut rows = RawRows::new(varied);
        let counts = group.iter().map(|piece| rows.add(folder, piece));
        let counts = counts.collect::<Result<_>>()?;
        let tables = rows.into_tables().into_iter().zip(&schemas);
        let encoded = tables.map(|(rows, schema)| schema.encode(rows.into_columns()));
        Ok((encoded.collect::<Result<_>>()?, counts))
    };
    let total: u64 = gathered.iter().map(|found| found.rows).sum();
    let size = total.div_ceil(GROUPS).clamp(GROUP_ROWS[0], GROUP_ROWS[1]);
    let mut rest = row_groups(folder, completion, gathered, size).peekable();
    while rest.peek().is_some() {
        let groups: Vec<_> = rest.by_ref().take(groups_at_once(size)).collect();
        let encoded = groups.par_iter().map(encode).collect::<Result<Vec<_>>>()?;
        let raw_files = files[..RAW.len()].par_iter_mut().enumerate();
        raw_files.for_each(|(table, file)| {
            (encoded.iter()).for_each(|(groups, _)| file.append(&groups[table]));
        });
        let counts = encoded.iter().flat_map(|(_, counts)| counts);
        for (piece, counts) in groups.iter().flatten().zip(counts) {
            for (table, count) in RAW.into_iter().zip(counts) {
                records[piece.scenario.number - 1].add_rows(table, *count);
            }
        }
    }
    Ok(())
}

fn write_summaries(
    folder: &Folder,
    gathered: &[Gathered],
    files: &mut [TableFile],
    records: &mut [ScenarioRecord],
) -> Result<()> {
    let study = &folder.manifest.study;
    let tables = [Table::Summary, Table::Timing];
    let encode =
        |((scenarios, gathered), records): ((&[Scenario], &[Gathered]), &mut [ScenarioRecord])| {
            let [mut measures, mut times] = tables.map(|table| Rows::new(table, &study.varied));
            for ((scenario, found), record) in scenarios.iter().zip(gathered).zip(records) {
                found
                    .timing
                    .iter()
                    .for_each(|timing| times.add_timing(timing));
                let (number, levels) = (scenario.number, &scenario.levels);
                let count = measures.add_summary(number, &found.performance, levels);
                record.add_rows(Table::Summary, count);
                record.add_rows(Table::Timing, times.label(number, levels));
            }
            let both = tables.into_iter().zip([measures, times]);
            both.map(|(table, rows)| Schema::of(table, &study.varied).encode(rows.into_columns()))
                .collect()
        };
    let size = ANALYSES_IN_A_GROUP.div_ceil(study.methods.len());
    let groups = study.scenarios.chunks(size).zip(gathered.chunks(size));
    let mut rest = groups.zip(records.chunks_mut(size)).peekable();
    let at_once = groups_at_once((ANALYSES_IN_A_GROUP * Measure::ALL.len()) as u64);
    while rest.peek().is_some() {
        let some: Vec<_> = rest.by_ref().take(at_once).collect();
        for groups in some
            .into_par_iter()
            .map(encode)
            .collect::<Result<Vec<Vec<_>>>>()?
        {
            for (table, group) in tables.into_iter().zip(groups) {
                files[table as usize].append(&group);
            }
        }
    }
    Ok(())
}

fn groups_at_once(rows_each: u64) -> usize {
    let for_a_thread = (ROWS_FOR_A_THREAD / rows_each).max(1) as usize;
    (for_a_thread * rayon::current_num_threads()).min((ROWS_AT_ONCE / rows_each) as usize)
}
