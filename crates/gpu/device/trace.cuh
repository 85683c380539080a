// Tells the host of every grid that has run, if it wants a timeline. A grid's times are its wave's.
#pragma once

#include "print.cuh"

constexpr u32 TRACE_UNITS = units_of(sizeof(Trace));

// While launches are traced, each record ends with a `Trace`.
INLINE Trace &trace_of(Ref record) { return at<Trace>(record + at(record).units - TRACE_UNITS); }

INLINE void begin_trace(Ref record, Ref parent) {
  constexpr u64 ABOVE_THE_HOSTS = 1ull << 48;
  u64 id = ABOVE_THE_HOSTS + Peers::with().claim(scheduler().traced_grids, 1ull);
  trace_of(record) = {id, trace_of(parent).id, nanoseconds(), trace_of(parent).stream};
}

COLD void send_span(Ref record, u64 start, u64 end) {
  const Launch &grid = at<Launch>(record);
  auto [id, parent, launched, stream] = trace_of(record);
  Shape shape = grid.shape;
  Message message = Message::reserve(__activemask(), 10);
  u64 words[] = {id,
                 parent,
                 launched,
                 stream,
                 start,
                 end,
                 pair(shape.kernel, shape.grid_x),
                 pair(shape.grid_z << 16 | shape.grid_y, shape.block),
                 pair(grid.shared_bytes, grid.site),
                 pair(grid.depth, grid.origin)};
  for (u64 word : words) message.put(word);
  message.send(SPAN);
}
