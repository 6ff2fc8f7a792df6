# The answers of edgeR and voom for simulated tables. Run in this folder: Rscript make.R
source("pipelines.R")
set.seed(1)

# A fifth of the features respond to the tested columns. Some have one wild count, and some have no
# reads where the last column is above 0.
simulate <- function(design, n_tested, m, log_mean, phi) {
  n <- nrow(design)
  tested <- tail(seq_len(ncol(design)), n_tested)
  effects <- matrix(rnorm(m * ncol(design), 0, 0.3), m)
  effects[, tested] <- rnorm(m * n_tested, 0, 2) * (runif(m) < 0.2)
  mu <- exp(rnorm(m, log_mean, 1.8) + effects %*% t(design)) %*% diag(exp(rnorm(n, 0, 0.4)))
  mu[1:5, 2] <- 30 * mu[1:5, 2]
  mu[6:25, design[, ncol(design)] > 0] <- 0
  dispersions <- phi * exp(rnorm(m, 0, 0.5)) * (1 + 4 / sqrt(1 + rowMeans(mu)))
  list(counts = matrix(rnbinom(m * n, mu = mu, size = 1 / dispersions), m), design = design, n_tested = n_tested)
}

tables <- list(
  three_against_three = simulate(model.matrix(~ gl(2, 3)), 1, 800, 4, 0.05),
  pairs = simulate(model.matrix(~ gl(3, 1, 6) + gl(2, 3)), 1, 800, 3, 0.03),
  three_groups = simulate(model.matrix(~ round(rnorm(13), 2) + gl(3, 4, 13)), 2, 400, 4, 0.1),
  slope = simulate(model.matrix(~ gl(2, 1, 10) + round(rnorm(10, 0, 0.5), 2)), 1, 400, 4, 0.1),
  interaction = simulate(model.matrix(~ gl(2, 1, 12) * gl(2, 6)), 1, 400, 4, 0.05),
  sparse = simulate(model.matrix(~ gl(2, 20)), 1, 400, 2, 2)
)
store <- function(values, ...) {
  write.table(values, gzfile(paste(..., "tsv.gz", sep = ".")), sep = "\t", quote = FALSE, row.names = FALSE)
}
for (name in names(tables)) {
  table <- tables[[name]]
  store(table$counts, name, "counts")
  store(unname(table$design), name, "design")
  for (tool in names(pipelines)) store(signif(do.call(pipelines[[tool]], table), 5), name, tool)
}
