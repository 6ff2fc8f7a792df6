# The real tools' p-values for a mock factor in simulated tables. Run from this folder: Rscript make.R
suppressMessages(library(edgeR))

edger_lrt <- function(counts, group, mock, sizes) {
  design <- model.matrix(~ factor(group) + factor(mock))
  offset <- log(sizes * mean(colSums(counts)) / mean(sizes))
  trend <- estimateGLMTrendedDisp(counts, design, offset = offset)
  phi <- estimateGLMTagwiseDisp(counts, design, offset = offset, dispersion = trend, prior.df = 10)
  glmLRT(glmFit(counts, design, dispersion = phi, offset = offset))$table$PValue
}

set.seed(1)

make <- function(name, m, n, means, dispersion, outliers) {
  samples <- data.frame(
    group = rep(c("a", "b"), each = n / 2), mock = rep(0:1, n / 2), size = round(exp(rnorm(n, 0, 0.4)), 3)
  )
  mean <- exp(runif(m, log(means[1]), log(means[2])))
  mu <- mean * exp(outer(rnorm(m, 0, 0.5), samples$group == "b")) %*% diag(samples$size)
  mu <- mu * ifelse(runif(m * n) < outliers, 15, 1)
  counts <- matrix(rnbinom(m * n, mu = mu, size = 1 / (dispersion(mean) * exp(rnorm(m, 0, 0.5)))), m)
  counts <- counts[rowSums(counts) >= 10, ]
  pvalues <- data.frame(edger = with(samples, edger_lrt(counts, group, mock, size)))
  pvalues$wald <- apply(counts, 1, function(y) {
    control <- glm.control(epsilon = 1e-10, maxit = 100)
    tryCatch(
      coef(summary(MASS::glm.nb(y ~ group + mock + offset(log(size)), samples, control = control)))[3, 4],
      warning = function(w) NA, error = function(e) NA
    )
  })
  write <- function(x, part) {
    write.table(x, paste0(name, "_", part, ".tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
  }
  write(samples, "samples")
  write(cbind(signif(pvalues, 6), counts), "features")
}
make("bulk", 400, 12, c(2, 3000), function(mean) 0.05 + 2 / mean, 0.01)
make("sparse", 220, 60, c(0.2, 100), function(mean) 2 + 1 / mean, 0.03)
