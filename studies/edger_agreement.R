# The real pipelines on the files that edger_agreement.py writes: Rscript THIS PIPELINES N_TESTED
arguments <- commandArgs(TRUE)
source(arguments[1])
read <- function(name) unname(as.matrix(read.table(name)))
counts <- read("counts")
design <- read("design")
for (name in names(pipelines)) {
  found <- pipelines[[name]](counts, design, as.integer(arguments[2]))
  write.csv(found, name, row.names = FALSE)
}
