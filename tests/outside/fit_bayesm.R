# A hierarchical logit for the first 150 laptop persons, under bayesm's default prior.
source(file.path(commandArgs(trailingOnly = TRUE)[1], "common.R"))

columns <- c("dell", "apple", "ram16", "ram32", "screen15", "price")
persons <- lapply(split(subset(read_data("laptops"), id <= 150), ~id), function(rows) {
  list(y = rows$alt[rows$choice == 1], X = as.matrix(rows[columns]))
})
set.seed(1)
fit <- bayesm::rhierMnlRwMixture(
  Data = list(p = 3, lgtdata = persons),
  Prior = list(ncomp = 1, nu = 9, V = 9 * diag(6), Amu = matrix(0.01)),
  Mcmc = list(R = 110000, keep = 10, nprint = 0)
)
kept <- -(1:1000)

# bayesm stores the inverse of the covariance's upper Cholesky factor.
population <- t(sapply(fit$nmix$compdraw[kept], function(draw) {
  c(draw[[1]]$mu, sqrt(diag(crossprod(solve(draw[[1]]$rooti)))))
}))
posterior <- function(draws, names) {
  sds <- apply(draws, 2, sd)
  ess <- coda::effectiveSize(draws)
  list(mean = named(colMeans(draws), names), sd = named(sds, names), ess = named(ess, names))
}
write_output(list(bayesm_laptops = list(
  program = program("bayesm"), data = "laptops",
  population = posterior(population, c(columns, paste0("sd.", columns))),
  persons = lapply(setNames(1:10, 1:10), function(i) posterior(t(fit$betadraw[i, , kept]), columns))
)))
