graph [
  directed 1
  multigraph 1
  name "Critical path of trace: 602 ms"
  seconds 0.602000000000
  node [ id 0 label "0: MPI_Finalize, rank 0" callpath "main > MPI_Finalize" location "" rank 0 ranks "0" rankcount 1 seconds 0.000000000000 start 0 end 1 ]
  node [ id 1 label "1: step > MPI_Barrier, rank 0" callpath "main > step > MPI_Barrier" location "" rank 0 ranks "0" rankcount 1 seconds 0.005000000000 start 0 end 0 ]
  node [ id 2 label "2: step > MPI_Recv, rank 0" callpath "main > step > MPI_Recv" location "" rank 0 ranks "0" rankcount 1 seconds 0.006000000000 start 0 end 0 ]
  node [ id 3 label "3: MPI_Init, rank 1" callpath "main > MPI_Init" location "" rank 1 ranks "1" rankcount 1 seconds 0.002000000000 start 1 end 0 ]
  node [ id 4 label "4: step > MPI_Barrier, rank 1" callpath "main > step > MPI_Barrier" location "" rank 1 ranks "1" rankcount 1 seconds 0.010000000000 start 0 end 0 ]
  node [ id 5 label "5: step > MPI_Send, rank 1" callpath "main > step > MPI_Send" location "" rank 1 ranks "1" rankcount 1 seconds 0.000000000000 start 0 end 0 ]
  edge [ source 1 target 0 label "0 s (0%)" kind "computation" metric "" callpath "" location "" count 1 seconds 0.000000000000 waited 0.000000000000 gain 0.000000000000 ]
  edge [ source 1 target 4 label "barrier, 2 times; waited 79.0 ms" kind "collective" metric "wait_barrier" callpath "" location "" count 2 seconds 0.000000000000 waited 0.079000000000 gain 0.000000000000 ]
  edge [ source 2 target 1 label "108 ms (18%) in 3 rounds; pack 108 ms" kind "computation" metric "" callpath "main > step > pack" location "" count 3 seconds 0.108000000000 waited 0.000000000000 gain 0.000000000000 ]
  edge [ source 3 target 5 label "152 ms (25%); solve 89.0 ms; ibar 31.0 ms; crit 20.0 ms" kind "computation" metric "" callpath "main > step > par > solve" location "" count 1 seconds 0.152000000000 waited 0.000000000000 gain 0.000000000000 ]
  edge [ source 4 target 5 label "319 ms (53%) in 2 rounds; solve 193 ms; ibar 62.0 ms; crit 40.0 ms" kind "computation" metric "" callpath "main > step > par > solve" location "" count 2 seconds 0.319000000000 waited 0.000000000000 gain 0.000000000000 ]
  edge [ source 5 target 2 label "late sender, 3 times; waited 180 ms" kind "message" metric "late_sender" callpath "" location "" count 3 seconds 0.000000000000 waited 0.180000000000 gain 0.000000000000 ]
]
