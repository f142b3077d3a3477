# By survival::clogit: a logit for each yogurt household with at least 30 purchases, and a weighted
# one for all households with clustered errors.
source(file.path(commandArgs(trailingOnly = TRUE)[1], "common.R"))
library(survival)

# clogit warns of a likelihood without a maximum, and gives NA for a column that has no effect.
alone <- function(rows) {
  fit <- tryCatch(
    clogit(
      choice ~ price + yoplait + strata(task), rows, method = "breslow",
      control = coxph.control(eps = 1e-11, iter.max = 100)
    ),
    warning = function(w) NULL
  )
  if (is.null(fit) || anyNA(coef(fit))) return(list(converged = FALSE))
  list(
    converged = TRUE, loglike = fit$loglik[2],
    shortfall = shortfall(colSums(residuals(fit, type = "score")), vcov(fit)),
    params = as.list(coef(fit)), se = as.list(sqrt(diag(vcov(fit))))
  )
}

yogurt <- read_data("yogurt")
households <- Filter(function(rows) sum(rows$choice) >= 30, split(yogurt, ~id))

# Breslow's likelihood subtracts w log(w) for each task, and its sandwich has no G / (G - 1).
fit <- clogit(
  choice ~ price + feat + hiland + weight + yoplait + strata(task), yogurt,
  weights = w, cluster = id, method = "breslow", control = coxph.control(eps = 1e-11)
)
clustered <- list(
  program = program("survival"), data = "yogurt",
  loglike = fit$loglik[2] + with(yogurt, sum(choice * w * log(w))),
  shortfall = shortfall(colSums(yogurt$w * residuals(fit, type = "score")), fit$naive.var),
  params = as.list(coef(fit)), cov_type = "cluster", se = as.list(sqrt(diag(vcov(fit)) * 100 / 99))
)

write_output(list(
  survival_yogurt_clustered = clustered,
  survival_yogurt_persons = list(
    program = program("survival"), data = "yogurt", persons = lapply(households, alone)
  )
))
