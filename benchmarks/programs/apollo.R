# Fit one case in Apollo, at its default settings on one core: Rscript apollo.R CASE
# The last line printed holds the wall seconds, the CPU seconds and the log-likelihood.
suppressMessages(library(apollo))

swiss <- c(asc_train = 0, asc_car = 0, b_time = 0, b_cost = 0)
modes <- c(
  asc_bus = 0, asc_air = 0, asc_rail = 0, t_car = 0, t_bus = 0, t_air = 0, t_rail = 0,
  b_access = 0, b_cost = 0, b_wifi = 0, b_food = 0
)
swiss_box_cox <- quote(asc_J + b_time * (time_J^power - 1) / power + b_cost * cost_J)
modes_common <- quote(
  t_J * time_J + b_access * access_J + b_cost * cost_J + b_wifi * wifi_J + b_food * food_J
)

# In a utility, J stands for the alternative; a constant that is not in `start` is 0.
cases <- list(
  swissmetro_boxcox = list(
    file = "swissmetro", start = c(swiss, power = 1), utility = swiss_box_cox
  ),
  swissmetro_scale = list(
    file = "swissmetro_group", start = c(swiss, scale3 = 1),
    utility = quote(
      ((group == 2) + scale3 * (group == 3)) * (asc_J + b_time * time_J + b_cost * cost_J)
    )
  ),
  apollo_rp_sp = list(
    file = "apollo_mode",
    start = c(modes, asc_sp_bus = 0, asc_sp_air = 0, asc_sp_rail = 0, scale_sp = 1),
    utility = bquote(
      (1 - sp + scale_sp * sp) * (asc_J * (1 - sp) + asc_sp_J * sp + .(modes_common))
    )
  ),
  swissmetro_mixed_boxcox = list(
    file = "swissmetro", start = c(swiss, power = 1, sd_time = 1), draws = 200,
    random = quote(b_time + sd_time * z),
    utility = quote(asc_J + taste * (time_J^power - 1) / power + b_cost * cost_J)
  ),
  discount_lognormal_rate = list(
    file = "discount", start = c(b_amount = 0.1, log_rate = -2, sd_rate = 1), draws = 200,
    random = quote(exp(log_rate + sd_rate * z)),
    utility = quote(b_amount * amount_J * exp(-taste * delay_J))
  ),
  apollo_nested3 = list(
    file = "apollo_mode", rows = quote(sp == 1),
    start = c(modes, lambda_public = 0.95, lambda_fast = 0.9),
    utility = bquote(asc_J + .(modes_common)),
    nests = quote(list(root = 1, public = lambda_public, fast = lambda_fast)),
    tree = list(root = c("car", "public"), public = c("bus", "fast"), fast = c("air", "rail"))
  ),
  swissmetro_mixed_nested = list(
    file = "swissmetro", start = c(swiss, sd_time = 1, lambda_existing = 0.95), draws = 100,
    random = quote(b_time + sd_time * z),
    utility = quote(asc_J + taste * time_J + b_cost * cost_J),
    nests = quote(list(root = 1, existing = lambda_existing)),
    tree = list(root = c("sm", "existing"), existing = c("train", "car"))
  )
)
name <- match.arg(commandArgs(trailingOnly = TRUE)[1], names(cases))
case <- cases[[name]]

# Apollo wants one row a task, with a column for each variable and alternative.
long <- read.csv(file.path(Sys.getenv("SMCHOICE_REFERENCE"), "data", paste0(case$file, ".csv")))
if (!is.null(case$rows)) long <- long[eval(case$rows, long), ]
if (is.null(long$av)) long$av <- 1
if (!is.null(long$time)) long$time[long$av == 0] <- 1 # Box-Cox's derivative takes log(time).
alts <- unique(long$alt)
database <- long[long$choice == 1, intersect(c("id", "group", "sp"), names(long)), drop = FALSE]
database$chosen <- match(long$alt[long$choice == 1], alts)
varying <- c("av", "time", "cost", "access", "wifi", "food", "amount", "delay")
for (column in intersect(varying, names(long))) {
  for (alt in alts) database[[paste0(column, "_", alt)]] <- long[long$alt == alt, column]
}

# Apollo differentiates the source of its functions, so each utility is written out in full.
for_each_alt <- function(template) {
  symbols <- grep("_J$", all.vars(template), value = TRUE)
  known <- c(names(case$start), names(database))
  sapply(alts, simplify = FALSE, function(alt) {
    own <- lapply(sub("J$", alt, symbols), function(s) if (s %in% known) as.name(s) else 0)
    do.call(substitute, list(template, setNames(own, symbols)))
  })
}
settings <- c(
  list(
    alternatives = setNames(seq_along(alts), alts),
    avail = as.call(c(quote(list), for_each_alt(quote(av_J)))),
    choiceVar = quote(chosen), utilities = quote(V)
  ),
  if (!is.null(case$tree)) list(nlNests = case$nests, nlStructure = case$tree)
)
utilities <- Map(function(alt, v) bquote(V[[.(alt)]] <- .(v)), alts, for_each_alt(case$utility))
kernel <- if (is.null(case$tree)) quote(apollo_mnl) else quote(apollo_nl)
average <- if (!is.null(case$draws)) {
  expression(P <- apollo_avgInterDraws(P, apollo_inputs, functionality))
}
apollo_probabilities <- function(apollo_beta, apollo_inputs, functionality = "estimate") NULL
body(apollo_probabilities) <- bquote(splice = TRUE, {
  apollo_attach(apollo_beta, apollo_inputs)
  on.exit(apollo_detach(apollo_beta, apollo_inputs))
  P <- list()
  V <- list()
  ..(unname(utilities))
  model_settings <- list(..(settings))
  P[["model"]] <- .(kernel)(model_settings, functionality)
  P <- apollo_panelProd(P, apollo_inputs, functionality)
  ..(as.list(average))
  P <- apollo_prepareProb(P, apollo_inputs, functionality)
  return(P)
})
body(apollo_probabilities) <- str2lang(deparse1(body(apollo_probabilities), "\n"))
if (!is.null(case$draws)) {
  apollo_draws <- list(interDrawsType = "halton", interNDraws = case$draws, interNormDraws = "z")
  apollo_randCoeff <- eval(bquote(function(apollo_beta, apollo_inputs) {
    randcoeff <- list()
    randcoeff[["taste"]] <- .(case$random)
    return(randcoeff)
  }))
}
apollo_control <- list(modelName = name, indivID = "id", nCores = 1)
apollo_beta <- case$start
apollo_fixed <- c()

setwd(tempdir())
seconds <- system.time({
  apollo_inputs <- apollo_validateInputs()
  fit <- apollo_estimate(apollo_beta, apollo_fixed, apollo_probabilities, apollo_inputs)
})
cat(sprintf("\n%.3f %.3f %.6f\n", seconds[["elapsed"]], sum(seconds[1:2]), fit$maximum))
