/* Found before NVIDIA's header of this name, which only nvcc's generated host code includes. */
#pragma GCC system_header
#include_next <crt/host_runtime.h>

/* It is included twice, and this is the time that declares the registration. */
#if defined(____cudaRegisterLinkedBinary) && !defined(WARPNEST_REGISTRATION)
#define WARPNEST_REGISTRATION

/* nvcc allows child launches only in code that it takes for relocatable. A whole-program file
   needs no device link all the same, so it registers itself as any ordinary file does. */
#ifdef WARPNEST_WHOLE_PROGRAM
#undef ____cudaRegisterLinkedBinary
#define ____cudaRegisterLinkedBinary(callback) __cudaRegisterBinary(callback)
#endif

extern "C" void __warpnestNoteToolkit(const char *root);
extern "C" void __warpnestNoteConstantStore(const char *file, unsigned line);

/* Runs before the program's own constructors, which may launch kernels. */
__attribute__((constructor(101))) static void __warpnestNotes(void) {
#include <warpnest_toolkit.inc>
#if __has_include(<warpnest_stores.inc>)
#include <warpnest_stores.inc>
#endif
}

#endif
