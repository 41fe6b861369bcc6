; All that the templates know of AArch64. arch_x86_64.ll says what these do.

define internal void @in_ieee_mode(ptr %body, ptr %block, i64 %task) {
  %callers = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 0)
  call void %body(ptr %block, i64 %task)
  call void @llvm.aarch64.set.fpcr(i64 %callers)
  ret void
}

define internal void @finish_streaming() {
  ret void
}
