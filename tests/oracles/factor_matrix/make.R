# DESeq2 and edgeR on a simulated table with a size factor for each count. Run it in this folder.
# Needs edgeR 4.4 or later.
suppressMessages({library(DESeq2); library(edgeR)})
set.seed(1)
m <- 400; n <- 16
samples <- data.frame(x = round(rnorm(n), 2), group = factor(rep(c("a", "b"), each = n / 2)))
design <- model.matrix(~ x + group, samples)
factors <- signif(exp(matrix(rnorm(m * n, 0, 0.5), m) + rep(rnorm(n, 0, 0.3), each = m)), 4)
# Each row has a geometric mean of 1, as DESeq2 asks.
factors <- signif(factors / exp(rowMeans(log(factors))), 6)
means <- exp(runif(m, log(15), log(2000)))
effects <- cbind(log(means), rnorm(m, 0, 0.1), rnorm(m) * (runif(m) < 0.2))
phi <- (0.05 + 1 / means) * exp(rnorm(m, 0, 0.4))
counts <- matrix(rnbinom(m * n, mu = exp(effects %*% t(design)) * factors, size = 1 / phi), m)

data <- DESeqDataSetFromMatrix(counts, samples, ~ x + group)
normalizationFactors(data) <- factors
data <- DESeq(data, quiet = TRUE)
wald <- results(data, alpha = 0.05)

y <- scaleOffset(DGEList(counts), log(factors))
quasi <- glmQLFTest(glmQLFit(y, design, robust = TRUE))$table
# At given dispersions, and with rows of any scale.
scales <- signif(exp(rnorm(m, 7)), 4)
fixed <- glmFit(counts, design, dispersion = phi, offset = log(factors * scales), prior.count = 0)

found <- data.frame(
  y = counts, factor = factors, scale = scales, phi, edger_coef = unname(coef(fixed)),
  edger_effect = quasi$logFC, edger_pvalue = quasi$PValue, deseq2_mean = wald$baseMean,
  deseq2_dispersion = dispersions(data), deseq2_effect = wald$log2FoldChange,
  deseq2_pvalue = wald$pvalue
)
write.table(format(found, digits = 8), gzfile("features.tsv.gz"), sep = "\t", quote = FALSE, row.names = FALSE)
write.table(samples, "samples.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
