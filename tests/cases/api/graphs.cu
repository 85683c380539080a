// Graphs that are built by hand: each type of node, clones, children, updates, memory, conditions.
// Each step appends a digit to a number, so the result spells the order in which they ran.
#undef NDEBUG
#include <cassert>

#define OK(call) assert((call) == cudaSuccess)

__device__ long long digits;
__global__ void append(int digit) { digits = digits * 10 + digit; }
__global__ void append_from(const int *digit) { digits = digits * 10 + (*digit & 0xf); }

static long long run(cudaGraphExec_t executable) {
  long long value = 0;
  OK(cudaMemcpyToSymbol(digits, &value, sizeof value));
  OK(cudaGraphLaunch(executable, cudaStreamPerThread));
  OK(cudaMemcpyFromSymbol(&value, digits, sizeof value));
  return value;
}

static long long run(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  long long value = run(executable);
  OK(cudaGraphExecDestroy(executable));
  return value;
}

template <class T> static cudaGraphNode_t add(cudaGraph_t graph, cudaGraphNode_t after, void (*kernel)(T), T argument) {
  void *arguments[] = {&argument};
  cudaKernelNodeParams params = {(void *)kernel, 1, 1, 0, arguments, nullptr};
  cudaGraphNode_t node;
  OK(cudaGraphAddKernelNode(&node, graph, &after, after != nullptr, &params));
  return node;
}

static void shapes_and_updates() {
  cudaGraph_t graph, clone, outer;
  cudaGraphExec_t executable;
  cudaGraphNode_t twin, child;
  OK(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t last = add(graph, nullptr, append, 3), first = add(graph, nullptr, append, 1);
  cudaGraphNode_t middle = add(graph, first, append, 2);
  OK(cudaGraphAddDependencies(graph, &middle, &last, nullptr, 1));
  OK(cudaGraphInstantiate(&executable, graph));
  assert(run(executable) == 123);

  cudaKernelNodeParams params;
  OK(cudaGraphKernelNodeGetParams(middle, &params));
  assert(*(int *)params.kernelParams[0] == 2);
  int seven = 7;
  void *arguments[] = {&seven};
  params.kernelParams = arguments;
  OK(cudaGraphExecKernelNodeSetParams(executable, middle, &params));
  OK(cudaGraphNodeSetEnabled(executable, first, 0));
  assert(run(executable) == 73 && run(graph) == 123);

  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphNodeFindInClone(&twin, last, clone));
  OK(cudaGraphDestroyNode(twin));
  OK(cudaGraphCreate(&outer, 0));
  cudaGraphNode_t before = add(outer, nullptr, append, 9);
  OK(cudaGraphAddChildGraphNode(&child, outer, &before, 1, clone));
  OK(cudaGraphDestroy(clone));
  add(outer, child, append, 8);
  assert(run(outer) == 9128);
}

static void memory_nodes() {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  OK(cudaGraphCreate(&graph, 0));
  cudaMemAllocNodeParams allocation = {};
  allocation.poolProps.allocType = cudaMemAllocationTypePinned;
  allocation.poolProps.location = {cudaMemLocationTypeDevice, 0};
  allocation.bytesize = sizeof(int);
  OK(cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation));
  const int *digit = (const int *)allocation.dptr;

  auto then = [&, previous = node](cudaGraphNode_t next) mutable { return &(previous = next); };
  cudaMemsetParams fill = {allocation.dptr, 0, 4, sizeof(int), 1, 1};
  OK(cudaGraphAddMemsetNode(&node, graph, then(node), 1, &fill));
  node = add(graph, node, append_from, digit);
  int *pinned;
  OK(cudaMallocHost(&pinned, sizeof(int)));
  *pinned = 4;
  cudaHostNodeParams host = {[](void *value) { ++*(int *)value; }, pinned};
  OK(cudaGraphAddHostNode(&node, graph, then(node), 1, &host));
  OK(cudaGraphAddMemcpyNode1D(&node, graph, then(node), 1, allocation.dptr, pinned, sizeof(int), cudaMemcpyHostToDevice));
  node = add(graph, node, append_from, digit);
  OK(cudaGraphAddMemFreeNode(&node, graph, then(node), 1, allocation.dptr));

  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  assert(run(executable) == 45);
  assert(run(executable) == 46);
}

__global__ void grow(cudaGraphConditionalHandle more) {
  digits = digits * 10 + 5;
  cudaGraphSetConditional(more, digits < 1000);
}

static cudaGraph_t *add_conditional(cudaGraph_t graph, cudaGraphNode_t &last, cudaGraphConditionalHandle handle,
                                    cudaGraphConditionalNodeType type, unsigned bodies) {
  cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
  params.conditional = {handle, type, bodies};
  cudaGraphNode_t after = last;
  OK(cudaGraphAddNode(&last, graph, &after, nullptr, after != nullptr, &params));
  return params.conditional.phGraph_out;
}

static void conditional_nodes() {
  cudaGraph_t graph;
  cudaGraphNode_t last = nullptr;
  cudaGraphConditionalHandle no, more, two;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphConditionalHandleCreate(&no, graph, 0, cudaGraphCondAssignDefault));
  OK(cudaGraphConditionalHandleCreate(&more, graph, 1, cudaGraphCondAssignDefault));
  OK(cudaGraphConditionalHandleCreate(&two, graph, 2, cudaGraphCondAssignDefault));
  cudaGraph_t *arms = add_conditional(graph, last, no, cudaGraphCondTypeIf, 2);
  for (int arm = 0; arm < 2; ++arm) add(arms[arm], nullptr, append, 1 + arm);
  add(*add_conditional(graph, last, more, cudaGraphCondTypeWhile, 1), nullptr, grow, more);
  arms = add_conditional(graph, last, two, cudaGraphCondTypeSwitch, 3);
  for (int arm = 0; arm < 3; ++arm) add(arms[arm], nullptr, append, 7 + arm);

  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  assert(run(executable) == 25559 && run(executable) == 25559);
}

int main() {
  conditional_nodes();
  shapes_and_updates();
  memory_nodes();
}
