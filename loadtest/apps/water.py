"""The ground state of a water molecule in GPAW, on a grid that the ranks share evenly."""
from ase.build import molecule
from gpaw import GPAW

water = molecule("H2O", vacuum=4.0)
water.calc = GPAW(mode="fd", h=0.2, xc="PBE", txt="-")
water.get_potential_energy()
