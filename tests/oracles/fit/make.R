# Simulates tables and fits each feature with MASS::glm.nb. Run from this folder: Rscript make.R
set.seed(1)
make <- function(name, formula, samples, means, dispersions, m = 60, epsilon = 1e-12) {
  n <- nrow(samples)
  samples$size <- signif(exp(rnorm(n, 0, 0.6)), 6)
  x <- model.matrix(formula, samples)
  effects <- scale(x[, -1, drop = FALSE])
  between <- function(range) exp(runif(1, log(range[1]), log(range[2])))
  rows <- lapply(seq_len(m), function(i) {
    mu <- between(means) * samples$size * exp(drop(effects %*% rnorm(ncol(effects), 0, 0.3)))
    y <- rnbinom(n, mu = mu, size = 1 / between(dispersions))
    clean <- TRUE
    fit <- tryCatch(
      withCallingHandlers(
        MASS::glm.nb(y ~ 0 + x + offset(log(samples$size)), control = glm.control(epsilon, 200)),
        warning = function(w) {
          clean <<- FALSE
          invokeRestart("muffleWarning")
        }
      ),
      error = function(e) NULL
    )
    if (is.null(fit)) return(NULL)
    loglik <- sum(dnbinom(y, mu = fitted(fit), size = fit$theta, log = TRUE))
    c(y = y, converged = clean, phi = 1 / fit$theta, loglik = loglik,
      coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
  })
  write <- function(table, part) {
    file <- gzfile(paste0(name, ".", part, ".tsv.gz"))
    write.table(table, file, sep = "\t", quote = FALSE, row.names = FALSE)
  }
  write(do.call(rbind, rows), "features")
  write(cbind(size = samples$size, x), "design")
}
groups <- function(n, k) factor(rep_len(seq_len(k), n))
make("three_against_three", ~a, data.frame(a = groups(6, 2)), c(2, 1e4), c(0.01, 2))
# At means near a million, rounding in the deviance keeps glm.nb from a tolerance of 1e-12.
make("three_groups", ~a, data.frame(a = groups(40, 3)), c(0.5, 1e6), c(0.001, 8), epsilon = 1e-9)
make("two_factors", ~ a + b, data.frame(a = groups(24, 2), b = groups(24, 3)), c(1, 1e4), c(0.01, 4))
make("covariate", ~ a + dose, data.frame(a = groups(30, 2), dose = round(rnorm(30, 5e7, 1e7))),
     c(1, 1e4), c(0.01, 4))
make("sparse", ~a, data.frame(a = groups(400, 2)), c(0.03, 0.3), c(0.5, 20), m = 30)
