#!/usr/bin/env Rscript
# Times the study of configs/coxph.R through survmc and through SimDesign, on one core and on two.
# Each time is that of a whole command, start-up included, and the best of ROUNDS.
#
#   Rscript scripts/time_own_method.R [SURVMC] [REPLICATIONS] [ROUNDS]
#
# Run it from the top of the checkout, with an R that has survival and SimDesign.

given <- commandArgs(trailingOnly = TRUE)
arguments <- replace(c("target/release/survmc", "3000", "3"), seq_along(given), given)
survmc <- normalizePath(arguments[1], mustWork = TRUE)
replications <- as.integer(arguments[2])
rounds <- as.integer(arguments[3])
rscript <- file.path(R.home("bin"), "Rscript")

folder <- tempfile()
dir.create(folder)
stopifnot(file.copy("configs/coxph.R", folder))
setwd(folder)

writeLines(con = "study.toml", sprintf('name = "timing"
seed = 1
replications = %d
methods.coxph = { kind = "r", file = "coxph.R", settings.ties = "efron" }

[design]
kind = "cox"
subjects = 500
baseline = { kind = "weibull", rate = 0.1, shape = 1.5 }
censoring = { kind = "uniform", max = 12 }
covariates = { x = { kind = "bernoulli", p = 0.5 }, z = { kind = "normal" } }
beta = { x = 0.7, z = -0.4 }', replications))

writeLines(con = "simdesign.R", deparse(bquote({
  source("coxph.R")
  cores <- as.integer(commandArgs(trailingOnly = TRUE))
  generate <- function(condition, fixed_objects) {
    x <- rbinom(500, 1, 0.5)
    z <- rnorm(500)
    event <- (rexp(500) / (0.1 * exp(0.7 * x - 0.4 * z)))^(1 / 1.5)
    censored <- runif(500, 0, 12)
    data.frame(time = pmin(event, censored), status = as.integer(event <= censored), x, z)
  }
  analyse <- function(condition, dat, fixed_objects) {
    result <- fit(dat, list(ties = "efron"))
    c(estimate = result$estimate, se = result$se)
  }
  summarise <- function(condition, results, fixed_objects) colMeans(results)
  results <- SimDesign::runSimulation(
    SimDesign::createDesign(scenario = 1), .(replications), generate, analyse, summarise,
    parallel = cores > 1, ncores = cores, save = FALSE, verbose = FALSE
  )
  stopifnot(abs(results$estimate.x - 0.7) < 0.05)
})))

milliseconds <- function(command, ...) {
  unlink("results", recursive = TRUE)
  time <- system.time(status <- system2(command, c(...), stdout = "log", stderr = "log"))
  if (status != 0) stop(paste(readLines("log"), collapse = "\n"))
  1000 * time[["elapsed"]] / replications
}

Sys.setenv(SURVMC_RSCRIPT = rscript, OPENBLAS_NUM_THREADS = 1, OMP_NUM_THREADS = 1)
cat("| cores | survmc, ms a replication | SimDesign, ms a replication | ratio |\n")
cat("| --- | --- | --- | --- |\n")
for (cores in 1:2) {
  times <- replicate(rounds, c(
    milliseconds(survmc, "run", "study.toml", "--threads", cores),
    milliseconds(rscript, "simdesign.R", cores)
  ))
  best <- apply(times, 1, min)
  cat(sprintf("| %d | %.2f | %.2f | %.2f |\n", cores, best[1], best[2], best[2] / best[1]))
}
