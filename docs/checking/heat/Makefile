# Builds for the host alone. A GPU's build would add its compiler's flags, such as -fopenmp-targets.
CXXFLAGS = -g -O2 -fopenmp
FFLAGS = -g -O2 -fopenacc

heat: heat.cpp
	mpicxx.mpich $(CXXFLAGS) $< -o $@

heat-fortran: heat.F90
	mpif90.mpich $(FFLAGS) $< -o $@
