"""The ordered network, which is the form of every model. Start at network.py.

kinds, functions                  the table of unit kinds; the same as parts of kernels
builder, families, enhancements   making a network: unit by unit, ready-made, or from the terms of a functional link
running, lanes                    free runs and derivatives, by the loops of kernels.py over the tables of plan.py
walk                              one step in any algebra, for equations and exports
"""
