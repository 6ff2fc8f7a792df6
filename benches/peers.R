# Seconds for each count of a fit with its own dispersion. Usage: Rscript peers.R FOLDER PEER...
arguments <- commandArgs(TRUE)
peers <- list(
  edgeR = function(y, x, offset) {
    found <- edgeR::estimateDisp(y, x, offset = offset, prior.df = 0, trend.method = "none", min.row.sum = 1)
    edgeR::glmFit(y, x, dispersion = found$tagwise.dispersion, offset = offset, prior.count = 0)
  },
  glmGamPoi = function(y, x, offset) {
    glmGamPoi::glm_gp(y, x, size_factors = exp(offset), overdispersion_shrinkage = FALSE, on_disk = FALSE)
  },
  MASS = function(y, x, offset) {
    for (i in seq_len(nrow(y))) try(MASS::glm.nb(y[i, ] ~ 0 + x + offset(offset)), silent = TRUE)
  }
)
for (peer in arguments[-1]) {
  if (!requireNamespace(peer, quietly = TRUE)) next
  for (case in list.files(arguments[1])) {
    read <- function(name) unname(as.matrix(read.table(file.path(arguments[1], case, name))))
    y <- read("counts")
    x <- read("design")
    offset <- log(drop(read("sizes")))
    if (peer == "MASS") y <- head(y, 40)
    fit <- function(rows) suppressWarnings(peers[[peer]](rows, x, offset))
    seconds <- tryCatch({
      fit(head(y, 2))
      system.time(fit(y))[["user.self"]]
    }, error = function(e) NaN)
    cat(peer, case, seconds / length(y), "\n")
  }
}
