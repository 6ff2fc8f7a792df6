# Simulates tables and stores what DESeq2 makes of them. Run it in this folder: Rscript make.R
source("peer.R")

simulate <- function(samples, design, n, mean, dispersion, outliers) {
  x <- model.matrix(design, samples)
  mu <- exp(runif(n, log(mean[1]), log(mean[2])))
  effects <- matrix(rnorm(n * (ncol(x) - 1)) * (runif(n) < 0.4), n)
  means <- mu * exp(effects %*% t(x[, -1, drop = FALSE])) * rep(exp(rnorm(nrow(x), 0, 0.3)), each = n)
  counts <- matrix(rnbinom(length(means), mu = means, size = exp(rnorm(n, 0, 0.6)) / dispersion(mu)), n)
  rows <- which(runif(n) < outliers)
  hit <- cbind(rows, sample(nrow(x), length(rows), TRUE))
  counts[hit] <- 30 * counts[hit] + 50
  counts
}

store <- function(name, samples, design, reduced = NULL, n = 400, mean = c(0.1, 1000),
                  dispersion = function(mu) 0.05 + 1 / mu, outliers = 0.1) {
  set.seed(1)
  counts <- simulate(samples, design, n, mean, dispersion, outliers)
  found <- peer_deseq2(counts, samples, design, reduced)
  colnames(counts) <- paste0("y", seq_len(ncol(counts)))
  write <- function(x, part) {
    write.table(x, gzfile(paste0(name, ".", part, ".tsv.gz")), sep = "\t", row.names = FALSE, quote = FALSE)
  }
  write(samples, "samples")
  write(cbind(signif(found, 6), counts), "features")
}

groups <- function(...) data.frame(group = factor(rep(letters[seq_along(c(...))], c(...))))
store("three_against_three", groups(3, 3), ~group, n = 4000)
store("replaced", groups(8, 8), ~group, n = 2000)
store("partly_replaced", groups(4, 9), ~group)
store("local_trend", groups(8, 8), ~group, mean = c(5, 1000), dispersion = function(mu) 0.02 * mu^0.4)
store("sparse", groups(25, 25), ~group, mean = c(0.02, 30), dispersion = function(mu) 3 + 1 / mu)
store("diverging", groups(5, 5), ~group, mean = c(5, 500), dispersion = function(mu) 4 + 20 / mu)
store("three_groups", groups(5, 5, 5), ~group, ~1)
store("pairs", cbind(groups(6, 6), pair = factor(paste0("p", 1:6))), ~ pair + group)
store("covariate", cbind(groups(6, 6), x = round(cos(1:12), 2)), ~ x + group)
crossed <- cbind(groups(6, 6, 6), sex = factor(c("f", "m")))
store("interaction", crossed, ~ sex * group, ~ sex + group)
