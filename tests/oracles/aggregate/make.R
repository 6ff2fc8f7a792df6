# fdrtool's answers for simulated p-values. Run from this folder: Rscript make.R [repeats] [file]
library(fdrtool)
arguments <- commandArgs(TRUE)
repeats <- if (length(arguments)) as.integer(arguments[1]) else 1
set.seed(1)
mixture <- function(m, share, a = 0.2) ifelse(runif(m) < share, rbeta(m, a, 4), runif(m))
makers <- list(
  uniform = function() runif(200),
  few_signals = function() mixture(300, 0.1),
  half = function() mixture(300, 0.5),
  nearly_all = function() mixture(200, 0.97),
  all_small = function() runif(50) / 1000,
  conservative = function() rbeta(100, 2, 1),
  monte_carlo = function() ceiling(mixture(300, 0.4) * 100) / 100,
  coarse = function() ceiling(mixture(200, 0.3) * 20) / 20,
  with_zeros = function() round(mixture(200, 0.3), 2),
  mass_at_one = function() pmin(1, 2 * mixture(200, 0.3)),
  very_small = function() c(10^-runif(30, 5, 300), runif(100)),
  ten = function() mixture(10, 0.5),
  three = function() runif(3),
  two = function() runif(2),
  one = function() runif(1),
  all_equal = function() rep(0.3, 20),
  all_one = function() rep(1, 20),
  all_zero = function() rep(0, 20)
)
cases <- list()
for (i in seq_len(repeats)) for (name in names(makers)) {
  p <- as.numeric(sprintf("%.8g", makers[[name]]()))
  fit <- try(suppressWarnings(fdrtool(p, "pvalue", plot = FALSE, verbose = FALSE)), silent = TRUE)
  if (inherits(fit, "try-error")) next
  numbers <- function(x) paste(sprintf("%.12g", x), collapse = " ")
  cases[[length(cases) + 1]] <- data.frame(
    case = name, cutoff = numbers(fit$param[, "cutoff"]), pi0 = numbers(fit$param[, "eta0"]),
    standard_error = numbers(fit$param[, "eta0.SE"]), p = numbers(p), q = numbers(fit$qval)
  )
}
file <- if (length(arguments) > 1) arguments[2] else "fdrtool.tsv"
write.table(do.call(rbind, cases), file, sep = "\t", quote = FALSE, row.names = FALSE)
