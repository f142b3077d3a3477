# Fit one probit in mlogit, with its default of 40 GHK draws and seed 10: Rscript mlogit.R CASE
# The last line printed holds the wall seconds, the CPU seconds and the log-likelihood.
suppressMessages(library(mlogit))

# The first alternative is the base, and the order of the rest is that of the Cholesky factor.
cases <- list(
  mode_probit = list(
    file = "mode.csv", formula = choice ~ cost + time, alts = c("bus", "car", "carpool", "rail")
  ),
  travelmode_probit = list(
    file = "travelmode.csv", formula = choice ~ gc + ttme + hinc_air,
    alts = c("car", "air", "bus", "train")
  )
)
case <- cases[[match.arg(commandArgs(trailingOnly = TRUE)[1], names(cases))]]
long <- read.csv(file.path(Sys.getenv("SMCHOICE_REFERENCE"), "data", case$file))
long$alt <- factor(long$alt, case$alts)
long <- long[order(long$id, long$alt), ]
if (!is.null(long$hinc)) long$hinc_air <- long$hinc * (long$alt == "air")

setwd(tempdir())
seconds <- system.time({
  data <- dfidx(long, idx = c("id", "alt"))
  fit <- mlogit(case$formula, data, probit = TRUE)
  errors <- sqrt(diag(vcov(fit)))
})
print(cbind(estimate = coef(fit), se = errors))
cat(sprintf("%.3f %.3f %.6f\n", seconds[["elapsed"]], sum(seconds[1:2]), logLik(fit)))
