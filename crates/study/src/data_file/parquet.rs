//! Reading Parquet. Factors stay factors, and other text follows the rules of a CSV file's, but
//! that the format has nulls: only they, empty text and what `--na` lists are missing.

use std::path::Path;

use indexmap::IndexSet;
use survmc_core::{Column, ColumnKind, Frame};

use super::{ReadOptions, Reading, Role, Wanted, assemble, cells::Cells, header::locate, refusal};
use crate::{
    Result,
    parquet::{self, ValueLabels},
};

pub(super) fn read(path: &Path, wanted: &[Wanted], options: &ReadOptions) -> Result<Frame> {
    let header = parquet::column_names(path)?;
    let located = locate(wanted, &header).map_err(|fault| refusal(path, fault))?;
    let names: Vec<&str> = located
        .iter()
        .map(|&(_, position)| header[position].as_str())
        .collect();
    let mut stored = parquet::read_columns(path, &names)?;
    let options = &ReadOptions {
        na: Some(options.na.clone().unwrap_or_default()),
        ..options.clone()
    };
    let read = |(at, &(wanted, _)): (usize, &(&Wanted, _))| {
        let name = names[at];
        let found = stored.iter_mut().find(|(column, _)| column.name == name);
        let (column, labels) = found.ok_or_else(|| format!(
            "column `{name}` has a type that cannot be read, such as a date or a decimal; store it as a 64-bit number"
        ))?;
        // Two spellings may name one column.
        let mut column = match names[at + 1..].contains(&name) {
            true => column.clone(),
            false => std::mem::take(column),
        };
        column.name.clone_from(&wanted.name);
        settle(column, labels, wanted, options)
    };
    let columns: Reading<Vec<Column>> = located.iter().enumerate().map(read).collect();
    Ok(columns.map_err(|fault| refusal(path, fault))?.into())
}

fn settle(
    mut column: Column,
    labels: &ValueLabels,
    wanted: &Wanted,
    options: &ReadOptions,
) -> Reading<Column> {
    let missing: Vec<&String> = options.na.iter().flatten().chain(&labels.missing).collect();
    blank(&mut column, &missing, labels.missing_range);
    if wanted.role >= Role::NumbersOrWords
        && let Some(factor) = labelled(&column, &labels.labels)
    {
        return Ok(factor);
    }
    let is_logical = column.kind.is_logical();
    match &column.kind {
        _ if is_logical && wanted.role == Role::NumbersOrWords => {}
        ColumnKind::Factor(_) if !is_logical && wanted.role != Role::Numbers => {}
        ColumnKind::Text(texts) | ColumnKind::Factor(texts) if !is_logical => {
            let mut cells = Cells::new(wanted, options);
            for value in &column.values {
                cells.push(if value.is_nan() {
                    ""
                } else {
                    texts[*value as usize].trim()
                });
            }
            let mut read = assemble(vec![cells], false, &|row| format!("row {}", row + 1))?;
            column = read.columns.remove(0);
        }
        _ => column.kind = ColumnKind::Number,
    }
    Ok(column)
}

/// Makes the cells missing that are one of `codes`, or within `range`.
fn blank(column: &mut Column, codes: &[&String], range: Option<[f64; 2]>) {
    let values = column.values.iter_mut().filter(|value| !value.is_nan());
    if let ColumnKind::Text(labels) | ColumnKind::Factor(labels) = &mut column.kind {
        let mut kept = (0..).map(f64::from);
        let place = |label| (!codes.contains(&label)).then(|| kept.next()).flatten();
        let places: Vec<Option<f64>> = labels.iter().map(place).collect();
        values.for_each(|value| *value = places[*value as usize].unwrap_or(f64::NAN));
        labels.retain(|label| !codes.contains(&label));
    } else {
        let codes: Vec<f64> = codes.iter().filter_map(|code| code.parse().ok()).collect();
        let in_range = |value| range.is_some_and(|[low, high]| (low..=high).contains(&value));
        let missing = values.filter(|value| codes.contains(value) || in_range(**value));
        missing.for_each(|value| *value = f64::NAN);
    }
}

/// The factor of the labels in use, in the order of their codes, if every cell has a label.
/// Otherwise the labels only annotate a measurement, such as the two ends of a scale.
fn labelled(column: &Column, labels: &[(String, String)]) -> Option<Column> {
    labels.first()?;
    let number = |code: &str| code.parse().ok().filter(|_| column.kind.labels().is_none());
    let mut labels = Vec::from_iter(
        labels
            .iter()
            .map(|(code, label)| (number(code), code, label)),
    );
    let value = |number: &Option<f64>| number.unwrap_or(0.0);
    labels.sort_by(|a, b| value(&a.0).total_cmp(&value(&b.0)).then(a.1.cmp(b.1)));
    let mut places = std::collections::HashMap::new();
    for (place, (number, code, _)) in labels.iter().enumerate() {
        places.insert(
            number.map_or_else(|| code.to_string(), |at| column.label(at)),
            place,
        );
    }
    let place = |&value: &f64| match value.is_nan() {
        true => Some(None),
        false => places.get(&column.label(value)).copied().map(Some),
    };
    let cells: Vec<Option<usize>> = column.values.iter().map(place).collect::<Option<_>>()?;
    let used = std::collections::BTreeSet::from_iter(cells.iter().flatten());
    let levels: IndexSet<&String> = used.into_iter().map(|&place| labels[place].2).collect();
    let code = |cell: &Option<usize>| levels.get_index_of(labels[(*cell)?].2).map(|at| at as f64);
    Some(Column {
        name: column.name.clone(),
        values: cells
            .iter()
            .map(|cell| code(cell).unwrap_or(f64::NAN))
            .collect(),
        kind: ColumnKind::Factor(levels.into_iter().cloned().collect()),
    })
}
