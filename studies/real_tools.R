# edgeR's and DESeq2's p-values for a mock factor, at given size factors.
suppressMessages({
  library(edgeR)
  library(DESeq2)
})

real_tools <- function(counts, group, mock, sizes, deseq2_defaults = FALSE) {
  samples <- data.frame(group = factor(group), mock = factor(mock))
  design <- model.matrix(~ group + mock, samples)
  offset <- log(sizes * mean(colSums(counts)) / mean(sizes))
  trend <- estimateGLMTrendedDisp(counts, design, offset = offset)
  phi <- estimateGLMTagwiseDisp(counts, design, offset = offset, dispersion = trend, prior.df = 10)
  edger <- glmLRT(glmFit(counts, design, dispersion = phi, offset = offset))$table$PValue

  data <- DESeqDataSetFromMatrix(counts, samples, ~ group + mock)
  sizeFactors(data) <- sizes
  deseq2 <- suppressMessages(if (deseq2_defaults) {
    results(DESeq(data))
  } else {
    results(DESeq(data, minReplicatesForReplace = Inf), cooksCutoff = FALSE)
  })
  data.frame(edger = edger, deseq2 = deseq2$pvalue)
}
