# Runs DESeq2 on counts.tsv and samples.tsv in the working folder, for deseq2_agreement.py.
# The arguments are the script with peer_deseq2, the design and, optionally, the reduced design.
arguments <- commandArgs(TRUE)
source(arguments[1])
counts <- as.matrix(read.delim("counts.tsv"))
samples <- read.delim("samples.tsv", stringsAsFactors = TRUE)
reduced <- if (length(arguments) > 2) as.formula(arguments[3])
found <- peer_deseq2(counts, samples, as.formula(arguments[2]), reduced)
write.csv(found, "found.csv", row.names = FALSE)
