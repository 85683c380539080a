// `printf`: copies the format, the arguments and their strings into a ring in the host's memory,
// where they are formatted. A thread waits while the ring is full, so nothing is dropped.
#pragma once

#include "common.cuh"

constexpr u32 MOST_PRINTF_ARGUMENTS = 32;
// All the strings of one call must fit in the ring.
constexpr u32 MOST_STRING_BYTES = MESSAGE_WORDS * sizeof(u64) / (MOST_PRINTF_ARGUMENTS + 4);

// A message is a word with its kind and length, which is written last, and then its content.
struct Message {
  u64 start, cursor, end;

  // Lanes that are here together get their places in lane order.
  static INLINE Message reserve(u32 lanes, u32 content_words) {
    u32 words = content_words + 1, before = 0, total = 0;
    for (u32 rest = lanes; rest; rest &= rest - 1) {
      u32 other = __ffs(rest) - 1, theirs = __shfl_sync(lanes, words, other);
      before += other < lane() ? theirs : 0;
      total += theirs;
    }
    u64 start = Peers{lanes}.leads() ? atomicAdd(&services().written_words, u64(total)) : 0;
    start = __shfl_sync(lanes, start, __ffs(lanes) - 1) + before;
    u64 end = start + words;
    if (end > peek(services().consumed_words) + MESSAGE_WORDS) {
      u64 consumed;
      await(50'000, [&] {
        consumed = peek(ENV.channel->consumed_words);
        return end <= consumed + MESSAGE_WORDS;
      });
      atomicMax(&services().consumed_words, consumed);
    }
    return {start, start + 1, end};
  }

  INLINE void put(u64 word) {
    if (cursor < end) post(ENV.channel->messages[cursor++ % MESSAGE_WORDS], word);
  }

  INLINE void send(MessageKind kind) {
    __threadfence_system();
    post(ENV.channel->messages[start % MESSAGE_WORDS], u64(kind) << 32 | (end - start));
  }
};

INLINE u32 string_length(const char *text, u32 limit) {
  u32 length = 0;
  while (length < min(limit, MOST_STRING_BYTES) && text[length]) length++;
  return length;
}

INLINE bool is_digit(char c) { return c >= '0' && c <= '9'; }

template <class... Options> INLINE bool is_one_of(char c, Options... options) {
  return ((c == options) || ...);
}

// Follows a format through its argument buffer, in which each argument is aligned to its size.
struct FormatScanner {
  const char *format, *arguments;
  u32 argument_bytes = 0, count = 0;

  template <class T> INLINE T argument() {
    argument_bytes = (argument_bytes + 2 * sizeof(T) - 1) / sizeof(T) * sizeof(T);
    count++;
    return arguments ? *reinterpret_cast<const T *>(arguments + argument_bytes - sizeof(T)) : T{};
  }

  INLINE u32 number() {
    u32 value = 0;
    for (; is_digit(*format); format++)
      value = min(value * 10 + (*format - '0'), MOST_STRING_BYTES);
    return value;
  }

  // Calls `visit(address, bytes)` for the format, for each string, and for the arguments.
  template <class Visit> INLINE void scan(Visit visit) {
    visit(format, string_length(format, MOST_STRING_BYTES));
    while (*format && count < MOST_PRINTF_ARGUMENTS) {
      if (*format++ != '%') continue;
      while (is_one_of(*format, '#', '0', '-', ' ', '+', '\'')) format++;
      if (*format == '*') format++, argument<u32>();
      else number();
      u32 precision = *format == '.' ? (format++, number()) : MOST_STRING_BYTES;
      bool is_long = false;
      for (; is_one_of(*format, 'h', 'l', 'z', 'j', 't'); format++) is_long |= *format != 'h';
      bool is_integer = is_one_of(*format, 'd', 'i', 'o', 'u', 'x', 'X');
      if (*format == 's') {
        if (auto text = argument<const char *>()) visit(text, string_length(text, precision));
      } else if (*format == 'c' || (is_integer && !is_long)) {
        argument<u32>();
      } else if (is_integer || is_one_of(*format | 0x20, 'p', 'e', 'f', 'g', 'a')) {
        argument<u64>();
      }
      if (*format) format++;
    }
    visit(arguments, arguments ? argument_bytes : 0);
  }
};

// The content is pieces of memory: for each its address, its length and its padded bytes.
COLD int print(const char *format, const char *arguments) {
  u32 lanes = __activemask(), words = 0;
  FormatScanner measure{format, arguments};
  measure.scan([&](const char *, u32 bytes) { words += 2 + (bytes + 7) / 8; });
  Message message = Message::reserve(lanes, words);
  FormatScanner{format, arguments}.scan([&](const char *piece, u32 bytes) {
    message.put(reinterpret_cast<u64>(piece));
    message.put(bytes);
    u64 word = 0;
#pragma unroll 1
    for (u32 index = 0; index < bytes; index++) {
      word |= u64(static_cast<unsigned char>(piece[index])) << index % 8 * 8;
      if (index % 8 == 7 || index + 1 == bytes) message.put(word), word = 0;
    }
  });
  message.send(PRINTED);
  return measure.count;
}

HOOK(vprintf)(Caller caller, const char *format, const char *arguments) {
  return give(caller, u32(format ? print(format, arguments) : -1));
}
