; f16 conversions, for a target on which LLVM would call a library for each element.

define internal %Unit @from_half(%Halves %halves) {
  %wide = zext %Halves %halves to %Words
  %magnitude = and %Words %wide, splat (i32 u0x7FFF)
  %is_subnormal = icmp slt %Words %magnitude, splat (i32 u0x400)
  %is_special = icmp sgt %Words %magnitude, splat (i32 u0x7BFF)

  %steps = sitofp %Words %magnitude to %Unit
  %subnormal = fmul %Unit %steps, splat (float 0x3E70000000000000)  ; 2^-24
  %subnormal_bits = bitcast %Unit %subnormal to %Words
  %shifted = shl %Words %magnitude, splat (i32 13)
  %rebiased = add %Words %shifted, splat (i32 u0x38000000)
  %finite = select %Mask %is_subnormal, %Words %subnormal_bits, %Words %rebiased
  %special = select %Mask %is_special, %Words splat (i32 u0x7F800000), %Words zeroinitializer
  %unsigned = or %Words %finite, %special

  %low_sign = xor %Words %wide, %magnitude
  %sign = shl %Words %low_sign, splat (i32 16)
  %bits = or %Words %unsigned, %sign
  %values = bitcast %Words %bits to %Unit
  ret %Unit %values
}

define internal %Halves @to_half(%Unit %values) {
  ; The code after that of the largest value is infinity's.
  %magnitude = call %Unit @saturated(%Unit %values, float 65536.0)
  %unsigned = call %Words @small_float(%Unit %magnitude, i32 10, i32 15)
  %bits = bitcast %Unit %values to %Words
  %high = lshr %Words %bits, splat (i32 16)
  %sign = and %Words %high, splat (i32 u0x8000)
  %signed = or %Words %unsigned, %sign
  %words = call %Words @with_our_nan(%Unit %values, %Words %signed)
  %halves = trunc %Words %words to %Halves
  ret %Halves %halves
}
