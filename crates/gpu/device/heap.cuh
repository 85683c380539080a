// The device heap under memory checks: the driver's `malloc`, with a cell for each 16 bytes that
// says which block they belong to. A gap follows each block, and freed blocks are held back.
#pragma once

#include "reports.cuh"

// A block's first cell has these flags and its size. Each other has its distance from the first.
constexpr u64 FIRST_CELL = 1ull << 63, FREED_CELL = 1ull << 62;

// In the gap after a block. Both count from one.
struct BlockSites {
  u32 made, freed;
};

INLINE bool exists(Bounds bounds) { return bounds.low | bounds.size; }
INLINE u64 bytes_of(Bounds bounds) { return bounds.size & ~FREED; }
INLINE Heap &heap() { return services().heap; }
INLINE u64 granules_of(u64 bytes) { return (bytes + GRANULE_BYTES - 1) / GRANULE_BYTES; }

INLINE u64 &cell_at(u64 address) {
  return global(heap().cells + (address / GRANULE_BYTES & (heap().cell_count - 1)));
}

INLINE BlockSites &sites_of(u64 block, u64 bytes) {
  return global(reinterpret_cast<BlockSites *>(block + granules_of(bytes) * GRANULE_BYTES));
}

// The addresses that blocks have had.
INLINE Bounds heap_extent() {
  u64 low = ~peek(heap().inverted_low), end = peek(heap().end);
  return end > low ? Bounds{low, end - low} : Bounds{};
}

// Cells are shared if the driver spreads its heap too far, and then tell nothing.
INLINE bool has_own_cells(Bounds extent) {
  return extent.size <= heap().cell_count * GRANULE_BYTES;
}

// The block that holds `pointer` or has it in its gap.
INLINE Bounds heap_block(u64 pointer) {
  Bounds extent = heap_extent();
  if (pointer - extent.low >= extent.size) return {};
  if (!has_own_cells(extent)) return extent;
  u64 start = pointer & -GRANULE_BYTES, cell = peek(cell_at(start));
  if (!(cell & FIRST_CELL)) {
    start -= cell * GRANULE_BYTES;
    cell = peek(cell_at(start));
  }
  // The other cells of a block that is gone are left as they were.
  u64 bytes = cell & ~FREED;
  if (!(cell & FIRST_CELL) || (pointer - start) / GRANULE_BYTES > granules_of(bytes)) return {};
  return {start, bytes | (cell & FREED_CELL ? FREED : 0)};
}

// The block's `BlockSites` as one word; zero if the bounds are not those of a block.
INLINE u64 heap_sites(Bounds bounds) {
  if (!has_own_cells(heap_extent()) || !exists(heap_block(bounds.low))) return 0;
  BlockSites &sites = sites_of(bounds.low, bytes_of(bounds));
  return u64(peek(sites.freed)) << 32 | peek(sites.made);
}

// Puts `block`, or nothing, in a slot for freed blocks, and gives the driver what was there.
INLINE void hold_back(u32 slot, u64 block) {
  u64 oldest = atomicExch(&heap().held_back[slot], block);
  if (!oldest) return;
  post(cell_at(oldest), 0);
  __threadfence();
  free(reinterpret_cast<void *>(oldest));
}

COLD void *allocate_checked(u32 site, u64 bytes) {
  u64 granules = granules_of(bytes), charge = granules * GRANULE_BYTES;
  if (bytes > heap().limit) return nullptr;
  bool fits = atomicAdd(&heap().live_bytes, charge) + charge <= heap().limit;
  void *block = fits ? malloc(charge + GRANULE_BYTES) : nullptr;
  if (fits && !block) {
#pragma unroll 1
    for (u32 slot = 0; slot < MOST_HELD_BACK; slot++)
      if (peek(heap().held_back[slot])) hold_back(slot, 0);
    block = malloc(charge + GRANULE_BYTES);
  }
  u64 start = reinterpret_cast<u64>(block);
  if (!start) {
    atomicAdd(&heap().live_bytes, -charge);
    return nullptr;
  }
  atomicMax(&heap().inverted_low, ~start);
  atomicMax(&heap().end, start + charge + GRANULE_BYTES);
#pragma unroll 1
  for (u64 index = 1; index <= granules; index++) cell_at(start + index * GRANULE_BYTES) = index;
  cell_at(start) = FIRST_CELL | bytes;
  sites_of(start, bytes) = {site + 1, 0};
  __threadfence();
  return block;
}

// False if no live block starts there.
COLD bool free_checked(u32 site, u64 start) {
  Bounds block = heap_block(start);
  if (!has_own_cells(heap_extent())) {
    // Its size is not known any more, so the driver's own limit must do from here on.
    post(heap().limit, ~0ull >> 1);
    free(reinterpret_cast<void *>(start));
    return true;
  }
  if (block.low != start || atomicOr(&cell_at(start), FREED_CELL) & FREED_CELL) return false;
  post(sites_of(start, bytes_of(block)).freed, site + 1);
  atomicAdd(&heap().live_bytes, -(granules_of(bytes_of(block)) * GRANULE_BYTES));
  hold_back(atomicAdd(&heap().freed_count, 1) % MOST_HELD_BACK, start);
  return true;
}

INLINE void *heap_allocate(const Caller &caller, u64 bytes) {
  return heap().cells ? allocate_checked(caller.global_site(), bytes) : malloc(bytes);
}

INLINE bool heap_free(const Caller &caller, void *block) {
  if (!heap().cells) free(block);
  if (!heap().cells || !block || free_checked(caller.global_site(), reinterpret_cast<u64>(block)))
    return true;
  report(caller, BAD_FREE, {heap_block(reinterpret_cast<u64>(block)).size >= FREED});
  return false;
}

// Only checked kernels call these two.
HOOK(malloc)(Caller caller, u64 bytes) {
  return give(caller, reinterpret_cast<u64>(heap_allocate(caller, bytes)));
}

HOOK(free)(Caller caller, void *block) {
  heap_free(caller, block);
  return give(caller);
}
