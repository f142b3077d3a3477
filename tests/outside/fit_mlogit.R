# Conditional, nested and mixed logits, and a probit, in mlogit.
source(file.path(commandArgs(trailingOnly = TRUE)[1], "common.R"))
suppressMessages(library(mlogit))

indexed <- function(name, centred = NULL) {
  data <- read_data(name)
  for (column in centred) data[[column]] <- data[[column]] - ave(1 * data[[column]], data$task)
  dfidx(data, idx = list(c("task", "id"), "alt"))
}

# mlogit evaluates its own call again, so the arguments go in as values.
estimate <- function(formula, name, ..., centred = NULL) {
  data <- indexed(name, centred)
  do.call(mlogit, list(formula, data, ..., tol = 1e-14, ftol = 1e-14, steptol = 1e-14))
}

spelling <- c(
  "^\\(Intercept\\):(.*)" = "alt[T.\\1]", "^income:(.*)" = "alt[T.\\1]:income",
  "^iv:" = "lambda.", "^iv$" = "lambda", "^chol\\.(.*):(.*)" = "chol.\\2.\\1"
)

# mlogit's standard errors are stored only where `cov_type` names their counterpart.
record <- function(fit, name, cov_type = NULL) {
  names <- respell(names(coef(fit)), spelling)
  case <- list(
    program = program("mlogit"), data = name, loglike = as.numeric(logLik(fit)),
    shortfall = shortfall(colSums(fit$gradient)[names(coef(fit))], vcov(fit)),
    params = named(coef(fit), names)
  )
  if (is.null(cov_type)) return(case)
  c(case, list(cov_type = cov_type, se = named(sqrt(diag(vcov(fit))), names)))
}

first_tasks <- function(fit) as.vector(t(fitted(fit, type = "probabilities")[1:5, ]))

cases <- list()
fit <- estimate(choice ~ ic + oc, "heating")
cases$heating <- record(fit, "heating", "nonrobust")
cases$heating$probabilities <- first_tasks(fit)

# A rise of a tenth in the price of the charter boat: shares after it, the log-sum's change in
# dollars, and the elasticities of total demand by central differences of mlogit's predictions.
fit <- estimate(choice ~ price + catch | income, "fishing")
repriced <- function(factor) {
  data <- read_data("fishing")
  data$price <- data$price * ifelse(data$alt == "charter", factor, 1)
  dfidx(data, idx = list(c("task", "id"), "alt"))
}
shares <- function(factor) colMeans(predict(fit, repriced(factor)))
cases$fishing <- c(record(fit, "fishing", "nonrobust"), list(
  probabilities = first_tasks(fit), shares_after = as.list(shares(1.1)),
  surplus_change = mean(logsum(fit, data = repriced(1.1)) - logsum(fit)) / -coef(fit)[["price"]],
  elasticities = as.list((shares(1 + 1e-4) - shares(1 - 1e-4)) / 2e-4 / shares(1))
))

fit <- estimate(choice ~ price + feat, "yogurt", weights = quote(w))
cases$yogurt_weighted <- record(fit, "yogurt")

# mlogit's nested gradient is wrong where a nest's sum of exponentials is under 1e-20, and its
# search then stalls. Centring each variable within its task avoids that, and is the same model.
systems <- choice ~ ich + och + icca + occa + inc_room + inc_cooling + cooling | 0
nests <- list(cooling = c("ecc", "erc", "gcc", "hpc"), other = c("ec", "er", "gc"))
fit <- estimate(systems, "hc", nests = nests, centred = all.vars(systems)[-1])
cases$hc_nested <- c(record(fit, "hc", "opg"), list(probabilities = first_tasks(fit)))
fit <- estimate(systems, "hc", nests = nests, centred = all.vars(systems)[-1], un.nest.el = TRUE)
cases$hc_shared_lambda <- record(fit, "hc", "opg")

# With one lambda for all nests, that of air, which is alone, has no effect.
nests <- list(fly = "air", ground = c("bus", "car", "train"))
fit <- estimate(choice ~ gc + ttme, "travel_mode", nests = nests, un.nest.el = TRUE)
cases$travel_nested <- c(record(fit, "travel_mode", "opg"), list(probabilities = first_tasks(fit)))

mixed <- function(formula, rpar, ...) {
  fit <- estimate(formula, "laptops", rpar = rpar, panel = TRUE, R = 100, halton = NA, ...)
  means <- fitted(fit, type = "parameters")[1:10, names(rpar)]
  c(record(fit, "laptops"), list(n_draws = 100, conditional_means = by_column(means)))
}
laptop <- choice ~ dell + apple + ram16 + ram32 + screen15 + price | 0
cases$laptops_normal <- mixed(laptop, c(apple = "n", ram32 = "n", price = "n"))
# From its default start mlogit ends with a negative diagonal, which is another local maximum of
# the simulated likelihood. smchoice keeps the diagonal positive.
cases$laptops_correlated <- mixed(
  laptop, c(apple = "n", price = "n"), correlation = TRUE,
  start = c(0.5, 1, 0.5, 1, 0.5, -1, 0.5, 0, 0.5)
)
cases$laptops_lognormal <- mixed(
  choice ~ dell + apple + ram16 + ram32 + screen15 + rebate | 0, c(apple = "n", rebate = "ln")
)

fit <- mlogit(choice ~ cost + time, indexed("mode"), probit = TRUE, R = 1000, seed = 10)
probit <- record(fit, "mode", "opg")
names(probit$params) <- names(probit$se) <- respell(
  names(probit$params), c("^(car|carpool|rail)\\.(.*)" = "chol.\\2.\\1")
)
probit$draws <- "GHK with 1,000 pseudo-random draws, seed 10; `shortfall` omits simulation error"
probit$utility <- paste(
  "U_j = alt[T.j] + cost * cost_j + time * time_j + e_j, with no constant for bus and normal e.",
  "The differences of e for car, carpool and rail from that of bus have covariance L L'.",
  "L is lower triangular, with entries chol.<row>.<column>, and chol.car.car = 1."
)

cases$mode_probit <- probit
write_output(setNames(cases, paste0("mlogit_", names(cases))))
