// Package hybrid tests the analysis of thread teams against worked examples, Scalasca's results and second simulations.
package hybrid
