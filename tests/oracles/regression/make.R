# Simulates count regressions and stores R's fits. Run in this folder: Rscript make.R
set.seed(7)
tight <- glm.control(epsilon = 1e-12, maxit = 200)

fits <- function(d) {
  x <- model.matrix(~ x + group, d)
  beta <- seq_len(ncol(x))
  poisson <- glm(y ~ x + group + offset(log(exposure)), poisson, d, control = tight)
  nb2 <- MASS::glm.nb(y ~ x + group + offset(log(exposure)), d, control = glm.control(1e-10, 200))
  held <- function(phi) {
    glm.fit(x, d$y, offset = log(d$exposure), family = MASS::negative.binomial(1 / phi), control = tight)
  }
  loglik <- function(mu, phi) sum(dnbinom(d$y, mu = mu, size = 1 / phi, log = TRUE))
  adjustment <- function(mu, phi) c(determinant(crossprod(x, x * mu / (1 + phi * mu)))$modulus) / 2
  cox_reid <- function(log_phi) {
    mu <- held(exp(log_phi))$fitted.values
    loglik(mu, exp(log_phi)) - adjustment(mu, exp(log_phi))
  }
  phi <- exp(optimize(cox_reid, log(1 / nb2$theta) + c(-1, 2), maximum = TRUE, tol = 1e-9)$maximum)
  apl <- held(phi)

  # NBP jointly; with `at`, adjusted, and with the dispersions of those log rates.
  nbp_loglik <- function(p, at = NULL) {
    eta <- drop(x %*% p[beta])
    phi <- function(eta) exp(p[-beta][1] + p[-beta][2] * eta)
    loglik(d$exposure * exp(eta), phi(if (is.null(at)) eta else at)) -
      if (is.null(at)) 0 else adjustment(d$exposure * exp(at), phi(at))
  }
  climb <- function(p, ...) {
    control <- list(fnscale = -1, reltol = 1e-15, maxit = 5000, ndeps = rep(1e-6, length(p)))
    for (method in c("Nelder-Mead", "BFGS")) p <- optim(p, nbp_loglik, ..., method = method, control = control)$par
    p
  }
  nbp <- climb(c(coef(nb2), -log(nb2$theta), 0))
  nbp_apl <- nbp
  for (round in 1:8) nbp_apl <- climb(nbp_apl, at = drop(x %*% nbp_apl[beta]))

  row <- function(model, method, coef, alpha, loglik, se = NA * coef) {
    data.frame(model, method, loglik, alpha0 = alpha[[1]], alpha1 = alpha[[2]], coef = t(unname(coef)), se = t(unname(se)))
  }
  rbind(
    row("poisson", "ml", coef(poisson), c(-Inf, 0), c(logLik(poisson)), sqrt(diag(vcov(poisson)))),
    row("nb2", "ml", coef(nb2), c(-log(nb2$theta), 0), c(logLik(nb2)), sqrt(diag(vcov(nb2)))),
    row("nb2", "apl", coef(apl), c(log(phi), 0), loglik(apl$fitted.values, phi)),
    row("nbp", "ml", nbp[beta], nbp[-beta], nbp_loglik(nbp)),
    row("nbp", "apl", nbp_apl[beta], nbp_apl[-beta], nbp_loglik(nbp_apl))
  )
}

cases <- data.frame(
  n = c(15, 30, 60, 60, 150, 150), intercept = c(6, 3, 0.5, 9, 0, 2),
  alpha0 = c(-2, 0, 0, -7, 1, -1), alpha1 = c(0, -0.5, 0, 0.4, -0.3, 0.3)
)
data <- answers <- NULL
for (case in seq_len(nrow(cases))) {
  d <- with(cases[case, ], {
    d <- data.frame(case, x = round(rnorm(n), 3), group = gl(3, 1, n, letters[1:3]))
    d$exposure <- round(exp(rnorm(n, sd = 0.5)), 3)
    eta <- intercept + d$x + c(0, 0.5, -0.5)[d$group]
    cbind(d, y = rnbinom(n, mu = d$exposure * exp(eta), size = exp(-alpha0 - alpha1 * eta)))
  })
  data <- rbind(data, d)
  answers <- rbind(answers, cbind(case, suppressWarnings(fits(d))))
}
write.table(data, "data.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
write.table(answers, "fits.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
