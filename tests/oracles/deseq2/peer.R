# DESeq2 as people run it. The last coefficient gets the Wald test, unless there is a reduced design.
suppressMessages(library(DESeq2))

peer_deseq2 <- function(counts, samples, design, reduced = NULL) {
  data <- DESeqDataSetFromMatrix(counts, samples, design)
  sizes <- if (sum(rowSums(counts == 0) == 0) >= 100) "ratio" else "poscounts"
  data <- if (is.null(reduced)) {
    DESeq(data, sfType = sizes, quiet = TRUE)
  } else {
    DESeq(data, test = "LRT", reduced = reduced, sfType = sizes, quiet = TRUE)
  }
  found <- results(data, alpha = 0.05)
  data.frame(
    mean = found$baseMean, dispersion = dispersions(data), log2_fold_change = found$log2FoldChange,
    error = found$lfcSE, statistic = found$stat, pvalue = found$pvalue, qvalue = found$padj,
    replaced = if (is.null(mcols(data)$replace)) FALSE else mcols(data)$replace %in% TRUE
  )
}
