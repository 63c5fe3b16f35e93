//! Users' code that fails, warns, prints, crashes and hangs.

use std::{
    io::Read,
    process::Stdio,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, getpgid, kill_process_group};
use survmc::{Exit, survmc_core::Status};

use super::*;

const MOODY_R: &str = r#"
rm(list = ls(all.names = TRUE))
c <- function(...) stop("the user's own c()")
helper <- function() stop("out of luck")
fit <- function(data, settings) {
  good <- data.frame(parameter = "threads", estimate = as.numeric(Sys.getenv("OMP_NUM_THREADS")))
  switch(settings$act,
    error = helper(),
    warn = , warn_again = warning("careful"),
    print = { cat(strrep("SMC1", 5e4)); message("hello"); system("echo child"); readLines("stdin") },
    tidy = { closeAllConnections(); kept <<- list(file(tempfile(), "w"), file(tempfile(), "w")) },
    crash = tools::pskill(Sys.getpid(), tools::SIGKILL),
    exit = { system("sleep 100", wait = FALSE); quit(status = 7) },
    hang = repeat cat("still here\n"),
    unsettled = good$status <- "not_converged",
    nothing = good <- NULL,
    missing = good <- NA,
    blank = good <- list(estimate = NA, se = NaN),
    caught = good <- try(helper()),
    greedy = double(2^50),
    number = good <- 1,
    column = names(good)[2] <- "coef",
    package = absentpackage::fit()
  )
  good
}"#;

const MOODY_PYTHON: &str = r#"
import os, sys, warnings

def helper():
    raise ValueError("out of luck")

def fit(data, settings):
    act = settings["act"]
    good = {"parameter": "threads", "estimate": float(os.environ["OMP_NUM_THREADS"])}
    if act == "error": helper()
    if act.startswith("warn"): warnings.warn("careful")
    if act == "print":
        print("SMC1" * 50000); print("hello", file=sys.stderr); os.system("echo child")
        sys.stdin.read()
    if act == "tidy": sys.stdin.close()
    if act == "crash": os.kill(os.getpid(), 9)
    if act == "exit":
        if os.fork() == 0: os.execlp("sleep", "sleep", "100")
        os._exit(7)
    while act == "hang": print("still here")
    if act == "unsettled": good["status"] = "not_converged"
    if act == "nothing": return None
    if act == "missing": return float("nan")
    if act == "blank": return {"estimate": None, "se": float("nan")}
    if act == "caught": return ValueError("out of luck")
    if act == "greedy": bytearray(2**53)
    if act == "number": return 1
    if act == "column": good["coef"] = good.pop("estimate")
    if act == "package": import absentpackage
    return good
"#;

const MOODY: [(&str, &str); 2] = [("r", MOODY_R), ("python", MOODY_PYTHON)];

/// One method for each act, all on the same workers.
fn acts(acts: &[&str]) -> String {
    format!("vary.settings.act = {acts:?}")
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn trouble_costs_one_fit_and_the_next_goes_on() {
    let cases = [
        ("error", Status::Failed, "out of luck"),
        ("warn", Status::Converged, "careful"),
        ("warn_again", Status::Converged, "careful"),
        ("print", Status::Converged, ""),
        ("tidy", Status::Converged, ""),
        ("crash", Status::Crashed, "was killed by SIGKILL"),
        ("exit", Status::Crashed, "exit status 7"),
        ("unsettled", Status::NotConverged, ""),
        ("nothing", Status::Failed, "returned no estimates"),
        ("missing", Status::Failed, "returned no estimates"),
        ("blank", Status::Failed, "returned no estimates"),
        ("caught", Status::Failed, "out of luck"),
        ("greedy", Status::Crashed, "lack of memory"),
        ("hang", Status::Timeout, "`timeout` of 1 s"),
        ("behave", Status::Converged, ""),
    ];
    for (kind, code) in MOODY {
        // Only the hang has a short limit, so that a busy machine fails nothing else.
        let tables = cases.map(|(act, ..)| {
            let timeout = if act == "hang" { 1 } else { 600 };
            let keys = format!("kind = '{kind}'\nfile = 'own.{kind}'\ntimeout = {timeout}");
            format!("[methods.{act}]\n{keys}\nsettings.act = '{act}'\n")
        });
        let study = Desk::with_method(kind, code, "");
        study.write("study.toml", &format!("{STUDY}{}", tables.concat()));
        for (fit, (act, status, message)) in study.fits().into_iter().zip(cases) {
            let fit = fit.unwrap_or_else(|error| panic!("{kind} {act}: {error}"));
            assert_eq!(fit.status, status, "{kind} {act}: {}", fit.message);
            assert_eq!(
                fit.message.is_empty(),
                message.is_empty(),
                "{}",
                fit.message
            );
            assert_says(&fit.message, message);
            assert!(!status.is_usable() || fit.estimates[0].estimate == 1.0);
        }
    }
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn a_wrong_shape_or_a_missing_piece_stops_the_study() {
    for (kind, code) in MOODY {
        let study = Desk::with_method(kind, code, &acts(&["column", "number", "package"]));
        let faults = [
            "no column `estimate`",
            "expected a data frame",
            "absentpackage",
        ];
        for (fit, fault) in study.fits().into_iter().zip(faults) {
            let error = fit.unwrap_err();
            assert_eq!(error.exit, Exit::BadInput);
            assert_says(error, fault);
        }
        let said = Desk::with_method(kind, code, "function = 'fitt'").expect("run study.toml", 2);
        assert_says(said, "no such function");
        let said = Desk::with_method(kind, "x = 1\n)", "").expect("run study.toml", 2);
        assert_says(said, if kind == "r" { "own.r:2:1" } else { "line 2" });
    }
}

#[test]
fn a_missing_interpreter_stops_the_run_with_its_name() {
    let study = Desk::with_method("r", "", "interpreter = 'bin/absent-R'");
    let said = study.expect("run study.toml", 4);
    assert_says(&said, "`bin/absent-R` ended with exit status 127");
    assert_says(&said, "SURVMC_RSCRIPT");
}

#[test]
#[ignore = "needs Rscript"]
fn a_method_that_always_fails_stops_the_run_with_its_message() {
    let study = Desk::with_method("r", MOODY_R, "settings.act = 'error'");
    assert_says(
        study.expect("run study.toml --replications 1000000", 2),
        "out of luck",
    );
}

#[test]
#[ignore = "needs Rscript"]
fn a_failed_fit_keeps_its_rows() {
    let code = "fit <- function(data) {
  if (data$x[1] > 0) stop('positive')
  list(parameter = 'beta.x', estimate = data$x[1])
}";
    let study = Desk::with_method("r", code, "");
    study.expect("run study.toml --out out", 0);
    let statuses = cells(&study.table("out/fits"), "status");
    assert!(statuses.contains(&"failed".into()) && statuses.contains(&"converged".into()));
    assert_eq!(cells(&study.table("out/estimates"), "status"), statuses);
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn replay_shows_output_and_traceback() {
    for (kind, code) in MOODY {
        let study = Desk::with_method(kind, code, &acts(&["print", "error"]));
        assert_says(
            study.expect("replay study.toml --method own:act=print", 0),
            "hello child",
        );
        let said = study.expect("replay study.toml --method own:act=error", 0);
        assert_says(&said, "Traceback");
        assert_says(
            &said,
            if kind == "r" {
                "helper() at own.r:7"
            } else {
                "line 5, in helper"
            },
        );
    }
}

#[test]
#[ignore = "needs Rscript"]
fn a_design_that_fails_stops_the_study() {
    for (body, fault) in [
        ("stop('no data today')", "no data today"),
        ("1:3", "expected list(data"),
        ("list(data = data.frame(y = 1), truth = 1)", "named numbers"),
        (
            "list(data = data.frame(y = 1), truth = c(m = Inf))",
            "inf as the true value of `m`",
        ),
    ] {
        let code = format!("generate <- function() {body}\nfit <- function(data) NULL");
        let study = Desk::with_method("r", &code, "");
        let design = STUDY.split_once("[design]").unwrap().1;
        study.edit("study.toml", design, "\nkind = 'r'\nfile = 'own.r'\n");
        assert_says(study.expect("run study.toml", 2), fault);
    }
}

/// A study whose method is this shell script, which starts by saying that it is ready.
fn shell_study(script: &str) -> Desk {
    let study = Desk::empty();
    let ready = r"printf 'SMC1\10\0\0\0\0\0\0\0ready\0001\0' >&4";
    study.write("own.sh", &format!("{ready}\n{script}"));
    let method = "[methods.own]\nkind = 'command'\ncommand = ['sh', 'own.sh']";
    study.write("study.toml", &format!("{STUDY}{method}"));
    study
}

#[test]
fn a_command_speaks_the_protocol_or_is_told_how_it_broke_it() {
    let error = r"printf 'SMC1\12\0\0\0\1\0\0\0error\0no\0\0\0\0\0\0\0\0\0\0' >&4; cat <&3";
    let fit = shell_study(error).fits().remove(0).unwrap();
    assert_eq!(
        (fit.status, &*fit.message, fit.seconds),
        (Status::Failed, "no", Some(0.0))
    );

    let error = shell_study("echo 0.7 >&4; cat <&3")
        .fits()
        .remove(0)
        .unwrap_err();
    assert_eq!(error.exit, Exit::System);
    assert_says(error, "does not start with SMC1");
}

/// Waits for a worker to write `name`.
fn await_file(study: &Desk, name: &str) -> String {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match fs::read_to_string(study.path(name)) {
            Ok(text) if text.ends_with('\n') => return text.trim().into(),
            _ => assert!(Instant::now() < deadline, "no worker wrote {name}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_signal_to_the_whole_job_is_not_a_failed_fit() {
    let study = shell_study("echo $$ > pid; sleep 100");
    std::thread::scope(|scope| {
        let fits = scope.spawn(|| study.fits());
        let worker = Pid::from_raw(await_file(&study, "pid").parse().unwrap());
        kill_process_group(getpgid(worker).unwrap(), Signal::TERM).unwrap();
        let error = fits.join().unwrap().remove(0).unwrap_err();
        assert_says(error, "stopped by a signal");
    });
}

/// The worker and its child hold the pipe `alive` open, so it ends only when both have.
fn assert_dies_with_survmc(study: &Desk) {
    assert!(
        Command::new("mkfifo")
            .arg(study.path("alive"))
            .status()
            .unwrap()
            .success()
    );
    let mut run = study.command("run study.toml --threads 1");
    let mut run = run.stderr(Stdio::null()).spawn().unwrap();
    let (path, (ended, end)) = (study.path("alive"), std::sync::mpsc::channel());
    std::thread::spawn(move || ended.send(fs::File::open(path).unwrap().read(&mut [0]).unwrap()));
    let scratch = await_file(study, "scratch");
    assert!(fs::exists(&scratch).unwrap() && end.try_recv().is_err());
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(end.recv_timeout(Duration::from_secs(60)), Ok(0));
    assert!(!fs::exists(&scratch).unwrap());
}

#[test]
fn no_command_outlives_survmc() {
    let script = "exec 5> alive; sleep 100 & echo \"$TMPDIR\" > scratch; sleep 100";
    assert_dies_with_survmc(&shell_study(script));
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn no_busy_interpreter_outlives_survmc() {
    let r = "fit <- function(data) {
  alive <- file('alive', 'w', raw = TRUE)
  system('sleep 100 > alive', wait = FALSE)
  writeLines(tempdir(), 'scratch')
  Sys.sleep(100)
}";
    let python = "import os, tempfile, time
def fit(data):
    alive = open('alive', 'w')
    os.fork() and print(tempfile.gettempdir(), file=open('scratch', 'w'), flush=True)
    time.sleep(100)";
    assert_dies_with_survmc(&Desk::with_method("r", r, ""));
    assert_dies_with_survmc(&Desk::with_method("python", python, ""));
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn a_design_key_that_reaches_no_argument_is_refused() {
    for (kind, code) in [
        ("r", "generate <- function(n, effect = 0) data.frame(y = 1)"),
        ("python", "def generate(n, effect=0): pass"),
    ] {
        let study = Desk::with_method(kind, code, "");
        let design = STUDY.split_once("[design]").unwrap().1;
        let own = format!("\nkind = '{kind}'\nfile = 'own.{kind}'\nn = 5\nefect = 1\n");
        study.edit("study.toml", design, &own);
        assert_says(
            study.plan().err().unwrap(),
            "no argument for the design key `efect`",
        );
    }
}
