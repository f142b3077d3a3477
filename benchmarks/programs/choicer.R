# Fit choicer's logit with constants, or its mixed logit with 100 draws, on two threads.
# Usage: Rscript choicer.R FILE [RANDOM,COLUMNS]. Prints the seconds and the log-likelihood.
suppressMessages({library(choicer); library(data.table)})
arguments <- commandArgs(TRUE)
data <- fread(arguments[1])
columns <- grep("^x", names(data), value = TRUE)
random <- if (length(arguments) > 1) strsplit(arguments[2], ",")[[1]]
seconds <- system.time(fit <- suppressMessages(
  if (is.null(random)) {
    run_mnlogit(data, "task", "alt", "choice", columns)
  } else {
    run_mxlogit(
      data, "task", "alt", "choice", setdiff(columns, random), random,
      S = 100L, rc_mean = TRUE
    )
  }
))[["elapsed"]]
cat("\n", seconds, sprintf("%.4f", as.numeric(logLik(fit))), "\n")
