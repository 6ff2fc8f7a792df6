# Simulated objects of every kind that countfit reads, and what R shows of each (shown.json).
# Run from this folder: Rscript make.R
suppressPackageStartupMessages({
  library(DESeq2)
  library(edgeR)
  library(Matrix)
  library(phyloseq)
  library(SingleCellExperiment)
  library(tximport)
})
set.seed(1)
m <- 30
n <- 6
depth <- c(1, 2, 0.5, 1.5, 1, 0.7)
counts <- matrix(
  as.integer(rnbinom(m * n, mu = outer(exp(runif(m, 0, 6)), depth), size = 8)), m,
  dimnames = list(sprintf("g%02d", 1:m), paste0("s", 1:n))
)
samples <- data.frame(
  condition = factor(rep(c("untreated", "treated"), each = 3), c("untreated", "treated")),
  batch.id = factor(rep(c("z", "é", "a"), 2), c("z", "é", "a", "unused")),
  dose = c(0.5, 1.25, NA, 2, 4, 8.5),
  age = c(31L, NA, 45L, 52L, 28L, 60L),
  site = c("Köln", iconv("Málaga", "UTF-8", "latin1"), NA, "NA", "Oslo", "Oslo"),
  fasted = c(TRUE, FALSE, NA, TRUE, TRUE, FALSE),
  row.names = colnames(counts)
)
genes <- data.frame(symbol = paste0("Sym", 1:m), width_kb = 1:m / 4, row.names = rownames(counts))
sparse <- as(counts, "CsparseMatrix")

shown <- list()
show_table <- function(name, y, data = NULL, about = NULL, factors = NULL) {
  columns <- function(frame) {
    lapply(as.list(frame), function(x) list(values = as.vector(x), levels = I(as.character(levels(x)))))
  }
  shown[[name]] <<- list(
    counts = unname(as.matrix(y)), features = rownames(y), samples = colnames(y),
    metadata = columns(data), annotations = columns(about), size_factors = unname(factors)
  )
}
keep <- function(name, object, ...) {
  saveRDS(object, paste0(name, ".rds"), compress = "xz")
  if (...length()) show_table(name, ...)
}
keep_experiment <- function(name, x, factors = NULL, about = rowData(x)) {
  keep(name, x, assay(x), colData(x), about, factors)
}

# Plain tables
keep("matrix", counts, counts)
keep("data_frame", as.data.frame(counts), counts)
keep("tibble", tibble::tibble(gene_id = rownames(counts), genes[1], as.data.frame(counts)),
     counts, NULL, genes[1])
keep("integer64", data.frame(lapply(as.data.frame(counts), bit64::as.integer64),
                             row.names = rownames(counts)), counts)
keep("sparse_columns", sparse, counts)
keep("sparse_rows", as(sparse, "RsparseMatrix"), counts)
keep("sparse_triplets", as(sparse, "TsparseMatrix"), counts)
keep("dense_matrix_class", as(sparse, "unpackedMatrix"), counts)
numbered <- `dimnames<-`(counts, list(as.character(99991:100020), as.character(1:n + 0.5)))
keep("numbered", numbered, numbered)
keep("unnamed", unname(counts), `dimnames<-`(counts, list(1:m, 1:n)))
keep("missing_count", replace(counts, 2, NA))
keep("samples", cbind(samples, taken = as.Date("2020-02-28") + 0:5))
saveRDS(counts, "version_2.rds", version = 2, compress = FALSE)
saveRDS(counts, "ascii.rds", ascii = TRUE)

# SummarizedExperiment and its kinds
se <- SummarizedExperiment(list(counts = counts), colData = samples, rowData = genes)
keep_experiment("summarized", se)
ranges <- GRanges(rep(c("chr2", "chr1"), each = m / 2), IRanges(1:m * 1000, width = 500))
ranged <- SummarizedExperiment(
  list(tpm = counts / 3.7, counts = counts), colData = samples,
  rowRanges = `mcols<-`(setNames(ranges, rownames(counts)), value = genes)
)
ranged$lane <- Rle(c("L1", "L2"), c(4, 2))
ranged$scaled <- scale(1:n)
keep("ranged", ranged, counts, colData(ranged), rowData(ranged))
peaks <- `rownames<-`(counts, NULL)
keep("peaks", SummarizedExperiment(list(peaks), rowRanges = ranges),
     `rownames<-`(counts, as.character(ranges)))
cells <- SingleCellExperiment(list(counts = sparse, logcounts = log1p(sparse)),
                              colData = samples, rowData = genes)
sizeFactors(cells) <- depth
reducedDim(cells, "PCA") <- matrix(rnorm(2 * n), n)
keep_experiment("single_cell", cells, depth)
# A stand-in with the parent and the slots that TreeSummarizedExperiment's manual gives it.
setClass("TreeSummarizedExperiment", contains = "SingleCellExperiment", representation(
  rowTree = "ANY", colTree = "ANY", rowLinks = "ANY", colLinks = "ANY", referenceSeq = "ANY"
))
tree <- ape::rtree(m, tip.label = rownames(counts))
sequences <- Biostrings::DNAStringSet(setNames(rep("ACGTTGCA", m), rownames(counts)))
keep_experiment("tree", new("TreeSummarizedExperiment", as(se, "SingleCellExperiment"),
                            rowTree = list(phylo = tree), referenceSeq = sequences))
old <- se # as before Bioconductor 3.10
old@assays <- as(assays(se), "ShallowSimpleListAssays")
keep("old_assays", old, counts, samples, genes)
keep("two_assays", SummarizedExperiment(list(spliced = counts, unspliced = counts %/% 2L)))
keep("delayed", SummarizedExperiment(list(counts = DelayedArray::DelayedArray(counts) + 1L)))
eset <- ExpressionSet(counts, AnnotatedDataFrame(samples), AnnotatedDataFrame(genes))
keep("expression_set", eset, exprs(eset), pData(eset), fData(eset))

# DESeq2
dds <- DESeqDataSet(se, ~ batch.id + condition)
keep_experiment("deseq", dds)
fitted <- DESeq(dds, quiet = TRUE)
keep_experiment("deseq_fitted", fitted, sizeFactors(fitted), rowData(fitted)[1:3])
by_gene <- matrix(exp(rnorm(m * n, sd = 0.3)), m) * rep(depth, each = m)
keep_experiment("deseq_factors", `normalizationFactors<-`(dds, value = by_gene), by_gene)
odd <- dds
odd$`time (h)` <- c(1, 2, 4, 8, 16, 24)
odd@design <- ~ 0 + condition * log(`time (h)` + 0.5) + splines::ns(age, df = 2) - condition
keep("deseq_formula", odd)
odd@design <- ~ system("touch ran") + condition
keep("deseq_code", odd)
keep("deseq_results", results(fitted))

# edgeR
y <- DGEList(counts, group = samples$condition, samples = samples[-1], genes = genes)
keep("edger", y, y$counts, y$samples, y$genes)
y <- calcNormFactors(y)
y$samples$batch.id <- droplevels(y$samples$batch.id)
y <- estimateDisp(y, model.matrix(~ 0 + batch.id + group, y$samples))
keep("edger_fitted", y, y$counts, y$samples, y$genes, exp(getOffset(y)))
outside <- list(pair = factor(c("p", "q", "r", "q", "r", "p")), rin = c(7.1, 8, 9.4, 6.5, 8.8, 9))
y$design <- model.matrix(~ outside$pair + outside$rin + group, y$samples)
keep("edger_outside", y)
y <- scaleOffset(y, log(by_gene))
y$design <- cbind(intercept = 1, hidden = c(0, 1, 1, 0, 0, 1))
keep("edger_offset", y, y$counts, y$samples, y$genes, exp(getOffset(y)))
y$offset <- makeCompressedMatrix(log(depth), dim(counts))
keep("edger_compressed", y, y$counts, y$samples, y$genes, depth)

# phyloseq
ranks <- cbind(Phylum = rep(c("Firmicutes", "Bacteroidota"), m / 2), Genus = c(NA, LETTERS, 1:3))
rownames(ranks) <- rownames(counts)
parts <- list(sample_data(samples), tax_table(ranks))
ps <- do.call(phyloseq, c(list(otu_table(counts, TRUE), tree, sequences), parts))
keep("phyloseq_rows", ps, as(otu_table(ps), "matrix"), as(sample_data(ps), "data.frame"),
     as.data.frame(as(tax_table(ps), "matrix")))
keep("phyloseq_columns", do.call(phyloseq, c(list(otu_table(t(counts), FALSE)), parts)),
     counts, as(sample_data(ps), "data.frame"), as.data.frame(ranks))
keep("otu_table", otu_table(t(counts), FALSE), counts)
keep("taxonomy", ranks[m:1, ])

# salmon, kallisto and RSEM. Gene 1 has no reads, and gene 2 none in two samples.
tx2gene <- data.frame(tx = paste0("tx", 1:60), gene = sprintf("g%02d", c(1, 1, 2, 2, sample(3:m, 56, TRUE))))
write.csv(tx2gene[-60, ], "tx2gene.csv", row.names = FALSE)
bases <- round(runif(60, 400, 4000))
level <- exp(runif(60, 1, 6))
tools <- c(salmon = "quant.sf", kallisto = "abundance.tsv", rsem = "isoforms.results")
path <- function(tool, j) {
  file.path(tool, paste0("s", j, if (tool == "rsem") "." else "/", tools[[tool]]))
}
for (j in 1:4) {
  effective <- round(bases * runif(60, 0.6, 0.95), 2)
  reads <- rnbinom(60, mu = level * depth[j], size = 5) + round(runif(60), 2) * rbinom(60, 1, 0.5)
  reads[c(1:2, if (j < 3) 3:4)] <- 0
  tpm <- round(1e6 * proportions(reads / effective), 3)
  frames <- list(
    salmon = data.frame(Name = tx2gene$tx, Length = bases, EffectiveLength = effective, TPM = tpm,
                        NumReads = reads),
    kallisto = data.frame(target_id = tx2gene$tx, length = bases, eff_length = effective,
                          est_counts = reads, tpm = tpm),
    rsem = data.frame(transcript_id = tx2gene$tx, gene_id = tx2gene$gene, length = bases,
                      effective_length = replace(effective, 1, 0), expected_count = reads,
                      TPM = tpm, FPKM = tpm, IsoPct = 50)
  )
  for (tool in names(tools)) {
    dir.create(dirname(path(tool, j)), FALSE, TRUE)
    write.table(frames[[tool]], path(tool, j), sep = "\t", quote = FALSE, row.names = FALSE)
  }
}
import <- function(tool, ...) {
  tximport(setNames(path(tool, 1:4), paste0("s", 1:4)), tool, tx2gene = tx2gene[-60, ],
           dropInfReps = TRUE, importer = read.delim, ...)
}
from_tximport <- function(txi) DESeqDataSetFromTximport(txi, samples[1:4, 1, drop = FALSE], ~ condition)
factors_of <- function(txi) normalizationFactors(estimateSizeFactors(from_tximport(txi)))
for (tool in names(tools)) {
  txi <- import(tool)
  show_table(tool, counts(from_tximport(txi)), factors = factors_of(txi))
}
txi <- import("salmon")
by_rsem <- setNames(sprintf("rsem_genes/s%d.genes.results", 1:4), paste0("s", 1:4))
dir.create("rsem_genes", FALSE)
for (j in 1:4) {
  frame <- data.frame(
    gene_id = rownames(txi$counts), `transcript_id(s)` = "tx1,tx2", length = 4000,
    effective_length = round(txi$length[, j], 2), expected_count = txi$counts[, j],
    TPM = round(txi$abundance[, j], 2), FPKM = 1, check.names = FALSE
  )
  write.table(frame, by_rsem[j], sep = "\t", quote = FALSE, row.names = FALSE)
}
of_genes <- tximport(by_rsem, "rsem", txIn = FALSE, importer = read.delim)
show_table("rsem_genes", round(of_genes$counts), factors = factors_of(of_genes))
keep("tximport", txi, round(txi$counts), factors = factors_of(txi))
keep_experiment("deseq_lengths", from_tximport(txi), factors_of(txi))
keep("tximeta", SummarizedExperiment(txi[c("counts", "abundance", "length")], metadata = txi[4]),
     round(txi$counts), factors = factors_of(txi))
scaled <- import("salmon", countsFromAbundance = "lengthScaledTPM")
keep("tximport_scaled", scaled, round(scaled$counts))
keep("tximport_transcripts", import("salmon", txOut = TRUE))

# Workspaces, lists, and what is no table
helper <- compiler::cmpfun(function(x, unused) function() for (i in x) print(i))
closure <- helper(1:3, stop("never evaluated"))
many <- 1:2e9
bytes <- as.raw(1:5)
save(helper, closure, many, bytes, counts, samples, file = "workspace.RData")
save(dds, y, counts, samples, file = "several.RData", compress = "xz")
crowd <- list2env(c(setNames(as.list(1:1500), paste0("x", 1:1500)), list(se = se)))
save(list = ls(crowd), envir = crowd, file = "crowded.RData", compress = "bzip2")
keep("list", list(counts = counts, rpkm = counts / 3.7, targets = colnames(counts)), counts)
setClass("Seurat", representation(assays = "list", meta.data = "data.frame"))
keep("seurat", new("Seurat", assays = list(RNA = sparse), meta.data = samples))
keep("vector", 1:3)
keep("endless", structure(list(a = 1:2e9, b = 1:2e9), class = "data.frame", row.names = c(NA, -2e9L)))
tall <- sparseMatrix(1, 1, x = 1, dims = c(2, 2))
tall@Dim[1] <- 2e9L
keep("tall", tall)

lines <- vapply(shown, jsonlite::toJSON, "", digits = 10, na = "null", null = "null")
writeLines(c("{", paste0('"', names(lines), '": ', lines, c(rep(",", length(lines) - 1), "")), "}"),
           "shown.json")
