; All that the templates know of x86-64.

; Runs a task with subnormals, rounding to nearest and no traps, whatever the caller has set.
; `body` must be `noinline`, or its arithmetic could move outside.
define internal void @in_ieee_mode(ptr %body, ptr %block, i64 %task) {
  %callers = alloca i32
  %ours = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %callers)
  store i32 u0x1F80, ptr %ours
  call void @llvm.x86.sse.ldmxcsr(ptr %ours)
  call void %body(ptr %block, i64 %task)
  call void @llvm.x86.sse.ldmxcsr(ptr %callers)
  ret void
}

; An executor's own synchronization does not order non-temporal stores.
define internal void @finish_streaming() {
  call void @llvm.x86.sse.sfence()
  ret void
}
