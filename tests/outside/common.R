# What the fit_*.R scripts share.

read_data <- function(name) read.csv(paste0(name, ".csv"))

program <- function(package) paste(package, packageDescription(package)$Version)

# The length of the Newton step that is left, sqrt(g' V g). To first order, no estimate is further
# than this many standard errors from the maximum.
shortfall <- function(gradient, covariance) sqrt(drop(gradient %*% covariance %*% gradient))

# A program's parameter names in smchoice's spelling; `rules` maps patterns to their replacements.
respell <- function(names, rules) {
  for (pattern in names(rules)) names <- sub(pattern, rules[[pattern]], names)
  names
}

named <- function(values, names) as.list(setNames(as.vector(values), names))

by_column <- function(table) as.list(as.data.frame(table))

write_output <- function(cases) {
  jsonlite::write_json(cases, "output.json", auto_unbox = TRUE, digits = NA)
}
