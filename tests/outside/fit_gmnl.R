# A latent class logit in gmnl.
source(file.path(commandArgs(trailingOnly = TRUE)[1], "common.R"))
suppressMessages({
  library(mlogit)
  library(gmnl)
})

long <- read_data("laptops")
columns <- c("dell", "apple", "ram16", "ram32", "screen15", "price")
data <- mlogit.data(
  long, choice = "choice", shape = "long", alt.var = "alt", chid.var = "task", id.var = "id"
)
formula <- choice ~ dell + apple + ram16 + ram32 + screen15 + price | 0 | 0 | 0 | 1
rough <- gmnl(formula, data, model = "lc", Q = 2, panel = TRUE, method = "bfgs")

# In a panel, gmnl's analytic gradient counts a person's membership term once for each task. That
# stalls its search and makes its standard errors too small. Its log-likelihood is right, so the
# search is finished, and the errors are computed, with numerical derivatives of that alone.
by_alt <- split(long, ~alt)
loglike <- function(theta) {
  gmnl:::ll.mlogitlc(
    theta, y = lapply(by_alt, `[[`, "choice"),
    X = lapply(by_alt, function(x) as.matrix(x[columns])),
    H = list(matrix(0, 500), matrix(1, 500)), Q = 2, id = by_alt[[1]]$id, weights = 1,
    gradient = FALSE
  )
}
theta <- unname(coef(rough))
if (theta[13] > 0) theta <- c(theta[7:12], theta[1:6], -theta[13]) # The larger class comes first.
covariance <- function(theta) solve(-numDeriv::hessian(loglike, theta))
inverse <- covariance(theta)
for (step in 1:5) theta <- theta + drop(inverse %*% numDeriv::grad(loglike, theta))
inverse <- covariance(theta)
fit <- gmnl(
  formula, data, model = "lc", Q = 2, panel = TRUE, method = "bhhh", start = theta, iterlim = 0
)

spelling <- c("^class\\." = "class", "^\\(class\\)2" = "membership.class2.Intercept")
names <- respell(names(coef(fit)), spelling)
write_output(list(gmnl_laptops_classes = list(
  program = program("gmnl"), data = "laptops", loglike = as.numeric(logLik(fit)),
  shortfall = shortfall(numDeriv::grad(loglike, coef(fit)), inverse),
  params = named(coef(fit), names),
  cov_type = "nonrobust", se = named(sqrt(diag(inverse)), names),
  conditional_means = by_column(effect.gmnl(fit)$mean[1:10, ])
)))
