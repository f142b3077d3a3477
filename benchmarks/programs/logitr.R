# Fit logitr's mixed logit to a prepared file; print the seconds, the log-likelihood and estimates.
# Arguments: file, random columns (comma-separated), correlated, draws (0 for the default), repeats.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
random <- strsplit(arguments[2], ",")[[1]]
options <- list(
  data = data, outcome = "choice", obsID = "task", panelID = "id",
  pars = grep("^x", names(data), value = TRUE),
  randPars = setNames(rep("n", length(random)), random),
  correlation = as.logical(arguments[3]), numThreads = 2, vcov = TRUE
)
if (as.integer(arguments[4]) > 0) options$numDraws <- as.integer(arguments[4])
invisible(loadNamespace("logitr"))
seconds <- c()
for (run in seq_len(as.integer(arguments[5]))) {
  seconds[run] <- system.time(fit <- suppressMessages(do.call(logitr::logitr, options)))[["elapsed"]]
}
cat(median(seconds), fit$logLik, coef(fit), "\n")
