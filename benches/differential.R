# CPU seconds of the real tools, for differential.py: Rscript THIS ORACLES DESIGN
arguments <- commandArgs(TRUE)
source(file.path(arguments[1], "differential/pipelines.R"))
source(file.path(arguments[1], "deseq2/peer.R"))
counts <- unname(as.matrix(read.csv("counts.csv")))
samples <- read.csv("samples.csv", stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
design <- model.matrix(formula, samples)
seconds <- function(call) sum(system.time(call)[c("user.self", "sys.self")])

# R compiles functions during their first two calls.
for (name in names(pipelines)) {
  cat(paste0("real_", name), min(replicate(3, seconds(pipelines[[name]](counts, design, 1)))), "\n")
}
invisible(peer_deseq2(counts[order(-rowSums(counts))[1:200], ], samples, formula, NULL))
cat("real_deseq2", seconds(peer_deseq2(counts, samples, formula, NULL)), "\n")
