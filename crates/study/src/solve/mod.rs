//! The value of a design key at which each method reaches a target, such as 80% power.
//!
//! Every search says what it needs next. Those *probes*, with all earlier ones, are the scenarios
//! of an ordinary study in the results folder, which is run and so extended, round by round.

mod curve;
mod probes;
mod search;
mod solution;

use std::{
    collections::{HashMap, hash_map::Entry},
    path::Path,
    sync::Arc,
};

use probes::{Need, Probes, Site, null_values};
pub use search::Finding;
use search::{Answer, FIRST_REPLICATIONS, Look, rungs, search};
pub use solution::{Solution, SolutionRow};

use crate::{
    Registry, Result,
    plan::{Plan, Question},
    run::{Options, Outcome, Runner, Watcher},
    store::{
        Completion, Folder, FolderRequest, FolderUpdate, Goal, Manifest, Replications, gather,
    },
    summary::{Measure, Performance, Value},
};

/// Searches, or goes on searching, in the results folder `folder`, as `survmc solve` does. There
/// is a solution unless the run was stopped.
pub fn solve(
    question: &Question,
    registry: &Registry,
    folder: &Path,
    options: &Options,
    watcher: &mut dyn Watcher,
) -> Result<(Outcome, Option<Solution>)> {
    let mut solver = Solver {
        question,
        registry,
        path: folder,
        runner: Runner::new(options, watcher),
        request: options.request(),
        probes: Probes::default(),
        measured: HashMap::new(),
    };
    if options.retry_timeouts {
        solver.retry()?;
    }
    let (mut plan, mut needs) = solver.first_round()?;
    let pairs = needs.iter().step_by(2);
    let pairs: Vec<_> = pairs
        .map(|need| (need.site.scenario, need.method))
        .collect();
    let answers = loop {
        let folder = solver.measure(&plan, needs, false)?;
        if solver.runner.has_stopped() {
            return Ok((solver.conclude(&plan, folder)?, None));
        }
        match solver.search_all(&pairs) {
            Ok(answers) => break answers,
            Err(more) => needs = more,
        }
        plan = solver.plan(&solver.probes.with(&needs))?;
    };

    let (plan, nulls) = solver.under_the_null(plan, &pairs, &answers)?;
    let folder = solver.measure(&plan, nulls.iter().flatten().cloned().collect(), true)?;
    let outcome = solver.conclude(&plan, folder)?;
    if outcome.tables.is_none() {
        return Ok((outcome, None));
    }
    let solution = solver.solution(&plan, &pairs, &answers, &nulls);
    solution.write(solver.path)?;
    Ok((outcome, Some(solution)))
}

/// A scenario of the study file, by its number, and a method that runs in it, by its position.
type Pair = (usize, usize);

struct Solver<'a> {
    question: &'a Question,
    registry: &'a Registry,
    path: &'a Path,
    runner: Runner<'a>,
    request: FolderRequest,
    probes: Probes,
    /// `None` where the method gave no such measure.
    measured: HashMap<Need, Option<Performance>>,
}

impl Solver<'_> {
    fn plan(&self, probes: &Probes) -> Result<Arc<Plan>> {
        let probes = probes.listed(&self.question.target);
        self.question.plan(self.registry, probes).map(Arc::new)
    }

    fn commit(&mut self, update: FolderUpdate) -> Result<Folder> {
        // Later rounds go on with a redo, and start none.
        self.request.redoing = Default::default();
        self.runner.commit(update)
    }

    fn conclude(&mut self, plan: &Plan, folder: Folder) -> Result<Outcome> {
        self.runner.conclude(plan, folder, &Goal::all_first(plan))
    }

    /// Makes the spoilt fits of the folder's last search again.
    fn retry(&mut self) -> Result<()> {
        let earlier = Manifest::read(self.path)?.map(|manifest| manifest.study.probes.clone());
        if let Some(probes) = earlier.filter(|probes| !probes.is_empty()) {
            let plan = Arc::new(self.question.plan(self.registry, probes)?);
            let mut folder = self.commit(FolderUpdate::prepare(
                self.path,
                &plan,
                self.request.clone(),
            )?)?;
            self.runner.fit(&plan, &mut folder, true)?;
        }
        Ok(())
    }

    /// Both ends of the range, for each method that runs in each scenario.
    fn first_round(&mut self) -> Result<(Arc<Plan>, Vec<Need>)> {
        let replications = FIRST_REPLICATIONS.min(self.question.replications);
        let ends = |scenario| [0, self.question.target.count - 1].map(|at| Site::new(scenario, at));
        let scenarios = 1..=self.question.scenarios;
        self.probes = Probes::for_all_methods(scenarios.clone().flat_map(ends), replications);
        let plan = self.plan(&self.probes)?;
        self.runner.review(&plan)?;
        let (numbers, mut needs) = (self.probes.scenarios(&plan), Vec::new());
        for ends in scenarios.map(ends) {
            for analysis in &numbers[&ends[0]].analyses {
                let method = analysis.method;
                needs.extend(ends.clone().map(|site| Need {
                    site,
                    method,
                    replications,
                }));
            }
        }
        Ok((plan.clone(), needs))
    }

    /// Makes the fits of `plan`, which has every probe so far and those of `needs`. The folder
    /// takes the plan only if fits are missing or it `is_last`, so that a search that has been
    /// made before changes nothing.
    fn measure(&mut self, plan: &Arc<Plan>, needs: Vec<Need>, is_last: bool) -> Result<Folder> {
        self.probes = self.probes.with(&needs);
        let update = FolderUpdate::prepare(self.path, plan, self.request.clone())?;
        let mut folder = match is_last || !Completion::of(&update.folder)?.is_complete() {
            true => self.commit(update)?,
            false => update.folder,
        };
        self.runner.fit(plan, &mut folder, false)?;
        let (target, scenarios) = (&self.question.target, self.probes.scenarios(plan));
        let mut gathered = HashMap::new();
        for need in needs.into_iter().filter(|_| !self.runner.has_stopped()) {
            let (scenario, count) = (scenarios[&need.site], need.replications);
            let found = match gathered.entry((scenario.number, count)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(gather(&folder, scenario, &Replications::first(count))?.performance)
                }
            };
            let own = |parameter: &String| {
                let names = (&*plan.methods[need.method].name, &**parameter);
                let mut entries = found.iter().filter(|it| it.get(target.measure).is_some());
                entries.find(|it| (&*it.method, &*it.parameter) == names)
            };
            let found = target.parameters.iter().find_map(own).cloned();
            self.measured.insert(need, found);
        }
        Ok(folder)
    }

    /// Every answer, or else all that the searches need next.
    fn search_all(&self, pairs: &[Pair]) -> Result<Vec<Answer>, Vec<Need>> {
        let target = &self.question.target;
        let (rungs, mut answers, mut needs) = (rungs(target), Vec::new(), Vec::new());
        for &(scenario, method) in pairs {
            let need = |(at, replications): Look| Need {
                site: Site::new(scenario, at),
                method,
                replications,
            };
            let measured = |look| {
                let found = self.measured.get(&need(look))?.as_ref();
                Some(
                    found
                        .and_then(|it| it.get(target.measure))
                        .unwrap_or(Value::UNKNOWN),
                )
            };
            match search(target, &rungs, self.question.replications, measured) {
                Ok(answer) => answers.push(answer),
                Err(looks) => needs.extend(looks.into_iter().map(need)),
            }
        }
        if needs.is_empty() {
            Ok(answers)
        } else {
            Err(needs)
        }
    }

    /// The first of the target's parameters that a method has at either end of the range.
    fn parameter(&self, (scenario, method): Pair) -> Option<&str> {
        let (target, replications) = (
            &self.question.target,
            FIRST_REPLICATIONS.min(self.question.replications),
        );
        let mut ends = [target.count - 1, 0]
            .into_iter()
            .map(|at| Site::new(scenario, at));
        let found = ends.find_map(|site| {
            self.measured[&Need {
                site,
                method,
                replications,
            }]
                .as_ref()
        });
        found.map(|it| &*it.parameter)
    }

    /// For each answer about power, the probe that gives the type I error there, if the design can
    /// make the null true; and the plan that has them.
    fn under_the_null(
        &mut self,
        plan: Arc<Plan>,
        pairs: &[Pair],
        answers: &[Answer],
    ) -> Result<(Arc<Plan>, Vec<Option<Need>>)> {
        let (target, replications) = (&self.question.target, self.question.replications);
        let is_wanted = |answer: &Answer| answer.value.filter(|_| target.measure == Measure::Power);
        let scenarios = self.probes.scenarios(&plan);
        let nulls = pairs
            .iter()
            .zip(answers)
            .map(|(&(scenario, method), answer)| {
                let (at, parameter) = is_wanted(answer).zip(self.parameter((scenario, method)))?;
                let null =
                    null_values(&plan, scenarios[&Site::new(scenario, 0)], target, parameter)?;
                Some(Need {
                    site: Site { scenario, null, at },
                    method,
                    replications,
                })
            });
        let mut nulls: Vec<_> = nulls.collect();
        let with = |nulls: &[Option<Need>]| self.probes.with(nulls.iter().flatten());
        let probes = with(&nulls);
        let tried = match self.plan(&probes) {
            Err(error) if target.null.is_some() => return Err(error),
            tried => tried.ok(),
        };
        let scenarios = tried.as_ref().map(|tried| (tried, probes.scenarios(tried)));
        for (null, pair) in nulls.iter_mut().zip(pairs) {
            let parameter = self.parameter(*pair).unwrap_or_default();
            null.take_if(|need| {
                scenarios.as_ref().is_none_or(|(tried, scenarios)| {
                    let scenario = scenarios[&need.site];
                    let analysis = scenario.analyses.iter().find(|it| it.method == need.method);
                    let truth = analysis.and_then(|it| tried.truth(scenario, it, parameter));
                    truth.is_some_and(|truth| !plan.summary_settings().is_null(parameter, truth))
                })
            });
        }
        let plan = self.plan(&with(&nulls))?;
        if nulls
            .iter()
            .zip(answers)
            .any(|(null, answer)| null.is_none() && is_wanted(answer).is_some())
        {
            self.runner.note(
                "Warning: a type I error is missing, because no design values are known that make \
                 the null true. Give them in [solve], as in `null = { beta.arm = 0 }`.",
            );
        }
        Ok((plan, nulls))
    }

    fn solution(
        &self,
        plan: &Plan,
        pairs: &[Pair],
        answers: &[Answer],
        nulls: &[Option<Need>],
    ) -> Solution {
        let (target, varied) = (&self.question.target, self.question.varied_keys);
        let scenarios = self.probes.scenarios(plan);
        let rows = pairs
            .iter()
            .zip(answers)
            .zip(nulls)
            .map(|((&pair, answer), null)| {
                let size = null
                    .as_ref()
                    .and_then(|need| self.measured[need].as_ref()?.get(Measure::Power));
                let size = size.unwrap_or(Value::UNKNOWN);
                SolutionRow {
                    scenario: pair.0,
                    levels: scenarios[&Site::new(pair.0, 0)].levels[..varied].to_vec(),
                    method: plan.methods[pair.1].name.clone(),
                    parameter: self.parameter(pair).map(String::from),
                    finding: answer.finding,
                    value: answer.value.map(|at| target.value(at)),
                    interval: answer.interval.map(|end| end.map(|at| target.value(at))),
                    achieved: answer.achieved,
                    type_i_error: [size.value, size.mcse],
                }
            });
        Solution {
            target: target.clone(),
            varied: plan.varied[..varied].to_vec(),
            rows: rows.collect(),
        }
    }
}
