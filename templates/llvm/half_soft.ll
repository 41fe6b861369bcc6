; f16 conversions, for a target on which LLVM would call a library for each element.

define internal <16 x float> @from_half(<16 x i16> %halves) {
  %wide = zext <16 x i16> %halves to %Pairs
  %magnitude = and %Pairs %wide, splat (i32 u0x7FFF)
  %is_subnormal = icmp slt %Pairs %magnitude, splat (i32 u0x400)
  %is_special = icmp sgt %Pairs %magnitude, splat (i32 u0x7BFF)

  %steps = sitofp %Pairs %magnitude to <16 x float>
  %subnormal = fmul <16 x float> %steps, splat (float 0x3E70000000000000)  ; 2^-24
  %subnormal_bits = bitcast <16 x float> %subnormal to %Pairs
  %shifted = shl %Pairs %magnitude, splat (i32 13)
  %rebiased = add %Pairs %shifted, splat (i32 u0x38000000)
  %finite = select <16 x i1> %is_subnormal, %Pairs %subnormal_bits, %Pairs %rebiased
  %special = select <16 x i1> %is_special, %Pairs splat (i32 u0x7F800000), %Pairs zeroinitializer
  %unsigned = or %Pairs %finite, %special

  %low_sign = xor %Pairs %wide, %magnitude
  %sign = shl %Pairs %low_sign, splat (i32 16)
  %bits = or %Pairs %unsigned, %sign
  %values = bitcast %Pairs %bits to <16 x float>
  ret <16 x float> %values
}

; From a dealt unit, to its bits in order.
define internal %Halves @to_half(%Unit %values) {
  %magnitude = call %Unit @llvm.fabs(%Unit %values)
  ; The code after that of the largest value is infinity's, and the one after that is a NaN.
  %capped = call %Unit @capped(%Unit %magnitude, float 65536.0)
  %number = call %Words @small_float(%Unit %capped, i32 10, i32 15)
  %is_nan = fcmp uno %Unit %values, zeroinitializer
  %nan = zext %Mask %is_nan to %Words
  %words = add %Words %number, %nan
  %unsigned = call %Halves @low_halves(%Words %words)
  %bits = bitcast %Unit %values to %Words
  %high = call %Halves @high_halves(%Words %bits)
  %sign = and %Halves %high, splat (i16 u0x8000)
  %halves = or %Halves %unsigned, %sign
  ret %Halves %halves
}
