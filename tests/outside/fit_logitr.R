# Willingness-to-pay space, fixed and mixed, in logitr.
source(file.path(commandArgs(trailingOnly = TRUE)[1], "common.R"))

estimate <- function(name, pars, ...) {
  fit <- logitr::logitr(
    read_data(name), outcome = "choice", obsID = "task", pars = pars, ...,
    vcov = TRUE, scaleInputs = FALSE, numCores = 1,
    options = list(
      algorithm = "NLOPT_LD_LBFGS", print_level = 0, maxeval = 1000,
      xtol_rel = 1e-12, xtol_abs = 1e-12, ftol_rel = 1e-15, ftol_abs = 1e-15
    )
  )
  names <- respell(names(coef(fit)), c("^sd_" = "sd.", "scalePar" = "scale"))
  case <- list(
    program = program("logitr"), data = name, loglike = fit$logLik,
    shortfall = shortfall(as.vector(fit$gradient), solve(-fit$hessian)),
    params = named(coef(fit), names), cov_type = "nonrobust",
    se = named(sqrt(diag(vcov(fit))), names)
  )
  if (fit$modelType == "mxl") case$n_draws <- fit$n$draws
  case
}

brands <- c("feat", "hiland", "weight", "yoplait")
write_output(list(
  logitr_yogurt_wtp = estimate(
    "yogurt", brands, scalePar = "price", startVals = c(0.3, 1, -10, -2, 2)
  ),
  logitr_laptops_mixed_wtp = estimate(
    "laptops", c("dell", "apple", "ram16", "ram32", "screen15"),
    scalePar = "price", randScale = "ln", randPars = c(apple = "n"), panelID = "id",
    drawType = "halton", numDraws = 100, startVals = c(0, rep(0.5, 7))
  )
))
