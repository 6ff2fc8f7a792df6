# The edgeR and voom pipelines, testing the last columns of a design. Needs edgeR 4.4 or later.
suppressPackageStartupMessages(library(edgeR))

# normLibSizes stops at a sample that the filter has left without reads, so those are left out.
expressed <- function(counts, design) {
  y <- DGEList(counts)
  y <- y[filterByExpr(y, design), , keep.lib.sizes = FALSE]
  used <- y$samples$lib.size > 0
  list(y = normLibSizes(y[, used]), design = design[used, ])
}

# Each gives a row for each feature that passes the filter, with its row number in `counts`.
pipelines <- list(
  edger = function(counts, design, n_tested) {
    fit <- with(expressed(counts, design), glmQLFit(y, design, robust = TRUE))
    found <- glmQLFTest(fit, coef = tail(seq_len(ncol(design)), n_tested))$table
    data.frame(row = as.integer(rownames(found)), effect = found[[1]], statistic = found$F, pvalue = found$PValue)
  },
  voom = function(counts, design, n_tested) {
    fit <- with(expressed(counts, design), eBayes(lmFit(voom(y, design), design)))
    found <- topTable(fit, coef = tail(seq_len(ncol(design)), n_tested), number = Inf, sort.by = "none")
    statistic <- found[[if (n_tested == 1) "t" else "F"]]
    data.frame(row = as.integer(rownames(found)), effect = found[[1]], statistic, pvalue = found$P.Value)
  }
)
