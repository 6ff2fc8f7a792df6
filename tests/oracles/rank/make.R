# Prentice's test by coin, on simulated counts. Run from this folder: Rscript make.R
suppressMessages(library(coin))
set.seed(1)
n <- 36
samples <- data.frame(
  two = sample(rep(c("a", "b"), c(16, 20))), four = sample(rep(c("p", "q", "r", "s"), 9)),
  batch = rep(c("x", "y", "z"), c(7, 12, 17)), dose = sample(c(0, 1, 5, 20), n, TRUE),
  size = sample(c(0.5, 1, 1, 2), n, TRUE), row.names = paste0("s", 1:n)
)
counts <- t(sapply(rep(c(0.7, 3, 200), 6), function(mu) {
  rnbinom(n, mu = mu * samples$size * exp(rnorm(1) * (samples$two == "b")), size = 1)
}))
counts[1, samples$batch != "x"] <- 0
counts[1, 1:3] <- c(4, 9, 2)
dimnames(counts) <- list(paste0("f", seq_len(nrow(counts))), rownames(samples))

prentice <- function(y, x, block, keep = 1:n, ...) {
  block <- factor(block[keep])
  x <- if (is.numeric(x)) rank(x[keep]) else factor(x[keep])
  score <- ave((y / samples$size)[keep], block, FUN = function(v) rank(v) / (length(v) + 1))
  test <- independence_test(score ~ x | block, ...)
  as.numeric(pvalue(test))
}
one <- rep("all", n)
answers <- with(samples, t(apply(counts, 1, function(y) c(
  two = prentice(y, two, one, teststat = "quadratic"),
  two_blocked = prentice(y, two, batch, teststat = "quadratic"),
  four_blocked = prentice(y, four, batch, teststat = "quadratic"),
  trend_blocked = prentice(y, dose, batch, teststat = "quadratic"),
  exact = prentice(y, two, one, keep = 1:16, distribution = "exact")
))))
for (name in c("samples", "counts", "answers")) {
  write.table(get(name), paste0(name, ".tsv"), sep = "\t", quote = FALSE, col.names = NA)
}
