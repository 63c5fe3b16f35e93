# The R side of compare_with_r.py and time_interfaces.py. It reads one R expression a line from
# standard input, and answers with lines of NAME=NUMBER fields, then `done` or `late`.
suppressPackageStartupMessages(library(survival))
options(warn = -1)

# A peer takes a data set and a model, does whatever can be done beforehand, and returns the
# function that is timed. That one fits, with standard errors, and returns the estimates.
# If it has a `converged` attribute, that function gives the estimates instead.

betas <- function(coefficients, model) {
  plain <- intersect(model$fixed, names(coefficients))
  setNames(coefficients[plain], paste0("beta.", plain))
}

formula_of <- function(left, model, ...) {
  strata <- if (nzchar(model$strata)) sprintf("strata(%s)", model$strata)
  as.formula(paste(left, "~", paste(c(model$fixed, strata, ...), collapse = " + ")))
}

bare_cox <- function(fitter) function(data, model) {
  x <- as.matrix(data[model$fixed]) + 0
  y <- eval(str2lang(model$response), data)
  strata <- if (nzchar(model$strata)) as.integer(factor(data[[model$strata]]))
  control <- coxph.control()
  function() {
    fit <- fitter(x, y, strata, NULL, NULL, control, NULL, "efron", NULL, resid = FALSE)
    betas(fit$coefficients, model)
  }
}

# With an exponential baseline, the likelihood is that of Poisson counts with the time as exposure.
poisson_mixed <- function(data, model) {
  formula <- formula_of("status", model, "offset(log(time))", "diag(1 + x | cluster)")
  function() {
    fit <- glmmTMB::glmmTMB(formula, data, family = poisson)
    variances <- diag(glmmTMB::VarCorr(fit)$cond$cluster)
    c(betas(glmmTMB::fixef(fit)$cond, model), var.intercept = variances[[1]], var.x = variances[[2]])
  }
}

royston_parmar <- function(law = NULL, variance = NULL) function(data, model) {
  suppressPackageStartupMessages(library(rstpm2))
  formula <- formula_of(model$response, model)
  function() {
    if (is.null(law)) return(betas(coef(stpm2(formula, data, df = 3)), model))
    estimates <- coef(stpm2(formula, data, df = 3, cluster = data$cluster, RandDist = law))
    c(betas(estimates, model), setNames(exp(estimates[["logtheta"]]), variance))
  }
}

peers <- list(
  "coxph" = function(data, model) {
    function() betas(coef(coxph(formula_of(model$response, model), data, timefix = FALSE)), model)
  },
  "survreg.fit" = function(data, model) {
    x <- cbind(1, as.matrix(data[model$fixed]))
    y <- cbind(log(data$time), data$status)
    control <- survreg.control()
    function() {
      fit <- survreg.fit(x, y, NULL, NULL, NULL, control, "extreme", nstrat = 1)
      betas(-fit$coefficients / exp(fit$coefficients[["Log(scale)"]]), model)
    }
  },
  "stpm2" = royston_parmar(),
  "stpm2, gamma" = royston_parmar("Gamma", "frailty.var"),
  "stpm2, lognormal" = royston_parmar("LogN", "var.intercept"),
  "survdiff" = function(data, model) {
    formula <- formula_of(model$response, model)
    function() {
      fit <- survdiff(formula, data)
      c(test.x = sum(as.matrix(fit$obs - fit$exp)[2, ]) / sqrt(fit$var[2, 2]))
    }
  },
  "survfit" = function(data, model) {
    formula <- formula_of(model$response, model)
    function() {
      means <- summary(survfit(formula, data, timefix = FALSE), rmean = 10)$table[, "rmean"]
      c("rmst.x@10" = means[[2]] - means[[1]])
    }
  },
  "survmc" = function(data, model) {
    force(data)
    function() {
      fit <- survmc::survmc_fit(model$formula, data, model$method, estimands = model$estimands)
      c(usable = fit$usable)
    }
  },
  "coxph.fit" = bare_cox(coxph.fit),
  "agreg.fit" = bare_cox(agreg.fit),
  "coxph.fit, full data" = function(data, model) {
    bare_cox(coxph.fit)(transform(data, stratum = true_stratum), model)
  },
  "glmmTMB" = poisson_mixed,
  "glmmTMB, summed" = function(data, model) {
    poisson_mixed(aggregate(cbind(time, status) ~ x + cluster, data, sum), model)
  },
  "coxph, frailty()" = function(data, model) {
    fitter <- function(term, ...) function() {
      formula <- formula_of(model$response, model, term)
      fit <- coxph(formula, data, ties = "breslow", timefix = FALSE, ...)
      c(betas(coef(fit), model), frailty.var = fit$history[[1]]$theta)
    }
    # The default, which is timed, can stop two standard errors short of the maximum.
    converged <- fitter("frailty(cluster, eps = 1e-8)", outer.max = 60)
    structure(fitter("frailty(cluster)"), converged = converged)
  },
  "coxme" = function(data, model) {
    formula <- formula_of(model$response, model, switch(model$effects,
      shared = "(1 | cluster)",
      independent = "(1 | cluster) + (x | cluster)",
      correlated = "(1 + x | cluster)",
      nested = "(1 | cluster/subcluster)",
      crossed = "(1 | cluster) + (1 | surgeon)"
    ))
    parameters <- switch(model$effects,
      nested = c("var.subcluster.intercept", "var.intercept"),
      crossed = c("var.intercept", "var.surgeon.intercept"),
      c("var.intercept", "var.x")
    )
    function() {
      fit <- coxme::coxme(formula, data)
      variances <- unlist(lapply(fit$vcoef, function(block) diag(as.matrix(block))))
      names(variances) <- parameters[seq_along(variances)]
      c(betas(coef(fit), model), variances)
    }
  }
)

now <- function() as.numeric(Sys.time())

reply <- function(values) {
  cat(paste0(names(values), "=", sprintf("%.17g", values)), "\n")
  flush(stdout())
}

# Fits each file in turn, repeating a quick fit for its best time, until `seconds` have passed.
time_fits <- function(peer, model, files, seconds) {
  began <- now()
  for (file in files) {
    fit <- peers[[peer]](read.csv(file), model)
    times <- numeric()
    while (sum(times) < 0.1 && length(times) < 100) {
      start <- now()
      estimates <- fit()
      times <- c(times, now() - start)
    }
    if (!is.null(attr(fit, "converged"))) estimates <- attr(fit, "converged")()
    reply(c(seconds = min(times), estimates))
    if (now() - began > seconds) break
  }
}

# A first call loads and compiles a package's code, which no timing should include.
warm_up <- function(peer) {
  data <- trial(10, 8, 0.4, 0.8)
  data <- transform(data, start = 0, stop = time, true_stratum = 1)
  response <- if (peer == "agreg.fit") "Surv(start, stop, status)" else "Surv(time, status)"
  fit <- peers[[peer]](data, list(fixed = "x", effects = "shared", strata = "", response = response))
  for (call in 1:2) fit()
}

# Compiled code ignores R's own time limits, so the work is done by a child that can be ended.
within_limit <- function(seconds, work) {
  invisible(gc())
  child <- parallel::mcparallel({
    work
    TRUE
  })
  result <- parallel::mccollect(child, wait = FALSE, timeout = seconds)
  if (is.null(result)) {
    tools::pskill(child$pid, tools::SIGKILL)
    parallel::mccollect(child)
  } else if (!isTRUE(result[[1]])) {
    stop(result[[1]])
  }
  !is.null(result)
}

source("studies.R")
set.seed(1)
requests <- file("stdin", open = "r")
while (length(request <- readLines(requests, 1))) {
  cat(if (isFALSE(eval(str2lang(request)))) "late\n" else "done\n")
  flush(stdout())
}
