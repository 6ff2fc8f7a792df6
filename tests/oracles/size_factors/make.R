# Size factors from DESeq2 and edgeR for simulated tables. Run in this folder: Rscript make.R
set.seed(1)

simulate <- function(m, n, log_mean, phi) {
  mu <- outer(exp(rnorm(m, log_mean, 1.5)), exp(rnorm(n, 0, 0.6)))
  mu[1:(m / 10), 1:2] <- 6 * mu[1:(m / 10), 1:2]
  matrix(rnbinom(m * n, mu = mu, size = 1 / phi), m, dimnames = list(NULL, paste0("s", 1:n)))
}

tables <- list(
  deep = simulate(300, 6, 5, 0.1),
  shallow = simulate(300, 9, 0.5, 0.5), # many ties
  sparse = simulate(300, 12, -1.5, 4) # upper quartiles of 0, and a zero in every feature
)
for (name in names(tables)) {
  y <- tables[[name]]
  deseq2 <- function(type) {
    data <- DESeq2::DESeqDataSetFromMatrix(y, data.frame(row.names = colnames(y)), ~1)
    tryCatch(DESeq2::sizeFactors(DESeq2::estimateSizeFactors(data, type = type)), error = function(e) NA)
  }
  factors <- data.frame(
    ratio = deseq2("ratio"), poscounts = deseq2("poscounts"),
    tmm = colSums(y) * edgeR::calcNormFactors(y), total = colSums(y)
  )
  write.table(y, paste0(name, "_counts.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
  write.table(factors, paste0(name, "_factors.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
}
