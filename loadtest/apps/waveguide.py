"""A waveguide in Meep, with a large monitor of spectra at one end. 'even' gives each rank as many cells; 'weighted' lets Meep count their cost."""
import sys

import meep as mp

mp.verbosity(1)
sim = mp.Simulation(
    cell_size=mp.Vector3(24, 8), resolution=25, boundary_layers=[mp.PML(1)], split_chunks_evenly=sys.argv[1] == "even",
    geometry=[mp.Block(mp.Vector3(mp.inf, 1), material=mp.Medium(epsilon=12))],
    sources=[mp.Source(mp.GaussianSource(0.15, fwidth=0.1), mp.Ez, center=mp.Vector3(-9))],
)
sim.add_dft_fields([mp.Ez], 0.15, 0.1, 40, center=mp.Vector3(5.5), size=mp.Vector3(10, 5), decimation_factor=1)
sim.run(until=40)
sim.print_times()
print("most", max(sim.time_spent_on(mp.FourierTransforming)))
print("curl", max(b + d for b, d in zip(sim.time_spent_on(mp.FieldUpdateB), sim.time_spent_on(mp.FieldUpdateD))))
