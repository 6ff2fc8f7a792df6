# limma's moderated variances and R's lowess, for simulated variances. Needs limma 3.62 or later.
# Run in this folder: Rscript moderation.R
library(limma)
set.seed(1)

n <- 800
covariate <- round(runif(n, 0, 10), 2)
df <- round(runif(n, 1, 8), 2)
equal <- signif(rf(n, 4, 10), 6)
unequal <- signif(exp(sin(covariate / 2)) * rf(n, df, 10) * c(exp(2:9), 0, rep(1, n - 9)), 6)
cases <- list(
  equal = squeezeVar(equal, 4),
  unequal = squeezeVar(unequal, df),
  trend = squeezeVar(unequal, df, covariate = covariate),
  robust = squeezeVar(unequal, df, covariate = covariate, robust = TRUE)
)
answers <- data.frame(covariate, df, equal, unequal)
for (name in names(cases)) {
  answers[paste0(name, c(".variances", ".prior_df"))] <- cases[[name]][c("var.post", "df.prior")]
}
answers$lowess[order(covariate)] <- lowess(covariate, sqrt(unequal), f = 0.5)$y
write.table(signif(answers, 6), gzfile("moderation.tsv.gz"), sep = "\t", quote = FALSE, row.names = FALSE)
