# Build lines as they were written for CUDA 5.5.
NVCC = nvcc
FLAGS = --machine 64 -gencode arch=compute_35,code=sm_35 -O2
VPATH = ../sources

main: main.o square.o libfill.a
	$(NVCC) $(FLAGS) main.o square.o -L. -lfill -lcudadevrt -lcudart -lcuda -o $@

libfill.a: fill.o scale.o
	$(NVCC) -lib $^ -o $@

fill.o scale.o: FLAGS += -rdc=true

%.o: %.cu
	$(NVCC) $(FLAGS) -MMD -c $< -o $@

%.o: %.cpp
	$(NVCC) $(FLAGS) -MMD -c $< -o $@

-include *.d
