# The dispersions of edgeR and DESeq2, a row per feature and a column per model.
suppressMessages({
  library(edgeR)
  library(DESeq2)
})

peer_dispersions <- function(counts, design, sizes) {
  offset <- log(sizes)
  common <- estimateGLMCommonDisp(counts, design, offset = offset)
  trended <- estimateGLMTrendedDisp(counts, design, offset = offset)
  tagwise <- function(dispersion, trend) {
    estimateGLMTagwiseDisp(counts, design, offset = offset, dispersion = dispersion, trend = trend)
  }
  data <- DESeqDataSetFromMatrix(counts, data.frame(row.names = colnames(counts)), design)
  sizeFactors(data) <- sizes / exp(mean(offset))
  data <- estimateDispersions(data, modelMatrix = design, quiet = TRUE)
  data.frame(
    common = common,
    trended = trended,
    `tagwise-common` = tagwise(common, FALSE),
    `tagwise-trend` = tagwise(trended, TRUE),
    deseq2 = dispersions(data),
    check.names = FALSE
  )
}
