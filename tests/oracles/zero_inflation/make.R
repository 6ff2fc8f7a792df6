# Simulates four tables and stores pscl's fits. Run in this folder: Rscript make.R
source("peer.R")
set.seed(20)
log_uniform <- function(n, low, high) exp(runif(n, log(low), log(high)))
store <- function(x, name) write.table(x, gzfile(name), sep = "\t", quote = FALSE, row.names = FALSE)

make <- function(name, design, means, spread, m = 60) {
  n <- nrow(design)
  sizes <- signif(log_uniform(n, 1 / spread, spread), 6)
  design <- signif(design, 6)
  feature <- function(i) {
    repeat {
      beta <- c(log(log_uniform(1, means[1], means[2])), rnorm(ncol(design) - 1, sd = 0.7))
      y <- rnbinom(n, mu = sizes * exp(design %*% beta), size = 1 / log_uniform(1, 0.005, 8))
      y <- y * (runif(n) > sample(c(0, 0.05, 0.3, 0.7), 1))
      if (sum(y) >= 10 && any(y == 0)) return(y)
    }
  }
  counts <- t(sapply(seq_len(m), feature))
  store(data.frame(size = sizes, design), paste0(name, ".design.tsv.gz"))
  store(cbind(fit_pscl(counts, design, sizes), counts), paste0(name, ".features.tsv.gz"))
}

make("three_against_three", cbind(1, rep(0:1, each = 3)), c(1, 300), 2)
make("three_groups", model.matrix(~ gl(3, 15)), c(0.3, 1000), 3)
make("covariates", cbind(1, rep(0:1, 15), rep(0:1, each = 15), rnorm(30)), c(0.3, 1000), 3)
make("sparse", cbind(1, rep(0:1, each = 200)), c(0.01, 1), 20)
