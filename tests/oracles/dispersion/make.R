# Simulates four tables and stores the peers' dispersions. Run it in this folder.
source("peers.R")
set.seed(2015)

store <- function(name, n_features, design, log_mean, floor, depth_sd = 0.3) {
  n <- nrow(design)
  sizes <- round(1e6 * exp(rnorm(n, sd = depth_sd)))
  mean <- exp(rnorm(n_features, log_mean, 1.7))
  effects <- matrix(rnorm(n_features * (ncol(design) - 1), sd = 0.4), n_features)
  mu <- mean * exp(effects %*% t(design[, -1])) * rep(sizes / 1e6, each = n_features)
  phi <- (floor + 1.5 / (mean + 1)) * exp(rnorm(n_features, sd = 0.7))
  counts <- matrix(rnbinom(length(mu), mu = mu, size = 1 / phi), n_features)
  counts <- counts[rowSums(counts) >= 10, ]
  colnames(counts) <- paste0("s", seq_len(n))
  write <- function(x, part) {
    file <- gzfile(paste0(name, ".", part, ".tsv.gz"), "w")
    write.table(x, file, sep = "\t", quote = FALSE, row.names = FALSE)
    close(file)
  }
  write(counts, "counts")
  write(cbind(size = sizes, design), "design")
  write(signif(peer_dispersions(counts, design, sizes), 5), "dispersions")
}

groups <- function(n) model.matrix(~ gl(2, n / 2))
store("three_against_three", 900, groups(6), 4, 0.05)
store("two_against_two", 700, groups(4), 4.5, 0.05)
store("covariates", 330, model.matrix(~ gl(2, 6) + gl(3, 1, 12) + round(rnorm(12), 2)), 4, 0.08)
store("sparse", 170, groups(30), 0.5, 0.6, depth_sd = 0.7)
