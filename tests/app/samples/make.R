# Writes the samples beside it: Rscript make.R. Needs haven and bit64.
cohort <- data.frame(
  id = c("007", "008", "010"),
  time = c(1.5, 1200, 30.25),
  event = c("d\u00e9c\u00e8s", "censored", "d\u00e9c\u00e8s"),
  risk_5y = c(0.25, 0.125, 0.5),
  born = as.Date(c("1950-01-02", "1970-03-04", NA))
)

sas <- transform(cohort, status = c(1, haven::tagged_na("A"), 0))
haven::write_sas(sas, "cohort.sas7bdat")
haven::write_xpt(sas, "cohort.xpt")

spss <- cohort
spss$status <- haven::labelled_spss(c(1, 99, 0), c(dead = 1, unknown = 99), na_values = 99)
haven::write_sav(spss, "cohort.sav")

cohort$event <- factor(cohort$event)
cohort$status <- factor(c("dead", NA, "alive"))
cohort$seen <- as.POSIXct(c("2020-01-02 03:04:05", NA, NA), tz = "Europe/Paris")
cohort$long <- bit64::as.integer64(c("9007199254740993", NA, "1"))
visits <- tibble::as_tibble(cohort)
save(visits, file = "cohort.rda")
rownames(cohort) <- c("ann", "bob", "cy")
saveRDS(cohort, "cohort.rds")
