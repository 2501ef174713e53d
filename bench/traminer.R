# Prints the CPU seconds of TraMineR's optimal matching and Ward on 7-day bins.
#   Rscript bench/traminer.R events.csv
suppressMessages(library(TraMineR))
events <- read.csv(commandArgs(TRUE)[1])
patient <- as.integer(factor(events$id))
bin <- floor((events$time - min(events$time)) / 7) + 1
states <- matrix("none", max(patient), max(bin))
states[cbind(patient, bin)] <- events$event
sequences <- suppressMessages(seqdef(states))

taken <- system.time({
  distances <- suppressMessages(
    seqdist(sequences, method = "OM", sm = "CONSTANT", indel = 1, full.matrix = FALSE)
  )
  clusters <- cutree(hclust(distances, "ward.D2"), 5)
})
cat(taken[["user.self"]] + taken[["sys.self"]], "\n")
