// `cp.async`: copies from global to shared memory that run in the background.

// Copies `bytes`, and fills the rest of 16 with zeros.
INLINE void copy_async(void* shared, const char* global, int bytes = 16) {
  const u32 to = __cvta_generic_to_shared(shared);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes)
               : "memory");
}

// The same for a word, by way of the L1 cache, since the next steps want its neighbours.
INLINE void copy_word_async(u32& shared, const char* global, int bytes = 4) {
  const u32 to = __cvta_generic_to_shared(&shared);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(global), "r"(bytes)
               : "memory");
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillPending>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}
