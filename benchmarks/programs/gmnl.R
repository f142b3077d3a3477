# Fit one case in gmnl, with its default of 40 draws: Rscript gmnl.R CASE
# The last line printed holds the wall seconds, the CPU seconds and the log-likelihood.
suppressMessages({
  library(mlogit)
  library(gmnl)
})

cases <- list(
  electricity_smnl = function(data) {
    gmnl(choice ~ pf + cl + loc + wk + tod + seas | 0, data, model = "smnl", panel = TRUE)
  },
  # gmnl fails with one random coefficient, so loc is a second one whose spread is held at 0.
  # Otherwise `start` follows the rule of gmnl: the logit, and spreads of 0.1, shifted by 0.02.
  electricity_mixture = function(data) {
    logit <- coef(gmnl(choice ~ pf + cl + loc + wk + tod + seas | 0, data))
    gmnl(
      choice ~ pf + cl + loc + wk + tod + seas | 0 | 0 | 0 | 1, data,
      model = "mm", Q = 2, panel = TRUE, ranp = c(cl = "n", loc = "n"),
      start = c(logit - 0.02, logit + 0.02, 0.08, 0, 0.12, 0, 0),
      fixed = c("class.1.sd.loc", "class.2.sd.loc")
    )
  }
)
name <- match.arg(commandArgs(trailingOnly = TRUE)[1], names(cases))
long <- read.csv(file.path(Sys.getenv("SMCHOICE_REFERENCE"), "data", "electricity.csv"))
long$task <- cumsum(!duplicated(long[c("id", "task")]))

setwd(tempdir())
seconds <- system.time({
  data <- mlogit.data(
    long, choice = "choice", shape = "long", alt.var = "alt", chid.var = "task", id.var = "id"
  )
  fit <- cases[[name]](data)
  errors <- sqrt(diag(vcov(fit)))
})
print(coef(fit))
cat(sprintf("%.3f %.3f %.6f\n", seconds[["elapsed"]], sum(seconds[1:2]), logLik(fit)))
