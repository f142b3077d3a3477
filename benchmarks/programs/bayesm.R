# bayesm's hierarchical logit, at its default prior and 20,000 iterations: Rscript bayesm.R FILE
# The file is overwritten with the seconds, and the second half's draws of the means and sds.
library(bayesm)
file <- commandArgs(TRUE)[1]
data <- read.csv(file)
persons <- lapply(split(data, data$id), function(own) {
  list(y = own$alt[own$choice == 1] + 1, X = as.matrix(own[grep("^x", names(own))]))
})
set.seed(1)
seconds <- system.time(capture.output(fit <- rhierMnlRwMixture(
  Data = list(p = max(data$alt) + 1, lgtdata = persons), Prior = list(ncomp = 1),
  Mcmc = list(R = 20000, keep = 10, nprint = 0)
)))[["elapsed"]]
draws <- sapply(fit$nmix$compdraw[1001:2000], function(draw) {
  c(draw[[1]]$mu, sqrt(diag(crossprod(solve(draw[[1]]$rooti)))))
})
write.csv(cbind(seconds, t(draws)), file, row.names = FALSE)
