//! The machine's trouble, wrappers and child processes are not the method's failure.

use survmc::survmc_core::Status;

use super::*;

fn statuses(study: &Desk) -> Vec<String> {
    cells(&study.table("out/fits"), "status")
}

#[test]
#[ignore = "needs Rscript"]
fn a_worker_that_wears_out_costs_no_fit() {
    let code = "calls <- 0
fit <- function(data) {
  calls <<- calls + 1
  if (calls == 9) if (data$x[1] > 0) tools::pskill(Sys.getpid(), 9) else double(2^50)
  list(parameter = 'a', estimate = 1)
}";
    let study = Desk::with_method("r", code, "");
    study.expect(RUN, 0);
    assert_eq!(statuses(&study), ["converged"; 24]);
}

#[test]
#[ignore = "needs Rscript"]
fn a_fit_that_crashes_twice_can_be_made_again() {
    let code = "fit <- function(data) {
  if (file.exists('tight') && data$x[1] > 1) tools::pskill(Sys.getpid(), 9)
  list(parameter = 'a', estimate = 1)
}";
    let study = Desk::with_method("r", code, "");
    study.write("tight", "");
    assert_says(study.expect(RUN, 0), "crashed");
    assert!(statuses(&study).contains(&"crashed".into()));
    assert_says(
        cells(&study.table("out/fits"), "message").concat(),
        "memory",
    );
    fs::remove_file(study.path("tight")).unwrap();
    study.expect(&format!("{RUN} --retry-timeouts"), 0);
    assert_eq!(statuses(&study), ["converged"; 24]);
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn workers_run_under_a_wrapper_that_closes_their_descriptors() {
    let r = "fit <- function(data) list(parameter = 'a', estimate = 1)";
    let python = "def fit(data): return {'parameter': 'a', 'estimate': 1}";
    for (kind, code, program) in [("r", r, "Rscript"), ("python", python, "python3")] {
        let wrapper =
            format!(r#"interpreter = ['sh', '-c', 'exec 3<&- 4>&-; {program} "$@"', 'sh']"#);
        let fit = Desk::with_method(kind, code, &wrapper)
            .fits()
            .remove(0)
            .unwrap();
        assert_eq!(fit.status, Status::Converged, "{}", fit.message);
    }
}

#[test]
#[ignore = "needs python3 with pandas"]
fn a_spawned_python_process_finds_the_scripts_functions() {
    let code = "import multiprocessing
def double(x): return 2 * x
def fit(data):
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        return {'parameter': 'a', 'estimate': pool.map(double, [21])[0]}";
    let fit = Desk::with_method("python", code, "timeout = 60")
        .fits()
        .remove(0);
    assert_eq!(fit.unwrap().estimates[0].estimate, 42.0);
}

#[test]
#[ignore = "needs Rscript"]
fn forked_children_draw_apart_and_repeat() {
    for head in ["", "library(parallel)", "RNGkind(\"L'Ecuyer-CMRG\")"] {
        let code = "fit <- function(data) {
  draw <- function(...) runif(1)
  alone <- parallel::mccollect(parallel::mcparallel(draw()))
  draws <- unlist(parallel::mclapply(1:2, draw, mc.cores = 2))
  list(parameter = c('a', 'b', 'c'), estimate = c(draws, unlist(alone)))
}";
        let study = Desk::with_method("r", &format!("{head}\n{code}"), "");
        let [forwards, backwards] = [[1, 2], [2, 1]].map(|order| {
            let plan = study.plan().unwrap();
            let (scenario, analysis) = plan.analyses().next().unwrap();
            let mut replicator = Replicator::new(&plan);
            order.map(|replication| {
                replicator.generate(scenario, replication).unwrap();
                let fit = replicator.fit(analysis, None).unwrap();
                Vec::from_iter(fit.estimates.iter().map(|entry| entry.estimate))
            })
        });
        assert_eq!([&forwards[0], &forwards[1]], [&backwards[1], &backwards[0]]);
        assert_ne!(forwards[0], forwards[1]);
        assert_ne!(forwards[0][0], forwards[0][1]);
    }
}
