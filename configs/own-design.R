# An argument that is named as a key of [design] gets that key's value in each scenario.
# survmc has already seeded R's generator for this replication.
generate <- function(n, skew) {
  y <- rlnorm(n, sdlog = skew)
  list(data = data.frame(y = y), truth = c(mean = exp(skew^2 / 2)))
}

t_interval <- function(data, level) {
  test <- t.test(data$y, conf.level = level)
  list(
    parameter = "mean", estimate = mean(data$y), se = test$stderr,
    lower = test$conf.int[1], upper = test$conf.int[2]
  )
}

# Each call has a seed of its own, so this repeats on any number of threads.
bootstrap <- function(data, settings, level) {
  n <- nrow(data)
  means <- colMeans(matrix(sample(data$y, n * settings$resamples, replace = TRUE), n))
  ends <- quantile(means, c(1 - level, 1 + level) / 2)
  list(
    parameter = "mean", estimate = mean(data$y), se = sd(means),
    lower = ends[1], upper = ends[2]
  )
}
