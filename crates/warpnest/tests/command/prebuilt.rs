//! `run PROGRAM` on what plain nvcc built.

use crate::{Expect, Folder};

const SOURCE: &str = "__global__ void child(int *out) { out[threadIdx.x] = 1; }
__global__ void parent(int *out) { child<<<1, 5>>>(out); }
int main() { int *out; cudaMalloc(&out, 16); parent<<<1, 1>>>(out); return cudaDeviceSynchronize(); }";

const SHARED: &str = "-cudart shared -L.";

#[test]
fn a_program_on_the_shared_runtime_is_checked_and_others_are_refused() {
    let folder = Folder::new();
    folder.write("a.cu", SOURCE);
    // The wheels have no library of this name.
    folder.write("libcudart.so", "INPUT(-l:libcudart.so.13)");
    folder.plain_nvcc("-dc -lineinfo a.cu").succeeds();
    folder.plain_nvcc(&format!("a.o -o shared {SHARED}")).succeeds();
    folder.command("warpnest run shared").fails_saying(66, &["error[out-of-bounds]", "a.cu:1"]);

    folder.plain_nvcc("a.o -o static").succeeds();
    folder.command("warpnest run static").fails_saying(1, &["linked into it", "-cudart shared"]);

    folder.write("b.cu", "__global__ void idle() {} int main() { idle<<<1, 1>>>(); }");
    folder
        .plain_nvcc(&format!("b.cu -o cubin -gencode arch=compute_80,code=sm_80 {SHARED}"))
        .succeeds();
    folder.command("warpnest run cubin").fails_saying(1, &["no PTX", "-arch=sm_80"]);

    folder.write("driver.c", "int cuInit(unsigned); int main() { return cuInit(0); }");
    folder.write("libcuda.c", "int cuInit(unsigned flags) { return 0; }");
    folder.command("gcc -shared libcuda.c -o libcuda.so").succeeds();
    folder.command("gcc driver.c ./libcuda.so -o driver").succeeds();
    folder.command("warpnest run driver").fails_saying(1, &["`cuInit`", "runtime API only"]);

    folder.command("warpnest run true").fails_saying(1, &["nothing would be checked"]);
}
