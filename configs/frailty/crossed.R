# Patients whose rows each go to a surgeon at random. Half the surgeons have w = 1. Times are rounded
# up to `width`, unless that is 0.
crossed <- function(patients, rows, surgeons, variance, width) {
  patient <- rep(seq_len(patients), each = rows)
  surgeon <- sample(surgeons, length(patient), replace = TRUE)
  x <- rbinom(length(patient), 1, 0.5)
  w <- surgeon %% 2
  effects <- rnorm(patients, 0, sqrt(variance))[patient] + rnorm(surgeons, 0, sqrt(0.4))[surgeon]
  event <- rexp(length(patient), 0.2 * exp(0.7 * x - 0.3 * w + effects))^(1 / 1.3)
  time <- pmin(event, 5)
  if (width > 0) time <- ceiling(time / width) * width
  list(
    data = data.frame(time, status = event <= 5, x, w, patient, surgeon),
    truth = c(beta.x = 0.7, beta.w = -0.3, var.intercept = variance, var.surgeon.intercept = 0.4)
  )
}
