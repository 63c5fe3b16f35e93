//! What the runner itself costs, measured on whole commands.
//!
//! `cargo bench --bench harness [-- WORD...]` runs the cases whose names have a WORD. The case of
//! ten million replications writes 3 GB to the temporary folder, and runs only if it is named.
//! CPU times and memory come from Linux's /proc.

use std::{
    env, fs,
    io::Write,
    path::Path,
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use survmc::{
    Registry,
    survmc_core::{ColumnKind, Fit, FitError, Frame, Method, Model, Name, Task, Worker},
    survmc_sim::{Design, DesignSettings, Generator, SettingError},
};

/// Set when this program is called again to act as `survmc`; names the file for its own figures.
const CHILD: &str = "SURVMC_BENCH_FIGURES";

/// A design of one uniform number, and the method that returns it.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
struct Trivial {
    /// Only tells scenarios apart.
    #[serde(default)]
    copy: u32,
}

impl DesignSettings for Trivial {
    fn build(&self) -> Result<Box<dyn Design>, SettingError> {
        Ok(Box::new(*self))
    }
}

impl Design for Trivial {
    fn columns(&self) -> Option<Vec<String>> {
        None
    }

    fn model(&self) -> Model {
        Model::default()
    }

    fn truth(&self, _: &str, _: &Model) -> Option<f64> {
        Some(0.5)
    }

    fn generator(&self) -> Result<Box<dyn Generator>, FitError> {
        Ok(Box::new(*self))
    }
}

impl Generator for Trivial {
    fn generate(&mut self, seed: u64, data: &mut Frame) -> Result<Vec<(Name, f64)>, FitError> {
        data.reset([("x", ColumnKind::Number)], 1)[0].values[0] = seed as f64 / u64::MAX as f64;
        Ok(Vec::new())
    }
}

impl Method for Trivial {
    fn columns(&self, _: &Model) -> Vec<String> {
        Vec::new()
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(*self))
    }
}

impl Worker for Trivial {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let x = task.data.columns[0].values[0];
        Ok(Fit {
            estimates: vec![task.wald("mean", x, 0.2 + 0.1 * x)],
            ..Fit::default()
        })
    }
}

#[derive(Clone, Copy, Deserialize, Serialize)]
struct Figures {
    wall: f64,
    /// Of all threads, user and system.
    cpu: f64,
    /// Of the thread that starts the others and saves their fits. All parallel work is elsewhere.
    main_cpu: f64,
    /// The part of that which the system takes to load the program.
    loading_cpu: f64,
    megabytes: f64,
}

fn thread_cpu() -> f64 {
    // The scheduler adds up a thread's nanoseconds when it next stops running.
    std::thread::sleep(Duration::from_micros(1));
    let schedule = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    schedule.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}

fn act_as_survmc(figures: &Path) -> ExitCode {
    let loading_cpu = thread_cpu();
    let mut registry = Registry::built_in();
    registry
        .design::<Trivial>("trivial")
        .method::<Trivial>("trivial");
    let exit = survmc::cli::main(&registry);
    let field = |file: &str, after: &str, at: usize| -> f64 {
        let text = fs::read_to_string(file).unwrap();
        let (_, rest) = text.rsplit_once(after).unwrap();
        rest.split_whitespace().nth(at).unwrap().parse().unwrap()
    };
    // utime and stime, in hundredths of a second.
    let ticks = |at| field("/proc/self/stat", ")", at);
    let own = Figures {
        wall: 0.0,
        cpu: (ticks(11) + ticks(12)) / 100.0,
        main_cpu: thread_cpu(),
        loading_cpu,
        megabytes: field("/proc/self/status", "VmHWM:", 0) * 1024.0 / 1e6,
    };
    fs::write(figures, serde_json::to_vec(&own).unwrap()).unwrap();
    exit
}

/// A working folder with a study file.
struct Bench(tempfile::TempDir);

impl Bench {
    fn new(study: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("study.toml"), study).unwrap();
        Self(folder)
    }

    fn survmc(&self, arguments: &str) -> Figures {
        let figures = self.0.path().join("figures.json");
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(arguments.split_whitespace())
            .env(CHILD, &figures);
        let start = Instant::now();
        let output = command
            .current_dir(&self.0)
            .stdout(Stdio::null())
            .output()
            .unwrap();
        let wall = start.elapsed().as_secs_f64();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let own = serde_json::from_slice(&fs::read(figures).unwrap()).unwrap();
        Figures { wall, ..own }
    }

    /// The quickest of some runs into an empty folder.
    fn fresh(&self, tries: usize, more: &str) -> Figures {
        let runs = (0..tries).map(|_| {
            let _ = fs::remove_dir_all(self.0.path().join("out"));
            self.survmc(&format!("run study.toml --out out {more}"))
        });
        runs.min_by(|a, b| a.wall.total_cmp(&b.wall)).unwrap()
    }

    /// The CPU time of writing and syncing what the last run's main thread did, with no other work.
    fn writing_cpu(&self) -> f64 {
        let out = self.0.path().join("out");
        let parts = fs::read_dir(out.join("parts")).unwrap();
        let files = ["manifest.json", "study.toml"].map(|name| out.join(name));
        let files = files
            .into_iter()
            .chain(parts.map(|part| part.unwrap().path()));
        let contents = Vec::from_iter(files.map(|path| fs::read(path).unwrap()));
        let start = thread_cpu();
        for (number, bytes) in contents.iter().enumerate() {
            let mut file = fs::File::create(self.0.path().join(number.to_string())).unwrap();
            file.write_all(bytes)
                .and_then(|()| file.sync_data())
                .unwrap();
        }
        thread_cpu() - start
    }

    /// Prints the speed-up from a second thread, and returns the run on one.
    fn compare_threads(&self, tries: usize) -> Figures {
        let [one, two] = [1, 2].map(|threads| self.fresh(tries, &format!("--threads {threads}")));
        let (ratio, busy) = (one.wall / two.wall, two.cpu / two.wall);
        println!(
            "  {:.2} s on 1 thread, {:.2} s on 2: {ratio:.2} times",
            one.wall, two.wall
        );
        println!(
            "  {busy:.2} processors busy on 2 threads, {:.0} MB",
            two.megabytes
        );
        one
    }
}

fn trivial(replications: u32, scenarios: u32) -> Bench {
    let copies: Vec<_> = (0..scenarios).collect();
    Bench::new(&format!(
        "name = 'trivial'\nseed = 1\nreplications = {replications}\ndesign.kind = 'trivial'\n\
         vary.copy = {copies:?}\nmethods.one.kind = 'trivial'"
    ))
}

fn cox(replications: u32, vary: &str) -> Bench {
    Bench::new(&format!(
        "name = 'cox'\nseed = 1\nreplications = {replications}\nmethods.cox.kind = 'cox'\n\
         [design]\nkind = 'cox'\nsubjects = 30\nbaseline = {{ kind = 'exponential', rate = 0.5 }}\n\
         censoring = {{ kind = 'uniform', max = 5 }}\ncovariates.x.kind = 'normal'\nbeta.x = 0.7\n\
         [vary]\n{vary}"
    ))
}

fn overhead() {
    let run = trivial(1_000_000, 1).fresh(3, "--threads 1");
    println!(
        "  {:.2} µs of wall time a replication, {:.2} µs of CPU",
        run.wall, run.cpu
    );
}

fn model_4() {
    let study = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../configs/model4.toml");
    let bench = Bench::new(&fs::read_to_string(study).unwrap());
    let whole = bench.compare_threads(3);
    let share = |seconds: f64| {
        format!(
            "{:.1} ms, {:.2}%",
            1e3 * seconds,
            100.0 * seconds / whole.cpu
        )
    };
    println!(
        "  work that only one thread can do: {}",
        share(whole.main_cpu)
    );
    println!(
        "  its floor, loading the program: {}",
        share(whole.loading_cpu)
    );
    println!(
        "  and a bare write of its manifest, study file and part: {}",
        share(bench.writing_cpu())
    );
    let again = bench.survmc("run study.toml --out out --threads 1");
    println!(
        "  planning, reading parts and writing tables, in all: {}",
        share(again.wall)
    );
    let long = bench.fresh(1, "--threads 2 --replications 10000");
    println!(
        "  work that only one thread can do, with ten times the replications: {:.1} ms, {:.2}%",
        1e3 * long.main_cpu,
        100.0 * long.main_cpu / long.cpu
    );
}

fn many_scenarios() {
    let run = trivial(10, 5000).fresh(3, "--threads 1");
    println!(
        "  trivial: {:.2} s, {:.0} µs a scenario",
        run.wall,
        run.wall / 5000.0 * 1e6
    );
    let levels: Vec<_> = (0..5000).map(|step| f64::from(step) / 5000.0).collect();
    let one = cox(10, &format!("subjects = [500]\nbeta.x = {levels:?}")).compare_threads(3);
    println!("  work that only one thread can do: {:.3} s", one.main_cpu);
}

fn most_scenarios() {
    let levels: Vec<_> = (0..1000).map(|step| f64::from(step) / 1000.0).collect();
    let bench = cox(
        10,
        &format!(
            "subjects = {:?}\nbeta.x = {levels:?}",
            Vec::from_iter(30..130)
        ),
    );
    for threads in ["--threads 1", "--threads 2"] {
        let run = bench.fresh(1, threads);
        let resumed = bench.survmc(&format!("run study.toml --out out {threads}"));
        println!(
            "  {threads}: {:.1} s, {:.0} MB; resumed: {:.1} s, {:.0} MB",
            run.wall, run.megabytes, resumed.wall, resumed.megabytes
        );
    }
}

fn costly_scenario() {
    cox(
        1000,
        "subjects = [200, 201, 202, 20000, 203, 204, 205, 206]",
    )
    .compare_threads(3);
}

fn shards() {
    let bench = cox(100_000, "subjects = [30, 31, 32, 33]");
    for index in 1..=1000 {
        bench.survmc(&format!(
            "run study.toml --out out --threads 1 --shard {index}/1000"
        ));
    }
    let merge = bench.survmc("merge out");
    println!(
        "  400,000 fits merge in {:.2} s, {:.0} MB",
        merge.wall, merge.megabytes
    );
}

fn ten_million() {
    let runs = [1_000_000, 10_000_000].map(|replications| {
        let bench = cox(replications, "subjects = [30]");
        let (run, merge) = (bench.fresh(1, ""), bench.survmc("merge out"));
        for (
            what,
            Figures {
                wall,
                cpu,
                megabytes,
                ..
            },
        ) in [("run", run), ("merge", merge)]
        {
            println!(
                "  {what} of {replications}: {wall:.1} s, {cpu:.1} s of CPU, {megabytes:.0} MB"
            );
        }
        run
    });
    let (wall, cpu) = (runs[1].wall / runs[0].wall, runs[1].cpu / runs[0].cpu);
    println!("  ten times the replications: {wall:.1} times as long, {cpu:.1} times the CPU");
}

fn main() -> ExitCode {
    if let Some(figures) = env::var_os(CHILD) {
        return act_as_survmc(Path::new(&figures));
    }
    let cases: [(&str, fn()); 7] = [
        ("overhead", overhead),
        ("model-4", model_4),
        ("5000-scenarios", many_scenarios),
        ("100000-scenarios", most_scenarios),
        ("costly-scenario", costly_scenario),
        ("1000-shards", shards),
        ("ten-million", ten_million),
    ];
    let (flags, words): (Vec<_>, Vec<_>) = env::args().skip(1).partition(|it| it.starts_with('-'));
    for (name, case) in cases {
        let is_named = words.iter().any(|word| name.contains(word));
        // `cargo test --benches` calls this without --bench.
        if flags.contains(&"--bench".into())
            && (is_named || words.is_empty() && name != "ten-million")
        {
            println!("{name}");
            case();
        }
    }
    ExitCode::SUCCESS
}
