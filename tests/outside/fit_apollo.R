# Box-Cox, scaled, three-level nested and cross-nested logits in Apollo.
source(file.path(commandArgs(trailingOnly = TRUE)[1], "common.R"))
suppressMessages(library(apollo))

# In `utility`, J stands for the alternative; a constant that is not in `start` is 0. `settings`
# holds what `kernel` needs besides the utilities. Apollo looks for its inputs among the globals.
estimate <- function(name, start, utility, description, kernel = "apollo_mnl", settings = list()) {
  long <- read_data(name)
  alts <- unique(long$alt)
  wide <- long[long$choice == 1, ]
  wide$chosen <- match(wide$alt, alts)
  symbols <- grep("_J$", all.vars(utility), value = TRUE)
  for (column in intersect(sub("_J$", "", symbols), names(long))) {
    for (alt in alts) wide[[paste0(column, "_", alt)]] <- long[long$alt == alt, column]
  }
  utilities <- lapply(alts, function(alt) {
    known <- c(names(start), names(wide))
    own <- lapply(sub("J$", alt, symbols), function(s) if (s %in% known) as.name(s) else 0)
    bquote(V[[.(alt)]] <- .(do.call(substitute, list(utility, setNames(own, symbols)))))
  })
  probabilities <- function(apollo_beta, apollo_inputs, functionality = "estimate") NULL
  body(probabilities, globalenv()) <- str2lang(deparse1(collapse = "\n", bquote(splice = TRUE, {
    apollo_attach(apollo_beta, apollo_inputs)
    on.exit(apollo_detach(apollo_beta, apollo_inputs))
    P <- list()
    V <- list()
    ..(utilities)
    model_settings <- list(
      alternatives = .(setNames(seq_along(alts), alts)), avail = 1, choiceVar = chosen,
      utilities = V, ..(settings)
    )
    P[["model"]] <- .(as.name(kernel))(model_settings, functionality)
    P <- apollo_prepareProb(P, apollo_inputs, functionality)
    return(P)
  })))
  list2env(envir = globalenv(), list(
    database = wide, apollo_beta = start, apollo_fixed = c(), apollo_probabilities = probabilities,
    apollo_control = list(modelName = name, indivID = "id", nCores = 1)
  ))
  inputs <- apollo_validateInputs()
  fit <- apollo_estimate(start, c(), probabilities, inputs, list(writeIter = FALSE))
  stopifnot(fit$successfulEstimation)
  loglike <- function(beta) sum(log(probabilities(setNames(beta, names(start)), inputs)))
  list(
    program = program("apollo"), data = name, utility = description, loglike = fit$maximum,
    shortfall = shortfall(numDeriv::grad(loglike, fit$estimate), fit$varcov),
    params = as.list(fit$estimate), cov_type = "nonrobust", se = as.list(fit$se)
  )
}

travel <- c(asc_bus = 0, asc_car = 0, asc_train = 0, b_gc = 0, b_ttme = 0)
commute <- c(asc_car = 2, asc_carpool = -0.5, asc_rail = 0.3, b_cost = -0.5, b_time = -0.06)
fishing <- c(asc_boat = 0, asc_charter = 0, asc_pier = 0, b_price = 0, b_catch = 0)
cases <- list()

cases$apollo_fishing_box_cox <- estimate(
  "fishing", c(fishing, power = 1),
  quote(asc_J + b_price * (price_J^power - 1) / power + b_catch * catch_J),
  paste(
    "A logit in V_j = asc_j + b_price * (price_j^power - 1) / power + b_catch * catch_j;",
    "asc_beach = 0."
  )
)

cases$apollo_travel_scale <- estimate(
  "travel_mode", c(travel, scale_party = 1),
  quote(((psize == 1) + scale_party * (psize > 1)) * (asc_J + b_gc * gc_J + b_ttme * ttme_J)),
  paste(
    "A logit in V_j = s * (asc_j + b_gc * gc_j + b_ttme * ttme_j); asc_air = 0.",
    "s is 1 where psize = 1 and scale_party where psize > 1."
  )
)

cases$apollo_travel_three_levels <- estimate(
  "travel_mode", c(travel, lambda_ground = 0.95, lambda_public = 0.9),
  quote(asc_J + b_gc * gc_J + b_ttme * ttme_J),
  paste(
    "V_j = asc_j + b_gc * gc_j + b_ttme * ttme_j; asc_air = 0. The tree is",
    "root(air, ground(car, public(bus, train))). A nest m with members k has the utility",
    "lambda_m * log sum_k exp(V_k / lambda_m), and chooses among them by a logit in",
    "V_k / lambda_m. The root's lambda is 1, and both others are relative to the root, not to the",
    "parent."
  ),
  "apollo_nl", alist(
    nlNests = list(root = 1, ground = lambda_ground, public = lambda_public),
    nlStructure = list(
      root = c("air", "ground"), ground = c("car", "public"), public = c("bus", "train")
    )
  )
)

cases$apollo_mode_cross_nested <- estimate(
  "mode", c(commute, lambda_auto = 0.6, lambda_other = 0.5, alpha = 0.2),
  quote(asc_J + b_cost * cost_J + b_time * time_J),
  paste(
    "V_j = asc_j + b_cost * cost_j + b_time * time_j; asc_bus = 0. Nest auto holds carpool",
    "(allocation 1) and car (alpha); nest other holds bus (1), rail (1) and car (1 - alpha). With",
    "y_jm = (a_jm * exp(V_j))^(1 / lambda_m) and S_m = sum_j y_jm,",
    "P(j) = sum_m y_jm * S_m^(lambda_m - 1) / sum_m S_m^lambda_m.",
    "The start is near this maximum: from zeros, Apollo ends lower, with alpha on its bound of 1."
  ),
  "apollo_cnl", alist(
    cnlNests = list(auto = lambda_auto, other = lambda_other),
    cnlStructure = rbind(c(0, alpha, 1, 0), c(1, 1 - alpha, 0, 1))
  )
)

write_output(cases)
