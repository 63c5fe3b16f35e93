# survmc calls fit() with each data set. It returns one row per parameter; a parameter that is
# named as in the design, such as beta.x, is judged against the design's true value.
fit <- function(data, settings) {
  # timefix = FALSE keeps simulated times distinct, however close they are.
  model <- survival::coxph(
    survival::Surv(time, status) ~ x + z, data,
    ties = settings$ties, timefix = FALSE
  )
  # A list is enough, and much quicker to make than a data frame.
  list(
    parameter = paste0("beta.", names(coef(model))),
    estimate = coef(model),
    se = sqrt(diag(vcov(model))),
    loglik = model$loglik[2]
  )
}
