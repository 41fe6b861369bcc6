// Programmatic dependent launch. Where kLaunchesOverlap, the runtime lets each of our kernels start
// while the one before it in the stream is still running, which hides the launch and the kernel's
// set-up.

// Returns once the kernel before has finished and its writes are visible. Every thread must call
// this before it reads or writes global memory. A prefetch into the L2 cache may come first, since
// later writes update that cache.
INLINE void wait_for_previous_kernel() {
  if constexpr (kLaunchesOverlap) asm volatile("griddepcontrol.wait;" ::: "memory");
}

// The next kernel may start once one thread of each block has called this. Calling it only after
// the wait keeps any more than two kernels from overlapping.
INLINE void let_next_kernel_start() {
  if constexpr (kLaunchesOverlap) asm volatile("griddepcontrol.launch_dependents;");
}

// The first line of a kernel that has nothing to set up.
INLINE void begin_kernel() {
  wait_for_previous_kernel();
  let_next_kernel_start();
}
