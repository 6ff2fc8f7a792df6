# The peers' side of dispersion.py. Reads "counts" and "samples", and prints seconds as CSV.
suppressMessages(library(edgeR))
counts <- as.matrix(read.table("counts"))
samples <- read.csv("samples")
design <- model.matrix(~condition, samples)
offset <- log(1e6 * samples$size_factor)

common <- function(y) estimateGLMCommonDisp(y, design, offset = offset)
trended <- function(y) estimateGLMTrendedDisp(y, design, offset = offset)
tagwise <- function(y, dispersion, ...) {
  estimateGLMTagwiseDisp(y, design, offset = offset, dispersion = dispersion, ...)
}
models <- list(
  common = common,
  trended = trended,
  genewise = function(y) tagwise(y, 0.1, trend = FALSE, prior.df = 0),
  `tagwise-common` = function(y) tagwise(y, common(y), trend = FALSE),
  `tagwise-trend` = function(y) tagwise(y, trended(y))
)
fit <- function(y, model) glmFit(y, design, model(y), offset = offset, prior.count = 0)
seconds <- function(work) system.time(work)[["user.self"]]

resample <- function(model) {
  fitted <- fit(counts, model)
  seconds({
    mu <- fitted$fitted.values
    y <- matrix(rnbinom(length(mu), mu = mu, size = 1 / fitted$dispersion), nrow(mu))
    again <- fit(y, model)
    mu <- again$fitted.values
    residuals <- (y - mu) / sqrt(mu + again$dispersion * mu^2)
    residuals[order(row(y), samples$condition[col(y)], residuals)]
  })
}

write.csv(data.frame(seconds = sapply(models, resample)))
