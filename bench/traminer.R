# Prints the CPU seconds of TraMineR's optimal matching and Ward on a wide table of states.
#   Rscript bench/traminer.R states.csv
suppressMessages(library(TraMineR))
sequences <- suppressMessages(seqdef(read.csv(commandArgs(TRUE)[1])[, -1]))

taken <- system.time({
  distances <- suppressMessages(
    seqdist(sequences, method = "OM", sm = "CONSTANT", indel = 1, full.matrix = FALSE)
  )
  clusters <- cutree(hclust(distances, "ward.D2"), 5)
})
cat(taken[["user.self"]] + taken[["sys.self"]], "\n")
