// Copies and fills in device code. Each is a child grid of one built-in kernel.
#pragma once

#include "launch.cuh"

// The host enters `warpnest_transfer` first.
constexpr u32 TRANSFER_KERNEL = 0;
constexpr u32 TRANSFER_THREADS = 256, MOST_TRANSFER_BLOCKS = 1024;

struct Box {
  char *address;
  u64 row_pitch, slice_pitch;
};

struct Transfer {
  Box to, from;  // a fill has no source
  cudaExtent extent;
  u64 value;
};

template <class Word> INLINE void transfer_words(const Transfer &transfer, Word filler) {
  auto [to, from, extent, value] = transfer;
  u64 width = extent.width / sizeof(Word), rows = extent.height * extent.depth;
  u64 first = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  for (u64 index = first; index < width * rows; index += u64(gridDim.x) * blockDim.x) {
    u64 line = rows > 1 ? index / width : 0, column = index - line * width;
    u64 slice = extent.depth > 1 ? line / extent.height : 0, row = line - slice * extent.height;
    auto word = [&](Box box) {
      return reinterpret_cast<Word *>(box.address + slice * box.slice_pitch + row * box.row_pitch) +
             column;
    };
    *word(to) = from.address ? *word(from) : filler;
  }
}

INLINE u64 alignment_bits(Box box) {
  return reinterpret_cast<u64>(box.address) | box.row_pitch | box.slice_pitch;
}

extern "C" __global__ void warpnest_transfer(Transfer transfer) {
  u64 bits = alignment_bits(transfer.to) | alignment_bits(transfer.from) | transfer.extent.width;
  u32 word = u32(transfer.value & 0xff) * 0x01010101;
  if (bits % sizeof(uint4) == 0) transfer_words(transfer, uint4{word, word, word, word});
  else if (bits % sizeof(u32) == 0) transfer_words(transfer, word);
  else transfer_words(transfer, char(word));
}

INLINE bool is_usable(Box box, cudaExtent extent) {
  return box.address && !__isShared(box.address) && !__isLocal(box.address) &&
         (extent.height <= 1 || box.row_pitch >= extent.width);
}

INLINE Outcome start_transfer(Caller &caller, const Transfer &transfer, bool copies, u64 stream) {
  cudaExtent extent = transfer.extent;
  u64 bytes = extent.width * extent.height * extent.depth;
  if (!bytes) return status(caller, cudaSuccess);
  if (!is_usable(transfer.to, extent) || (copies && !is_usable(transfer.from, extent)))
    return refuse(caller, BAD_TRANSFER, cudaErrorInvalidValue);
  u32 blocks = min(bytes / (TRANSFER_THREADS * 32) + 1, u64(MOST_TRANSFER_BLOCKS));
  Ref record = new_launch(caller, TRANSFER_KERNEL, {{blocks, 1, 1}, {TRANSFER_THREADS, 1, 1}});
  *reinterpret_cast<Transfer *>(parameters(record)) = transfer;
  return submit(caller, record, stream);
}

INLINE Outcome copy(Caller &caller, Box to, Box from, cudaExtent extent, u32 kind, u64 stream) {
  if (kind != cudaMemcpyDeviceToDevice && kind != cudaMemcpyDefault)
    return refuse(caller, BAD_TRANSFER, cudaErrorInvalidMemcpyDirection);
  return start_transfer(caller, {to, from, extent}, true, stream);
}

INLINE Outcome fill(Caller &caller, Box to, u32 value, cudaExtent extent, u64 stream) {
  return start_transfer(caller, {to, {}, extent, value}, false, stream);
}

INLINE Box box_at(cudaPitchedPtr pointer, cudaPos position = {}) {
  Box box{static_cast<char *>(pointer.ptr), pointer.pitch, pointer.pitch * pointer.ysize};
  if (box.address)
    box.address += position.x + position.y * box.row_pitch + position.z * box.slice_pitch;
  return box;
}

HOOK(cudaMemcpyAsync)(Caller caller, char *to, char *from, u64 bytes, u32 kind, u64 stream) {
  return copy(caller, {to}, {from}, {bytes, 1, 1}, kind, stream);
}

HOOK(cudaMemcpy2DAsync)(Caller caller, char *to, u64 to_pitch, char *from, u64 from_pitch,
                        u64 width, u64 height, u32 kind, u64 stream) {
  return copy(caller, {to, to_pitch}, {from, from_pitch}, {width, height, 1}, kind, stream);
}

HOOK(cudaMemcpy3DAsync)(Caller caller, const cudaMemcpy3DParms *parms, u64 stream) {
  if (!parms) return refuse(caller, BAD_TRANSFER, cudaErrorInvalidValue);
  Box to = box_at(parms->dstPtr, parms->dstPos), from = box_at(parms->srcPtr, parms->srcPos);
  return copy(caller, to, from, parms->extent, parms->kind, stream);
}

HOOK(cudaMemsetAsync)(Caller caller, char *to, u32 value, u64 bytes, u64 stream) {
  return fill(caller, {to}, value, {bytes, 1, 1}, stream);
}

HOOK(cudaMemset2DAsync)(Caller caller, char *to, u64 pitch, u32 value, u64 width, u64 height,
                        u64 stream) {
  return fill(caller, {to, pitch}, value, {width, height, 1}, stream);
}

HOOK(cudaMemset3DAsync)(Caller caller, cudaPitchedPtr to, u32 value, cudaExtent extent,
                        u64 stream) {
  return fill(caller, box_at(to), value, extent, stream);
}
