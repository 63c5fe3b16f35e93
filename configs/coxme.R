library(coxme)

# A random intercept and an independent random slope of x.
fit <- function(data) {
  model <- coxme(Surv(time, status) ~ x + (1 | cluster) + (x | cluster), data)
  variances <- unlist(VarCorr(model), use.names = FALSE)
  data.frame(
    parameter = c("beta.x", "var.intercept", "var.x"),
    estimate = c(fixef(model), variances),
    se = c(sqrt(diag(vcov(model))), NA, NA) # coxme gives none for a variance
  )
}
