// Two nodes of a graph use one variable, and only the first graph has the edge between them.
__device__ int ordered, unordered;

__global__ void write_ordered() { ordered = 1; }
__global__ void bump_ordered() { ++ordered; }
__global__ void write_unordered() { unordered = 1; }  // FAULT: data-race
__global__ void bump_unordered() { ++unordered; }     // FAULT: data-race

static void run(void (*first)(), void (*second)(), int edges) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaGraphNode_t nodes[2];
  cudaKernelNodeParams params = {(void *)first, 1, 1};
  cudaGraphCreate(&graph, 0);
  cudaGraphAddKernelNode(&nodes[0], graph, nullptr, 0, &params);
  params.func = (void *)second;
  cudaGraphAddKernelNode(&nodes[1], graph, nodes, edges, &params);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, 0);
  cudaDeviceSynchronize();
}

int main() {
  run(write_ordered, bump_ordered, 1);
  run(write_unordered, bump_unordered, 0);
}
