//! The end of a run or a merge: from stored fits to measures, and from those to tables.

use indicatif::HumanCount;
use rayon::prelude::*;

use crate::{
    Error, Result,
    plan::Outline,
    replicate::is_of_design,
    store::{Completion, Folder, Stopping, gather},
    summary::ScenarioSummary,
    support::{from_to, quoted, ranges},
    tables::draft_tables,
};

/// What a folder's new tables say.
#[derive(Debug)]
pub struct Tables {
    /// One entry per scenario.
    pub summaries: Vec<ScenarioSummary>,
    /// Where the scenarios stopped, unless they all have the replications that the study names.
    pub heading: Option<String>,
}

/// Gives the folder the tables of its finished replications.
pub(crate) fn write_tables(folder: &mut Folder, completion: &Completion) -> Result<Tables> {
    if let Some((method, package)) = folder.disagreement() {
        let (what, remedy) = match is_of_design(package) {
            true => ("the data sets".into(), "--redo-all".into()),
            false => (
                format!("the fits of `{method}`"),
                format!("--redo {}", quoted(method)),
            ),
        };
        return Err(Error::input(format!(
            "{what} were made with different versions of {package}, and cannot be mixed. \
             Install one version everywhere, then run the study with {remedy}"
        )));
    }
    let study = folder.manifest.study.clone();
    let mut gathered = Vec::new();
    for wave in folder.waves() {
        let scenarios = study.scenarios[wave.clone()].par_iter();
        let each = (scenarios.zip(&completion.scenarios[wave]))
            .map(|(scenario, completion)| gather(folder, scenario, &completion.finished));
        gathered.extend(each.collect::<Result<Vec<_>>>()?);
    }
    folder.publish(draft_tables(folder, completion, &mut gathered)?)?;
    let summaries = (study.scenarios.par_iter().zip(gathered))
        .map(|(scenario, found)| study.scenario_summary(scenario, found.performance, found.timing));
    Ok(Tables {
        summaries: summaries.collect(),
        heading: heading(&study, completion),
    })
}

fn heading(study: &Outline, completion: &Completion) -> Option<String> {
    let counts = completion
        .scenarios
        .iter()
        .map(|each| each.replications().into());
    let counts = from_to(counts, |count| HumanCount(count as u64).to_string())?;
    let greatest = HumanCount(study.replications);
    if !completion.is_complete() {
        return Some(format!(
            "PARTIAL RESULTS: {counts} of {greatest} replications a scenario."
        ));
    }
    study.precision.as_ref()?;
    let mut heading = format!("Scenarios stopped at {counts} replications.");
    let [short, untargeted] = [Stopping::Exhausted, Stopping::Untargeted]
        .map(|stopping| ranges(completion.with_stopping(stopping)));
    if !short.is_empty() {
        heading +=
            &format!(" Less precise than asked at the limit of {greatest}: scenarios {short}.");
    } else if untargeted.is_empty() {
        heading += " All are as precise as asked.";
    }
    if !untargeted.is_empty() {
        heading += &format!(" No target of [precision] applies to scenarios {untargeted}.");
    }
    Some(heading)
}

/// A sentence for each set of tables that has had to give way.
pub(crate) fn tell_archives(folder: &Folder) -> impl Iterator<Item = String> {
    let archives = folder.archives.iter().map(quoted);
    archives.map(|path| format!("The old tables are moved to {path}. Every saved fit is kept."))
}
