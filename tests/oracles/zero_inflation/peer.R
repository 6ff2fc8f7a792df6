# pscl's ZINB fit of each row of `counts`: NA where it stops with an error.
fit_pscl <- function(counts, design, sizes) {
  one <- function(y) {
    fit <- tryCatch(
      suppressWarnings(pscl::zeroinfl(y ~ 0 + design + offset(log(sizes)) | 1, dist = "negbin")),
      error = function(error) NULL
    )
    if (is.null(fit)) return(c(loglik = NA, inflation = NA, dispersion = NA))
    c(loglik = fit$loglik, inflation = plogis(fit$coefficients$zero[[1]]), dispersion = 1 / fit$theta)
  }
  as.data.frame(t(apply(counts, 1, one)))
}
