//! Expands `[design]`, `[vary]` and `[[scenarios]]` into scenarios.

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rayon::prelude::*;
use serde_json::{Value as Json, json};
use survmc_core::Name;
use survmc_sim::Design;

use super::{
    Outline, Probe, Scenario, keys,
    packed::json_at,
    selection::Spellings,
    varied::{Shown, add_varied_keys},
};
use crate::{
    Registry,
    external::{Script, Scripts},
    registry::{Builder, BuiltDesign},
    study_file::{Checked, Grid, MAX_ANALYSES, MAX_SCENARIOS, Node, Point, Problem},
};

/// A design takes some kilobytes. A study with more scenarios than this keeps only those that are
/// slow to build or name files, and builds the others again for each use.
const MOST_KEPT: usize = 10_000;
const QUICK_BUILD: Duration = Duration::from_millis(1);

enum Held {
    Kept(Arc<dyn Design>),
    Rebuilt(Builder<BuiltDesign>),
}

/// What makes one scenario's data.
pub(super) struct ScenarioDesign {
    design: Held,
    pub stated: Box<[Name]>,
    pub script: Option<Arc<Script>>,
}

/// What the outline does not keep of each scenario.
pub(super) struct Scenarios {
    pub designs: Vec<ScenarioDesign>,
    pub grid: Grid,
    /// One for each scenario, if they are not the grid's own.
    pub probes: Vec<Probe>,
    /// The `[solve]` table, which a fault in a probe's values is blamed on.
    solve: Node,
    /// For the keys that a `where` has named.
    pub spellings: Mutex<HashMap<String, Arc<Spellings>>>,
}

/// The study file's own scenarios.
pub(super) fn grid(root: &Node, methods: usize) -> Checked<Grid> {
    let base = root.nearest("design");
    base.table()?;
    let limit = MAX_SCENARIOS.min(MAX_ANALYSES / methods);
    Grid::new(
        base,
        root.child("scenarios"),
        root.child("vary"),
        limit,
        "scenarios",
    )
}

/// `build` for each of `0..count` on all threads, or the error that comes first in that order.
pub(super) fn build_each<T: Send, State>(
    count: usize,
    start: impl Fn() -> State + Sync + Send,
    build: impl Fn(&mut State, usize) -> Checked<T> + Sync + Send,
) -> Checked<Vec<T>> {
    let first_error = AtomicUsize::new(count);
    let built = (0..count).into_par_iter().map_init(start, |state, at| {
        let built = (at < first_error.load(Relaxed)).then(|| build(state, at))?;
        Some(built.inspect_err(|_| _ = first_error.fetch_min(at, Relaxed)))
    });
    // What was skipped comes after an error. Unlike `flatten`, this reuses the list's memory.
    built
        .collect::<Vec<_>>()
        .into_iter()
        .map_while(|built| built)
        .collect()
}

impl Scenarios {
    /// Builds every design, and gives `outline` its scenarios and varied keys. Also returns the
    /// number of the scenario of each of its probes.
    pub fn read(
        root: &Node,
        registry: &Registry,
        scripts: &Mutex<Scripts>,
        outline: &mut Outline,
    ) -> Checked<(Self, Vec<usize>)> {
        let mut scenarios = Self {
            designs: Vec::new(),
            grid: grid(root, outline.methods.len())?,
            probes: outline.probes.clone(),
            solve: root.child("solve").cloned().unwrap_or_default(),
            spellings: Mutex::default(),
        };
        let count = scenarios.admit_probes(outline.methods.len())?;
        let built = build_each(
            count,
            || (),
            |(), at| {
                let (point, start) = (scenarios.point(at + 1)?, Instant::now());
                let locate = |problem| scenarios.locate(problem, at + 1);
                let build = registry.design_builder(&point.table).map_err(locate)?;
                let built = build(&point.table, &["kind"], scripts).map_err(locate)?;
                let is_kept = count <= MOST_KEPT
                    || start.elapsed() > QUICK_BUILD
                    || built.script.is_some()
                    || !built.files.is_empty();
                let scenario = scenario(at + 1, &point, &built, outline)?;
                // `var.x = [0, 1]` holds real numbers, which only the design's own types can tell.
                let is_real = |key: &String| json_at(&built.values, key).is_some_and(Json::is_f64);
                let shown = point
                    .shown
                    .into_iter()
                    .zip(scenarios.grid.keys.iter().map(is_real));
                let design = ScenarioDesign {
                    stated: built.design.stated_parameters().into(),
                    script: built.script,
                    design: if is_kept {
                        Held::Kept(built.design.into())
                    } else {
                        Held::Rebuilt(build)
                    },
                };
                Ok((scenario, design, shown.collect()))
            },
        )?;
        let (shown, numbers) = scenarios.keep_distinct(built, outline)?;
        scenarios.check_common_keys(root)?;
        add_varied_keys(&scenarios.grid, &shown, registry, outline);
        Ok((scenarios, numbers))
    }

    /// Gives the probes' keys their columns, and returns the number of designs to build.
    fn admit_probes(&mut self, methods: usize) -> Checked<usize> {
        let (count, own) = (self.probes.len(), 1..=self.grid.len());
        if count > MAX_SCENARIOS.min(MAX_ANALYSES / methods) {
            let problem = self
                .solve
                .problem("the search needs more scenarios than a study may have");
            return Err(problem.help("use fewer levels, or split the study"));
        }
        if self
            .probes
            .iter()
            .any(|probe| !own.contains(&probe.scenario))
        {
            let problem = Problem::new("the search was made for other scenarios");
            return Err(problem.help("run `survmc solve` again"));
        }
        let keys = self.probes.iter().flat_map(|probe| probe.values.keys());
        self.grid.keys.extend(keys.cloned());
        Ok(if count == 0 { self.grid.len() } else { count })
    }

    /// Refuses two scenarios with one design, but lets two probes share a scenario.
    fn keep_distinct(
        &mut self,
        built: Vec<(Scenario, ScenarioDesign, Vec<Shown>)>,
        outline: &mut Outline,
    ) -> Checked<(Vec<Vec<Shown>>, Vec<usize>)> {
        let mut probes = std::mem::take(&mut self.probes).into_iter();
        let (mut known, mut numbers) = (HashMap::with_capacity(built.len()), Vec::new());
        let mut shown = Vec::with_capacity(built.len());
        self.designs.reserve_exact(built.len());
        outline.scenarios.reserve_exact(built.len());
        for (scenario, design, own) in built {
            let next = outline.scenarios.len() + 1;
            let number = *known.entry(scenario.fingerprint.clone()).or_insert(next);
            match probes.next() {
                None if number < next => {
                    return Err(same_design(
                        (number, &self.point(number)?),
                        (next, &self.point(next)?),
                    ));
                }
                Some(probe) if number < next => self.probes[number - 1].absorb(probe),
                probe => {
                    self.probes.extend(probe);
                    outline.scenarios.push(Scenario { number, ..scenario });
                    self.designs.push(design);
                    shown.push(own);
                }
            }
            numbers.extend((!self.probes.is_empty()).then_some(number));
        }
        for (scenario, probe) in outline.scenarios.iter_mut().zip(&self.probes) {
            scenario.replications = Some(probe.replications);
        }
        Ok((shown, numbers))
    }

    fn point(&self, number: usize) -> Checked<Point> {
        let Some(probe) = self.probes.get(number - 1) else {
            return self.grid.point(number - 1);
        };
        let values = probe.values.iter().map(|(key, value)| {
            let is_solved_for = self.solve.text_at("key") == Some(key);
            let mut node = self
                .solve
                .nearest(if is_solved_for { "key" } else { "null" })
                .with((*value).into());
            node.key_span = node.span.clone();
            (key.as_str(), node)
        });
        self.grid
            .point_with(probe.scenario - 1, &Vec::from_iter(values))
    }

    pub fn design(&self, number: usize) -> Arc<dyn Design> {
        match &self.designs[number - 1].design {
            Held::Kept(design) => design.clone(),
            Held::Rebuilt(build) => {
                let unused = Mutex::new(Scripts::new(Path::new("")));
                let built = self
                    .point(number)
                    .and_then(|point| build(&point.table, &["kind"], &unused));
                built.expect("it has been built before").design.into()
            }
        }
    }

    /// Whether the method at this position may run in a scenario, as far as its probe goes.
    pub fn admits(&self, number: usize, method: usize) -> bool {
        let methods = self
            .probes
            .get(number - 1)
            .and_then(|probe| probe.methods.as_ref());
        methods.is_none_or(|methods| methods.contains(&method))
    }

    /// Says which scenario a problem arose in, if there are several.
    pub fn locate(&self, problem: Problem, number: usize) -> Problem {
        let own = self
            .probes
            .get(number - 1)
            .map_or(number, |probe| probe.scenario);
        match self.point(number) {
            Ok(point) => in_scenario(problem, own, &self.grid, &point),
            Err(_) => problem,
        }
    }

    /// Refuses a key that no scenario has.
    pub fn check_key(&self, key: &str) -> Checked<()> {
        let stem = key.strip_suffix(".kind").unwrap_or(key);
        let has = |point: Point| point.table.get(stem).is_some();
        if self.grid.points().flatten().any(has) {
            return Ok(());
        }
        let table = self.grid.point(0)?.table;
        let mut known: indexmap::IndexSet<_> = self.grid.keys.clone();
        known.extend(table.table()?.keys().cloned());
        known.extend(table.leaves(|_| false)?.into_iter().map(|(key, _)| key));
        let known = known.iter().map(String::as_str);
        Err(Problem::unknown("design key", key, known))
    }

    fn check_common_keys(&self, root: &Node) -> Checked<()> {
        let listed = root.child("common_random_numbers").into_iter();
        listed.flat_map(Node::items).flatten().try_for_each(|node| {
            let key: String = node.read()?;
            self.check_key(&key)
                .map_err(|problem| problem.at(&node.span))
        })
    }
}

fn scenario(
    number: usize,
    point: &Point,
    built: &BuiltDesign,
    outline: &Outline,
) -> Checked<Scenario> {
    let mut design = built.values.clone();
    design["kind"] = point.table.text_at("kind").into();
    let common = outline.common_random_numbers.iter().map(String::as_str);
    let skipped: Vec<_> = common.chain(built.reporting_keys.iter().copied()).collect();
    let stream_key = keys::data_stream(outline.seed, &design, &skipped);
    let revision = built.design.revision();
    let files = built.files.clone();
    let fingerprint = keys::fingerprint(&json!({
        "design": design,
        "revision": revision,
        "files": files,
        "stream": stream_key,
    }));
    add_defaults(&mut design, point.table.read()?);
    Ok(Scenario {
        number,
        design: design.into(),
        levels: Vec::with_capacity(point.shown.len()),
        revision,
        files,
        description: built.design.describe().as_str().into(),
        expected_rows: built.design.expected_rows(),
        stream_key,
        fingerprint,
        ..Scenario::default()
    })
}

/// Adds the `written` values that `design` leaves out as defaults: a user's function that reads a
/// varied key must find it at every level.
fn add_defaults(design: &mut Json, written: Json) {
    match (design, written) {
        (Json::Object(design), Json::Object(written)) => {
            for (key, value) in written {
                add_defaults(design.entry(key).or_insert(Json::Null), value);
            }
        }
        (Json::Array(design), Json::Array(written)) => {
            let pairs = design.iter_mut().zip(written);
            pairs.for_each(|(item, value)| add_defaults(item, value));
        }
        (design @ Json::Null, written) => *design = written,
        _ => {}
    }
}

fn in_scenario(problem: Problem, number: usize, grid: &Grid, point: &Point) -> Problem {
    let pairs = grid.keys.iter().zip(&point.shown);
    let pairs = pairs.filter_map(|(key, shown)| Some(format!("{key} = {}", shown.as_ref()?)));
    match pairs.collect::<Vec<_>>().join(", ") {
        levels if levels.is_empty() => problem,
        levels => problem.during(format!("scenario {number} ({levels})")),
    }
}

fn same_design((first, one): (usize, &Point), (second, other): (usize, &Point)) -> Problem {
    let problem = Problem::new(format!(
        "scenarios {first} and {second} have the same design"
    ))
    .help("remove a level, or list the combinations that differ under [[scenarios]]");
    let differing = one.spans.iter().zip(&other.spans).filter(|(a, b)| a != b);
    differing.fold(problem, |problem, (a, b)| problem.also_at(b).also_at(a))
}
