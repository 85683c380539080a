// The memory of launch records: a reserved range that the host backs on demand.
//
// One cursor runs through an endless sequence of pages, so a warp allocates with one atomic. A page
// joins the sequence again when all of it has been freed. That happens only between waves, so a
// record can be read until the end of the wave in which it is freed.
#pragma once

#include "common.cuh"

constexpr u32 PAGE_UNITS = PAGE_BYTES / UNIT_BYTES;

// The page at a place in the sequence. Pages count from 1, and new ones follow those supplied.
INLINE u32 page_at(u32 position) {
  const Scheduler &state = scheduler();
  int beyond = position - state.supplied_pages;
  return beyond < 0 ? state.page_order[position % MOST_PAGES] : state.used_pages + 1 + beyond;
}

COLD bool await_backing(u32 page) {
  Mailbox &mailbox = global(ENV.mailbox);
  u32 backed;
  await(20'000, [&] {
    if ((backed = peek(scheduler().backed_pages)) >= page) return true;
    if ((backed = peek(mailbox.backed_pages)) >= page) return true;
    post(mailbox.wanted_pages, page);
    return peek(mailbox.exhausted) != 0;
  });
  atomicMax(&scheduler().backed_pages, backed);
  return backed >= page;
}

INLINE void deallocate(Ref record, u32 units) {
  atomicAdd(&scheduler().freed_units[record / PAGE_UNITS], units);
}

INLINE void deallocate_together(Ref record, u32 units) {
  Peers peers = Peers::with(u64(record / PAGE_UNITS) << 32 | units);
  if (peers.leads()) deallocate(record, units * peers.count());
}

// At most half a page. Zero if the GPU's memory is exhausted.
INLINE Ref allocate(u32 units) {
  for (;;) {
    u64 start = Peers::with(units).claim(scheduler().cursor.value, u64(units));
    u32 position = start / PAGE_UNITS, offset = start % PAGE_UNITS;
    bool fits = offset + units <= PAGE_UNITS;
    u32 last_page = page_at(position + !fits);
    if (last_page > scheduler().backed_pages && !await_backing(last_page)) return 0;
    if (fits) return last_page * PAGE_UNITS + offset;
    deallocate(page_at(position) * PAGE_UNITS, PAGE_UNITS - offset);
    deallocate(last_page * PAGE_UNITS, offset + units - PAGE_UNITS);
  }
}

// Run by one whole block between waves. With no launch left, everything is free.
INLINE void recycle_pages(bool is_idle) {
  Scheduler &state = scheduler();
  if (threadIdx.x == 0) {
    u32 position = state.cursor.value / PAGE_UNITS;
    while (int(position - state.supplied_pages) >= 0)
      state.page_order[state.supplied_pages++ % MOST_PAGES] = ++state.used_pages;
  }
  __syncthreads();
  for (u32 page = 1 + threadIdx.x; page <= state.used_pages; page += blockDim.x) {
    if (!is_idle && peek(state.freed_units[page]) != PAGE_UNITS) continue;
    state.freed_units[page] = 0;
    if (!is_idle) state.page_order[atomicAdd(&state.supplied_pages, 1) % MOST_PAGES] = page;
  }
  __syncthreads();
  if (is_idle && threadIdx.x == 0) state.cursor.value = state.supplied_pages = state.used_pages = 0;
}
